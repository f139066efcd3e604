import functools

import pytest

from tests.support import api


@pytest.fixture(
    params=[(path, stream) for path in (api.CHAT, api.RESPONSES) for stream in (False, True)],
    ids=["chat", "chat-streamed", "responses", "responses-streamed"],
)
def ask(request, server):
    """Runs the test on both conversational endpoints, plain and streamed."""
    return functools.partial(api.ask, server, *request.param)

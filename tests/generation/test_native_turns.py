"""Each family's own turn gets through the grammar and the reader of a whole server, from a model that has learnt it."""

import json

import pytest
import torch

from tests.generation.native_turns import LLAMA4, SHIP, TURNS
from tests.support import api, templates
from tests.support.taught_model import teach, write_tokenizer
from tests.support.threaded_server import ThreadedServer
from truecast.engines.transformers.engine import TransformersEngine

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_templates")]

# It is longer than the part of a prompt that the model sees.
MESSAGES = [{"role": "user", "content": "Please ship these boxes for me, as soon as you possibly can."}]
TOOLS = [api.tool("ship", SHIP, description="Ships"), api.tool("shipment", {}, description="Lists")]


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine, torch's threads spend far longer waiting for each other than working on so small a model."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("turn", TURNS.values(), ids=TURNS)
def test_a_model_that_has_learnt_a_native_turn_gets_exactly_that_through(turn, tmp_path):
    source = LLAMA4 if turn.template == LLAMA4 else templates.source_of(turn.template)
    tokenizer = write_tokenizer(tmp_path, source, [turn.end, *turn.controls.split()], turn.tokenizer_end or turn.end)
    switch = {} if turn.thinks is None else {"enable_thinking": turn.thinks}
    prompt = tokenizer.apply_chat_template(MESSAGES, tools=TOOLS, tokenize=False, add_generation_prompt=True, **switch)
    teach(tmp_path, tokenizer, [(prompt, turn.text + turn.end)])
    request = {"messages": MESSAGES, "temperature": 0, "max_tokens": 1000, "chat_template_kwargs": switch}
    variants = [{"tools": TOOLS}, {"tools": TOOLS, "stream": True}]
    variants += (
        [] if turn.content and turn.calls else [{"tools": TOOLS, "tool_choice": "required"} if turn.calls else {}]
    )
    with ThreadedServer({"model": str(tmp_path)}, TransformersEngine) as server:
        assert api.client.get(f"{server.url}/readyz").json()["toolSyntax"] == turn.family
        for variant in variants:
            reply = api.ask(server, **request, **variant)
            assert (reply.reasoning.strip(), reply.content.strip()) == (turn.reasoning, turn.content), variant
            assert [(name, json.loads(text)) for name, text in reply.calls] == [("ship", each) for each in turn.calls]
            assert reply.finish == ("tool_calls" if turn.calls else "stop")

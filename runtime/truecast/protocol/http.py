"""The API's routes, the ids of its requests, and the limits on a request's body."""

import random
import re
import time
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from truecast.protocol.errors import (
    BodyTooLargeError,
    RequestError,
    SlowBodyError,
    UnknownModelError,
    UnknownRouteError,
)

CHAT_PATH = "/v1/chat/completions"
COMPLETIONS_PATH = "/v1/completions"
RESPONSES_PATH = "/v1/responses"
MESSAGES_PATH = "/v1/messages"
COUNT_TOKENS_PATH = f"{MESSAGES_PATH}/count_tokens"
TOKENIZE_PATH = "/tokenize"
DETOKENIZE_PATH = "/detokenize"
CHECK_PATH = "/v1/check"
POST_PATHS = (
    CHAT_PATH,
    COMPLETIONS_PATH,
    RESPONSES_PATH,
    MESSAGES_PATH,
    COUNT_TOKENS_PATH,
    TOKENIZE_PATH,
    DETOKENIZE_PATH,
    CHECK_PATH,
)
MODELS_PATH = "/v1/models"

REQUEST_ID_HEADER = "x-request-id"

# HAProxy before 3.2 cannot retry a 429. So a router sends this header, a pod whose queue is full then answers with this
# status, and the router turns it back into a 429 if no pod has room.
ROUTER_HEADER = "x-truecast-router"
RETRY_STATUS = 425
# The outcome of a request that a router may send elsewhere. The pod's response then has the router's header too, which
# tells the router to count the failure if no other pod answers.
TURNED_AWAY = "turned_away"

# This is longer than clients and proxies keep an idle connection, so they never send on one that is being closed.
KEEP_ALIVE_SECONDS = 620

MAX_BODY_BYTES = 8 << 20
BODY_SECONDS = 30
"""The time that a client has to send the whole body."""
UNREAD_REPLY_SECONDS = 15
"""How long a client may take none of a reply that waits for it, before its connection is dropped."""
MAX_BODY_SEPARATORS = 1_000_000
"""The most commas and opening brackets in a body. Parsing holds the GIL for longer the more values there are."""
MAX_JSON_OBJECTS = 100_000
"""The most strings, keys, arrays and objects in a body, or in JSON text within it. They cost far more than numbers."""
INLINE_BODY_BYTES = 64 << 10
"""A smaller body is parsed on the event loop, since the trip to a thread would cost more than the work."""

_USABLE_ID = re.compile(r"[A-Za-z0-9_.:-]{1,128}")
# Ids are not secret, so they need no system call. The global generator is avoided because engines give it a fixed seed.
_IDS = random.Random()
_STARTED = int(time.time())


def new_id(prefix: str) -> str:
    return f"{prefix}{_IDS.getrandbits(96):024x}"


def choose_request_id(given: str) -> str:
    """The client's own id if it is safe to put in a header and a log, or else a new one."""
    return given if _USABLE_ID.fullmatch(given) else new_id("req_")


def error_body(error: RequestError, path: str) -> dict[str, Any]:
    return error.anthropic_body if path.startswith(MESSAGES_PATH) else error.body


def check_body_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise BodyTooLargeError(f"the body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB")


def slow_body() -> SlowBodyError:
    return SlowBodyError(f"the body did not arrive within {BODY_SECONDS} s")


def unknown_route() -> UnknownRouteError:
    return UnknownRouteError(f"the routes are {', '.join(POST_PATHS)} and {MODELS_PATH}")


def unknown_model(name: str, known: Iterable[str]) -> UnknownModelError:
    return UnknownModelError(f"there is no model {name[:200]!r}; use one of: {', '.join(known)}", "model")


def model_names(
    names: Sequence[str], schemas: Collection[str], adapters: Iterable[str] = (), *, declared_schemas_only: bool
) -> list[str]:
    """The names that /v1/models lists, given the resource's own and then its others. NAME/SCHEMA selects a schema."""
    suffixes = [*([] if declared_schemas_only else [""]), *(f"/{schema}" for schema in schemas)]
    listed = [name + suffix for name in (names[0], *adapters) for suffix in suffixes]
    return list(dict.fromkeys([*listed, *([] if declared_schemas_only else names[1:])]))


def schema_named_in(model: str, names: Collection[str], schemas: Collection[str]) -> str | None:
    """The declared schema that a model name selects, if any. Raises LookupError if it is none of the model's."""
    name, _, schema = model.rpartition("/")
    if name in names and schema in schemas:
        return schema
    if model and model not in names:
        raise LookupError(model)
    return None


def model_object(name: str, context_length: int | None) -> dict[str, Any]:
    """The length is None until a pod has loaded the model. Its field has vLLM's name, which agents look for."""
    length = {"max_model_len": context_length} if context_length else {}
    return {"id": name, "object": "model", "created": _STARTED, "owned_by": "truecast", **length}


def model_list(names: Sequence[str], adapters: Collection[str], context_length: int | None) -> dict[str, Any]:
    """`names` come from `model_names`."""
    own = names[0].partition("/")[0] if names else ""

    def relation(name: str) -> dict[str, str]:
        return {} if name == own else {"parent": own} if name in adapters else {"alias_of": own}

    models = [model_object(name, context_length) | relation(name.partition("/")[0]) for name in names]
    return {"object": "list", "data": models}

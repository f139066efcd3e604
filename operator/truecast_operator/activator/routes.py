"""Which requests need a pod. Gateways poll the others, and that must not start a GPU."""

import time
from collections.abc import Sequence

from aiohttp import web

from truecast_operator.activator.refusals import UnknownModelError, UnknownRouteError, WrongMethodError

PROBE_PATHS = ("/healthz", "/readyz")
ANSWER_PATHS = ("/v1/chat/completions", "/v1/completions", "/v1/responses")
_MODELS_PATH = "/v1/models"
_STARTED = int(time.time())


def own_answer(request: web.BaseRequest, models: Sequence[str]) -> web.Response | None:
    """None for a request that only a pod can answer. Raises RefusalError."""
    if request.path in ANSWER_PATHS:
        _require(request, "POST")
        return None
    listed = {name: {"id": name, "object": "model", "created": _STARTED, "owned_by": "truecast"} for name in models}
    if request.path == _MODELS_PATH:
        _require(request, "GET", "HEAD")
        return web.json_response({"object": "list", "data": list(listed.values())})
    if request.path.startswith(f"{_MODELS_PATH}/"):
        _require(request, "GET", "HEAD")
        if model := listed.get(request.path.removeprefix(f"{_MODELS_PATH}/")):
            return web.json_response(model)
        raise UnknownModelError(f"there is no such model; use one of: {', '.join(models)}")
    raise UnknownRouteError(f"the routes are {', '.join(ANSWER_PATHS)} and {_MODELS_PATH}")


def _require(request: web.BaseRequest, *methods: str) -> None:
    if request.method not in methods:
        raise WrongMethodError(methods[0])

"""One request of the server's own, so that no client's is the first to take its path."""

import asyncio
import contextvars
import json
import logging
import secrets
import time

from prometheus_client import CollectorRegistry

from truecast.api.chat import ChatBody
from truecast.api.completions import CompletionBody
from truecast.api.fields.base import parse
from truecast.generation.metrics import Metrics
from truecast.generation.scheduler.scheduler import Reservation, Scheduler
from truecast.server.loading import LoadedModel
from truecast.server.preparation import Workers
from truecast.spec.resource import ModelSpec

_PROMPT = "Is the sky blue?"
_SCHEMA = {"type": "object", "properties": {"answer": {"enum": ["yes", "no"]}}, "additionalProperties": False}
_MAX_TOKENS = 8

logger = logging.getLogger(__name__)


async def warm_up(spec: ModelSpec, model: LoadedModel, workers: Workers) -> None:
    """It has its own metrics, grammar store and cache salt, and no trace. If it fails, the server still serves."""
    try:
        async with asyncio.timeout(spec.serving.engine_stall_seconds):
            await asyncio.create_task(_ask(spec, model, workers), context=contextvars.Context())
    except Exception as error:
        logger.warning("the request that warms the server up has failed", extra={"cause": repr(error)})


async def _ask(spec: ModelSpec, model: LoadedModel, workers: Workers) -> None:
    body = {
        "max_tokens": _MAX_TOKENS,
        "structured_outputs": {"json": _SCHEMA, "schema_in_prompt": False, "on_override": "keep"},
        "cache_salt": secrets.token_hex(),
    }
    body |= {"messages": [{"role": "user", "content": _PROMPT}]} if model.writer else {"prompt": _PROMPT}
    fields = parse(bytearray(json.dumps(body), "ascii"), ChatBody if model.writer else CompletionBody, lambda _: None)
    request = fields.with_defaults(model.sampling).request(None, None, None, None)
    metrics = Metrics(CollectorRegistry())
    reservation = Reservation(Scheduler(spec, metrics), None, time.monotonic())
    async with workers.private_grammars() as grammars:
        with workers.pipeline(spec.serving, model, metrics, grammars) as (planner, responder, _):
            reservation.ask_for(1, request.priority)
            plans = await planner.plan(request, reservation)
            await reservation.join_queue(0, len(plans[0].prompt), _MAX_TOKENS)
            await responder.answer(plans, reservation, None, _no_prompt_logprobs)


async def _no_prompt_logprobs(*_: object) -> None:
    pass

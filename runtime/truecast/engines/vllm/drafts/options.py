"""The server's side: whether this vLLM can verify our drafts, and what to tell it."""

import functools
import importlib
import logging
from typing import Any, get_args

from truecast.drafting.budget import MAX_DRAFT_TOKENS
from truecast.engines.interface import DraftCounts, EngineConfig, EngineRequest

METHOD = "truecast"
COUNTS = "truecast_drafts"
"""The key among an output's trace headers, which is the one field in which a scheduler can send the server anything."""

_PACKAGE = "truecast.engines.vllm.drafts"
_V2_REGISTRY = "vllm.v1.worker.gpu.spec_decode.speculator_config"

logger = logging.getLogger(__name__)


@functools.cache
def register() -> bool:
    """Name our method to the V2 model runner, in this process. Returns False on a release without such methods."""
    try:
        registry = importlib.import_module(_V2_REGISTRY)
        registry.register_speculative_method(METHOD, f"{_PACKAGE}.v2_config.Config")
    except (ImportError, AttributeError):
        return False
    return True


def enable(arguments: Any, config: EngineConfig) -> None:
    """Add drafting to vLLM's EngineArgs, unless something stands in its way."""
    if obstacle := _obstacle(arguments, config):
        logger.info("the engine runs without drafts", extra={"cause": obstacle})
        return
    method: dict[str, Any] = {"method": "custom_class", "model": f"{_PACKAGE}.v1_runner.NoProposer"}
    if register():
        method = {"method": METHOD}
        if (size := arguments.max_num_seqs) > 1:
            # It only makes the runner capture CUDA graphs for steps without drafts too. The scheduler ignores it.
            method["num_speculative_tokens_per_batch_size"] = [(1, size - 1, MAX_DRAFT_TOKENS), (size, size, 0)]
    arguments.speculative_config = method | {"num_speculative_tokens": MAX_DRAFT_TOKENS}
    arguments.scheduler_cls = f"{_PACKAGE}.scheduler.DraftingScheduler"
    arguments.async_scheduling = False  # a draft follows from the tokens of the step before


def _obstacle(arguments: Any, config: EngineConfig) -> str | None:
    from vllm.config.speculative import SpeculativeMethod

    if config.nodes.total > 1:
        return "the model runs on several nodes"
    if arguments.async_scheduling:
        return "tuning.engineOptions asks for async_scheduling"
    if not register() and "custom_class" not in get_args(SpeculativeMethod):
        return "this release of vLLM takes no drafts from a plug-in"
    model = arguments.create_model_config()
    if model.is_hybrid or model.is_attention_free:
        return "the model has recurrent layers, whose state would be kept once for each drafted token"
    return None


def extra_arguments(request: EngineRequest) -> dict[str, Any]:
    """For SamplingParams.extra_args, from which the scheduler reads it."""
    sampling, (prediction, script, topic) = request.sampling, request.hints
    # vLLM's verifier draws other random numbers than its sampler, and V1's does not apply these three settings.
    needs_v2 = (sampling.min_p and sampling.temperature) or sampling.logit_bias or sampling.min_tokens
    if sampling.is_seeded or (needs_v2 and not register()):
        script = ()
    return {METHOD: [prediction, None if script is None else list(script), topic, len(request.resume)]}


def counts(outputs: list[Any]) -> DraftCounts:
    accepted = rejected = 0
    for output in outputs:
        if output.trace_headers:
            accepted += len(output.new_token_ids) - 1
            rejected += int(output.trace_headers[COUNTS]) - len(output.new_token_ids) + 1
    return DraftCounts(accepted, rejected)

"""Builds vLLM's own configuration, with the defaults that `vllm serve` has on this hardware."""

import difflib
from dataclasses import fields
from typing import Any

from truecast.engines.interface import EngineConfig, EngineError
from truecast.engines.vllm import options
from truecast.engines.vllm.drafts import options as drafts

_WORKER_EXTENSION = "truecast.engines.vllm.worker.Extension"


def vllm_config_for(config: EngineConfig) -> Any:
    from vllm.usage.usage_lib import UsageContext

    arguments = _engine_arguments(config)
    arguments.worker_extension_cls = _WORKER_EXTENSION
    arguments.max_num_seqs = arguments.max_num_seqs or _usual_batch_size(arguments)
    arguments.structured_outputs_config.backend = "xgrammar"
    # Our grammar covers the thinking too. For some models vLLM would otherwise mask only what follows it.
    arguments.structured_outputs_config.enable_in_reasoning = True
    if config.tuning.drafts_by_grammar:
        drafts.enable(arguments, config)
    # This context gets the defaults that `vllm serve` has for the hardware.
    return arguments.create_engine_config(UsageContext.OPENAI_API_SERVER, headless=config.nodes.rank > 0)


def _usual_batch_size(arguments: Any) -> int:
    from vllm.usage.usage_lib import UsageContext

    _, sizes = arguments.get_batch_defaults(arguments.tensor_parallel_size * arguments.pipeline_parallel_size)
    size: int = sizes[UsageContext.OPENAI_API_SERVER]
    if arguments.create_model_config().is_hybrid:  # it does not start unless the cache holds a state for each request
        size //= 4
    return min(size, arguments.max_num_batched_tokens or size)


def require_hardware(gpus: int) -> None:
    from vllm.platforms import current_platform

    if not gpus and not current_platform.is_cpu():
        raise EngineError("spec.gpus is 0, but this build of vLLM is for GPUs: use the image truecast-vllm-cpu")
    if gpus and current_platform.is_cpu():
        raise EngineError("this build of vLLM runs only on a CPU: set spec.gpus to 0, or use the image truecast-vllm")
    if gpus and current_platform.is_unspecified():
        raise EngineError("vLLM finds no GPU: check NVIDIA's driver, and that the container is given one")


def _engine_arguments(config: EngineConfig) -> Any:
    from vllm import AsyncEngineArgs

    known = [field.name for field in fields(AsyncEngineArgs)]
    for name in config.tuning.engine_options:
        if name not in known:
            close = difflib.get_close_matches(name.lstrip("-").replace("-", "_"), known, n=1)
            hint = f" (did you mean {close[0]}?)" if close else ""
            raise EngineError(f"tuning.engineOptions.{name} is not an argument of vLLM's engine{hint}")
    return AsyncEngineArgs(**options.engine_arguments(config))

"""Truecast's settings, in SGLang's terms."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from truecast.engines.interface import EngineConfig, EngineError, Sampling
from truecast.spec.tuning import CPU_BATCH_SIZE, KvCacheType, Speculation, SpeculationMethod

CPU_KV_CACHE_TOKENS = 16384
"""SGLang's own default on a CPU is most of the machine's memory."""

# Its processes share one pod, and their ports have no authentication.
_DEFAULT_VARIABLES = {"SGLANG_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
# It would compile parts of its sampler at their first use, which stalls every request and needs a C++ compiler.
_CPU_VARIABLES = {"SGLANG_USE_CPU_ENGINE": "1", "TORCHDYNAMO_DISABLE": "1"}
_FIXED_VARIABLES = {"SGLANG_RETURN_ORIGINAL_LOGPROB": "1", "SGLANG_RUST_SERVER": "0"}  # the first: before temperature
_KV_CACHE_TYPES = {KvCacheType.AUTO: "auto", KvCacheType.FP8: "fp8_e4m3"}
_ALGORITHMS = {SpeculationMethod.MTP: "NEXTN", SpeculationMethod.EAGLE3: "EAGLE3"}

GPU_BATCH_SIZE = 256
"""SGLang's own default is up to 4,096, and the reports on masks take a copy of the whole batch's logits."""


def variables(gpus: int, given: Mapping[str, str]) -> dict[str, str]:
    """The environment of SGLang's processes, given that of the server."""
    return {**_DEFAULT_VARIABLES, **({} if gpus else _CPU_VARIABLES), **given, **_FIXED_VARIABLES}


def server_arguments(config: EngineConfig) -> dict[str, Any]:
    """Arguments of ServerArgs: our defaults, then the user's engineOptions, then what the guarantee rests on."""
    tuning = config.tuning
    arguments: dict[str, Any] = {
        "random_seed": secrets.randbits(30),
        "enable_priority_scheduling": True,
        "default_priority_value": 0,
        "log_level": "warning",
        "sleep_on_idle": True,  # or each scheduler keeps a core busy
    }
    if not config.gpus:
        arguments |= {
            "dtype": "float32",  # most CPUs emulate 16-bit arithmetic, slowly
            "attention_backend": "torch_native",
            "lora_backend": "torch_native",
            "disable_overlap_schedule": True,
            "max_total_tokens": max(CPU_KV_CACHE_TOKENS, 2 * (tuning.context_length or 0)),
        }
    if config.lora:  # without strict loading, it leaves out the tensors that it has no place for
        arguments |= {"lora_target_modules": ["all"], "lora_strict_loading": True}
    arguments |= tuning.engine_options
    arguments |= {
        "model_path": str(config.model),
        "trust_remote_code": config.trust_remote_code,
        "device": "cuda" if config.gpus else "cpu",
        "tp_size": max(config.gpus, 1),
        "skip_tokenizer_init": True,  # the plug-in brings the grammars that this would leave out
        "disable_multimodal": True,  # an encoder takes memory from the KV cache
        "schedule_low_priority_values_first": True,
        "context_length": tuning.context_length,
        "max_running_requests": tuning.max_batch_size or (GPU_BATCH_SIZE if config.gpus else CPU_BATCH_SIZE),
        "kv_cache_dtype": _KV_CACHE_TYPES[tuning.kv_cache.data_type],
        "disable_radix_cache": not tuning.kv_cache.reuse_prefixes,
    }
    if percent := tuning.kv_cache.memory_percent:
        arguments["mem_fraction_static"] = percent / 100
    if size := tuning.kv_cache.offload_bytes:
        if not (gigabytes := size // config.gpus // 10**9):  # with 0, it would take twice the GPU's cache
            raise EngineError("tuning.kvCache.offloadSize is too small: SGLang needs 1Gi or more for each GPU")
        arguments |= {"enable_hierarchical_cache": True, "hicache_size": gigabytes}  # each rank allocates that much
    if lora := config.lora:  # the base model takes one of the places
        arguments |= {"enable_lora": True, "max_lora_rank": lora.max_rank, "max_device_loras": lora.max_per_batch + 1}
    if speculation := speculation_of(config):
        arguments |= {
            "speculative_algorithm": _ALGORITHMS[speculation.method],
            "speculative_draft_model_path": config.draft_model and str(config.draft_model),
            "speculative_num_steps": speculation.max_draft_tokens,
            "speculative_eagle_topk": 1,
            "speculative_num_draft_tokens": speculation.max_draft_tokens + 1,  # it counts the last sampled token
        }
    return arguments


def speculation_of(config: EngineConfig) -> Speculation | None:
    """Never NGram, for which SGLang keeps the text of all requests in one store."""
    speculation = config.tuning.speculation
    return speculation if speculation and speculation.method in _ALGORITHMS else None


def ignored_sampling(config: EngineConfig) -> frozenset[str]:
    """The fields of Sampling that the engine cannot honour."""
    return frozenset({"allowed_token_ids", *(("seed", "min_p") if speculation_of(config) else ())})


def sampling_arguments(sampling: Sampling, end_tokens: Sequence[int]) -> dict[str, Any]:
    """Arguments of SamplingParams, without the grammar."""
    return {
        "max_new_tokens": sampling.max_tokens,
        "temperature": sampling.temperature if sampling.top_p else 0,  # it takes no top_p of zero
        "top_p": sampling.top_p or 1,
        "top_k": sampling.top_k or -1,
        "min_p": sampling.min_p,
        "sampling_seed": None if sampling.seed is None else sampling.seed % 2**63,
        "presence_penalty": sampling.presence_penalty,
        "frequency_penalty": sampling.frequency_penalty,
        "repetition_penalty": sampling.repetition_penalty,
        "min_new_tokens": min(sampling.min_tokens, sampling.max_tokens),
        "logit_bias": {str(token): bias for token, bias in sampling.logit_bias.items()} or None,
        "stop_token_ids": set(sampling.stop_tokens(end_tokens)),
    }

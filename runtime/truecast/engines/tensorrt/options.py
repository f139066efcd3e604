"""Translates Truecast's settings into TensorRT-LLM's arguments."""

import logging
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from truecast.engines.interface import EngineConfig, EngineError, Sampling
from truecast.engines.tensorrt import checkpoint, lora
from truecast.spec.tuning import USUAL_MEMORY_PERCENT, Speculation, SpeculationMethod, Tuning

# The default sampler of 1.2.1 silently ignores _FULL_SAMPLER_SETTINGS. The C++ sampler applies them.
_FULL_SAMPLER = "TRTLLMSampler"
_FULL_SAMPLER_SETTINGS = frozenset({"seed", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty"})
_UNSUPPORTED_SETTINGS = frozenset({"allowed_token_ids"})
# MTP and Eagle3 drop these. With NGram, a bias can land on another request's row.
_EDITS_OF_LOGITS = frozenset({"logit_bias", "min_tokens"})
_SEED_BITS = 63
# The engine's own default is 2048, but it fills the masks of a batch one after another.
_BATCH_SIZE = 256
_HYBRID_BATCH_SIZE = 64  # each request's recurrent state is set aside at the start
# Without this option, speculation with MTP or Eagle3 is greedy whatever a request's temperature.
_SAMPLE_WHILE_DRAFTING = {"allow_advanced_sampling": True}
# Gemma 3's language model uses FlashInfer whatever the engine is told, and fails on another backend's metadata.
_ARCHITECTURE_OPTIONS = {"Gemma3ForConditionalGeneration": {"attn_backend": "FLASHINFER", "cuda_graph_config": None}}

logger = logging.getLogger(__name__)


def llm_options(config: EngineConfig, model_config: Mapping[str, Any], llmapi: ModuleType) -> dict[str, Any]:
    """Return LLM's arguments. engineOptions override the defaults, but not the settings that Truecast needs."""
    tuning = config.tuning
    options: dict[str, Any] = {
        "enable_chunked_prefill": True,  # otherwise a prompt longer than max_num_tokens is refused
        "enable_iter_perf_stats": True,
        # Without padding, only batches of 1 to 32, 64 and 128 requests have a graph.
        "cuda_graph_config": {"enable_padding": True, "max_batch_size": batch_size(tuning, model_config)},
    }
    if _has_several_samplers(llmapi):
        options["sampler_type"] = _sampler(tuning)
    for architecture in model_config["architectures"]:
        options |= _ARCHITECTURE_OPTIONS.get(architecture, {})
    options |= tuning.engine_options
    options |= {
        "model": str(config.model),
        "guided_decoding_backend": "xgrammar",
        "tensor_parallel_size": config.gpus,
        "trust_remote_code": config.trust_remote_code,
        "max_batch_size": batch_size(tuning, model_config),
        "max_seq_len": tuning.context_length,
        "kv_cache_config": llmapi.KvCacheConfig(
            **options.get("kv_cache_config", {}),
            **_offloading(config, model_config),
            dtype=tuning.kv_cache.data_type.lower(),
            free_gpu_memory_fraction=(tuning.kv_cache.memory_percent or USUAL_MEMORY_PERCENT) / 100,
            enable_block_reuse=_reuses_prefixes(tuning, model_config),
        ),
        "scheduler_config": llmapi.SchedulerConfig(
            **options.get("scheduler_config", {}),
            capacity_scheduler_policy=llmapi.CapacitySchedulerPolicy.GUARANTEED_NO_EVICT,
        ),
    }
    options |= lora.llm_options(config, model_config)
    if tuning.engine_speculation:
        options |= _speculation_options(tuning.engine_speculation, config.draft_model, llmapi)
    return options


def batch_size(tuning: Tuning, model_config: Mapping[str, Any]) -> int:
    return tuning.max_batch_size or (_HYBRID_BATCH_SIZE if checkpoint.is_mamba_hybrid(model_config) else _BATCH_SIZE)


def ignored_sampling(tuning: Tuning, llmapi: ModuleType) -> frozenset[str]:
    """Return the fields of Sampling that the engine would silently ignore."""
    if tuning.engine_speculation:
        return _UNSUPPORTED_SETTINGS | _FULL_SAMPLER_SETTINGS | _EDITS_OF_LOGITS
    is_full = _sampler(tuning) == _FULL_SAMPLER or not _has_several_samplers(llmapi)
    return _UNSUPPORTED_SETTINGS | (frozenset() if is_full else _FULL_SAMPLER_SETTINGS)


def has_logprobs(tuning: Tuning, llmapi: ModuleType) -> bool:
    """Only the Torch sampler has them as they are before the sampling settings, and with their alternatives."""
    return not tuning.engine_speculation and not (_sampler(tuning) == _FULL_SAMPLER and _has_several_samplers(llmapi))


def sampling_options(sampling: Sampling, prompt_length: int, end_tokens: Sequence[int]) -> Mapping[str, Any]:
    """Return the arguments for SamplingParams."""
    options: dict[str, Any] = {
        "max_tokens": sampling.max_tokens,
        "end_id": end_tokens[0],  # if it is unset, the engine also stops at the tokens in generation_config.json
        "detokenize": False,
    }
    if sampling.temperature == 0 or sampling.top_p == 0:
        options["top_k"] = 1
    else:
        options |= {
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,  # sent even if it is 1, since the C++ sampler is greedy without it
            "top_k": sampling.top_k or None,
            "min_p": sampling.min_p or None,
            # The engine's default seed is a constant, so a second sample would repeat the first.
            "seed": secrets.randbits(_SEED_BITS) if sampling.seed is None else sampling.seed % 2**_SEED_BITS,
        }
    if others := [token for token in sampling.stop_tokens(end_tokens) if token != end_tokens[0]]:
        options["stop_token_ids"] = others
    if sampling.ignore_eos:
        options["ignore_eos"] = True
    if sampling.min_tokens:
        options["min_tokens"] = sampling.min_tokens
    if sampling.repetition_penalty != 1:
        options["repetition_penalty"] = sampling.repetition_penalty
    if sampling.presence_penalty or sampling.frequency_penalty:
        options |= {
            "presence_penalty": sampling.presence_penalty,
            "frequency_penalty": sampling.frequency_penalty,
            "prompt_ignore_length": prompt_length,  # OpenAI's penalties count only the answer
        }
    return options


def _reuses_prefixes(tuning: Tuning, model_config: Mapping[str, Any]) -> bool:
    if tuning.kv_cache.reuse_prefixes and checkpoint.is_mamba_hybrid(model_config):
        logger.info("prefixes are not reused, since TensorRT-LLM cannot do that for a Mamba hybrid")
        return False
    return tuning.kv_cache.reuse_prefixes


def _offloading(config: EngineConfig, model_config: Mapping[str, Any]) -> dict[str, int]:
    if not (size := config.tuning.kv_cache.offload_bytes):
        return {}
    if checkpoint.is_mamba_hybrid(model_config):
        raise EngineError("tuning.kvCache.offloadSize has no effect: TensorRT-LLM reuses no prefix of a Mamba hybrid")
    return {"host_cache_size": size // config.gpus}  # each rank allocates that much


def _has_several_samplers(llmapi: ModuleType) -> bool:
    """Whether `sampler_type` exists. Later releases reject it, and have one sampler that applies every setting."""
    return "sampler_type" in llmapi.TorchLlmArgs.model_fields


def _sampler(tuning: Tuning) -> str:
    return str(tuning.engine_options.get("sampler_type", "auto" if tuning.engine_speculation else _FULL_SAMPLER))


def _speculation_options(speculation: Speculation, draft_model: Path | None, llmapi: ModuleType) -> dict[str, Any]:
    length = speculation.max_draft_tokens
    match speculation.method:
        case SpeculationMethod.NGRAM:
            # A public pool would draft one client's answer from another's text, and would grow without bound.
            drafting = llmapi.NGramDecodingConfig(
                max_draft_len=length, max_matching_ngram_size=length, is_public_pool=False
            )
            return {"speculative_config": drafting, "disable_overlap_scheduler": True}
        case SpeculationMethod.MTP:
            drafting = llmapi.MTPDecodingConfig(num_nextn_predict_layers=length, **_SAMPLE_WHILE_DRAFTING)
        case SpeculationMethod.EAGLE3:
            drafting = llmapi.EagleDecodingConfig(
                max_draft_len=length, speculative_model_dir=str(draft_model), **_SAMPLE_WHILE_DRAFTING
            )
    return {"speculative_config": drafting}

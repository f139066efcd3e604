"""Truecast's settings, in vLLM's terms."""

import os
import secrets
from collections.abc import Sequence
from typing import Any

from packaging.version import Version

from truecast.engines.interface import EngineConfig, EngineRequest
from truecast.spec.adapters import MAX_ADAPTERS
from truecast.spec.sizes import GIB
from truecast.spec.tuning import CPU_BATCH_SIZE, SpeculationMethod

CPU_KV_CACHE_BYTES = 1 << 30
"""vLLM's own default on a CPU is most of the machine's memory."""

CPU_BLOCK_TOKENS = 32
"""The prefix cache holds only whole blocks, so each try of a repair reads up to one again. vLLM's default is 128."""

_DEFAULT_VARIABLES = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_CONFIGURE_LOGGING": "0",  # so its records join the server's log
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",  # the server has threads, which do not survive a fork
}
# Its processes share one pod, and their ports have no authentication.
_ONE_NODE_VARIABLES = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
_CPU_VARIABLES = {
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",  # a pod shares its cores with others
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # the model runs in the engine core, not in a third process
}
# Even in eager mode, vLLM compiles parts of its sampler at their first use. That stalls every request for half a
# minute, and ends the engine on a machine that has no C++ compiler.
_EAGER_CPU_VARIABLES = {"TORCHDYNAMO_DISABLE": "1"}
_LONGEST_THAT_FITS = -1
_VERIFIES_WITH_ALL_SETTINGS = (0, 35)
_SPECULATION_METHODS = {
    SpeculationMethod.NGRAM: "ngram",
    SpeculationMethod.MTP: "mtp",
    SpeculationMethod.EAGLE3: "eagle3",
}


def set_default_variables(config: EngineConfig | None = None) -> None:
    """Where the user has not set them. Call it before vLLM is imported, which reads some of them."""
    variables = dict(_DEFAULT_VARIABLES)
    if not config or config.nodes.total == 1:
        variables |= _ONE_NODE_VARIABLES
    if config and not config.gpus:
        variables |= _CPU_VARIABLES
        if config.tuning.engine_options.get("enforce_eager", True):
            variables |= _EAGER_CPU_VARIABLES
    for name, value in variables.items():
        os.environ.setdefault(name, value)


def engine_arguments(config: EngineConfig) -> dict[str, Any]:
    """Arguments of EngineArgs: our defaults, then the user's engineOptions, then what the guarantee rests on."""
    tuning = config.tuning
    # With vLLM's constant seed, every new pod would give the same series of samples.
    arguments: dict[str, Any] = {"seed": secrets.randbits(31), "use_tqdm_on_load": False}
    arguments["scheduling_policy"] = "priority"
    if not config.gpus:
        arguments |= {
            "dtype": "float32",  # most CPUs emulate 16-bit arithmetic, slowly
            "enforce_eager": True,  # or it needs a C++ compiler, and minutes to start
            "kv_cache_memory_bytes": CPU_KV_CACHE_BYTES,
            "block_size": CPU_BLOCK_TOKENS,
            "enable_chunked_prefill": False,  # see ignored_sampling
        }
    if (config.model / "model.safetensors.index.json").is_file():
        # Mistral's folders hold the model twice. vLLM prefers the copy whose images need Mistral's own tokenizer.
        arguments |= {"config_format": "hf", "load_format": "hf"}
    arguments |= tuning.engine_options
    arguments |= {
        "model": str(config.model),
        "trust_remote_code": config.trust_remote_code,
        "tokenizer_mode": "hf",
        "language_model_only": not config.max_images,  # an encoder takes memory from the KV cache
        "limit_mm_per_prompt": {"image": config.max_images, "video": 0, "audio": 0},
        # This cache assumes that the core gets every processed image once and in order, but a request may be refused.
        "mm_processor_cache_gb": 0,
        "generation_config": "vllm",  # the server applies the model's own
        "tensor_parallel_size": max(config.gpus, 1),
        "max_model_len": tuning.context_length or _LONGEST_THAT_FITS,
        "max_num_seqs": tuning.max_batch_size or (None if config.gpus else CPU_BATCH_SIZE),
        "kv_cache_dtype": tuning.kv_cache.data_type.lower(),
        # Left open, it is on for every model that supports it.
        "enable_prefix_caching": None if tuning.kv_cache.reuse_prefixes else False,
    }
    if percent := tuning.kv_cache.memory_percent:
        arguments["gpu_memory_utilization"] = percent / 100
    if size := tuning.kv_cache.offload_bytes:
        arguments["kv_offloading_size"] = size * config.nodes.total / GIB  # vLLM divides it among all ranks
    if lora := config.lora:
        arguments |= {"enable_lora": True, "max_lora_rank": lora.max_rank, "max_loras": lora.max_per_batch}
        arguments["max_cpu_loras"] = 2 * MAX_ADAPTERS  # a replaced adapter stays for its last requests
    if (nodes := config.nodes).total > 1:
        arguments |= {"nnodes": nodes.total, "pipeline_parallel_size": nodes.total, "node_rank": nodes.rank}
        arguments |= {"master_addr": nodes.leader_address, "master_port": nodes.port}
        arguments["distributed_executor_backend"] = "mp"
    if speculation := tuning.engine_speculation:
        length = speculation.max_draft_tokens
        drafting = {"method": _SPECULATION_METHODS[speculation.method], "num_speculative_tokens": length}
        if speculation.method is SpeculationMethod.NGRAM:
            drafting |= {"prompt_lookup_min": min(length, 2), "prompt_lookup_max": length}
        if config.draft_model:
            drafting["model"] = str(config.draft_model)
        arguments["speculative_config"] = drafting
    return arguments


def ignored_sampling(config: EngineConfig, release: str) -> frozenset[str]:
    """The fields of Sampling that the engine cannot honour."""
    ignored = set()
    if config.tuning.engine_speculation and Version(release).release < _VERIFIES_WITH_ALL_SETTINGS:
        ignored |= {"min_p", "logit_bias", "min_tokens"}
    if not config.gpus and engine_arguments(config)["enable_chunked_prefill"] is not False:
        ignored.add("seed")  # on a CPU, a seeded request whose prompt is read in parts ends the engine
    return frozenset(ignored)


def sampling_arguments(request: EngineRequest, end_tokens: Sequence[int]) -> dict[str, Any]:
    """Arguments of SamplingParams, without the grammar."""
    sampling = request.sampling
    return {
        "max_tokens": sampling.max_tokens,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k,
        "min_p": sampling.min_p,
        "seed": None if sampling.seed is None else sampling.seed % 2**63,
        "presence_penalty": sampling.presence_penalty,
        "frequency_penalty": sampling.frequency_penalty,
        "repetition_penalty": sampling.repetition_penalty,
        "logprobs": request.logprobs,
        "prompt_logprobs": request.prompt_logprobs,
        "min_tokens": sampling.min_tokens,
        "logit_bias": dict(sampling.logit_bias) or None,
        "allowed_token_ids": list(sampling.allowed_token_ids) or None,
        # Or an end token of generation_config.json that the grammar reads as text would stop an answer in a string.
        "ignore_eos": True,
        "stop_token_ids": sampling.stop_tokens(end_tokens),
        "detokenize": False,
        "skip_clone": True,
    }

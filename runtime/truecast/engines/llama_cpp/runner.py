"""Loads a model into llama.cpp, and runs its forward passes."""

import ctypes
import logging
from collections.abc import Sequence
from typing import Any

import llama_cpp
import numpy
import torch

from truecast.drafting.budget import CPU_STEP_COST, GPU_STEP_COST, MAX_DRAFT_TOKENS
from truecast.engines.batching.batch import PROMPT_TOKENS_PER_STEP
from truecast.engines.batching.runner import CacheFullError, Chunk, Limits, ModelRunner
from truecast.engines.interface import EngineConfig, EngineError
from truecast.engines.llama_cpp import library
from truecast.engines.llama_cpp.kv_cache import Memory, SequenceCache, used_cells
from truecast.engines.llama_cpp.options import CACHE_TYPES, Sizes, choose_sizes, read_options
from truecast.engines.llama_cpp.tokenizer import checked_header
from truecast.gguf.header import EXPERTS
from truecast.profiles.llama_cpp import Options

_CACHE_FULL, _BATCH_FULL = 1, -1
_NEVER = -1e4
"""A logit that is never sampled, but has a log probability that JSON can hold."""

logger = logging.getLogger(__name__)


class _Override(ctypes.Structure):
    """A llama_model_tensor_buft_override, which the Python package does not bind."""

    _fields_ = (("pattern", ctypes.c_char_p), ("buft", ctypes.c_void_p))


class LlamaCppRunner(ModelRunner[SequenceCache]):
    def __init__(self, config: EngineConfig) -> None:
        library.start(config.on_crash)
        tuning, header, gpus = config.tuning, checked_header(config.model), library.gpus()[: config.gpus]
        options = read_options(tuning, config.gpus)
        if len(gpus) < config.gpus:
            remedy = "set spec.gpus to 0 for the CPU, or use the image for CUDA"
            raise EngineError(f"llama.cpp finds {len(gpus)} of {config.gpus} GPUs: {remedy}")
        if tuning.experts_on_cpu and not header.of_model("expert_count"):
            raise EngineError(f"tuning.expertsOnCpu has no effect, since {config.model.name} has no experts")
        self._model = model = _load(config, options, gpus)
        self._context = self._batch = None
        try:
            if llama_cpp.llama_model_has_encoder(model) or llama_cpp.llama_model_is_diffusion(model):
                raise EngineError(f"{config.model.name} is not a model that writes one token after another")
            is_recurrent = llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model)
            free = [library.free_bytes(gpu) for gpu in gpus]
            sizes = choose_sizes(tuning, options, header, free, is_recurrent=is_recurrent)
            self._context, sizes = _largest_context(model, options, sizes)
        except EngineError:
            self.close()
            raise
        self.context_length = sizes.context_length
        is_on_gpus = gpus and not tuning.experts_on_cpu and options.n_gpu_layers < 0
        self.limits = Limits(
            sizes.batch_size,
            sizes.sequences,
            sizes.cache_tokens,
            can_truncate=not is_recurrent,
            is_batch_invariant=False,
            step_cost=GPU_STEP_COST if is_on_gpus else CPU_STEP_COST,
            has_even_steps=False,
        )
        self.vocab = llama_cpp.llama_model_get_vocab(model)
        self._width = llama_cpp.llama_vocab_n_tokens(self.vocab)
        self._batch = llama_cpp.llama_batch_ext_init(self._context)
        ids, window = list(reversed(range(sizes.sequences))), llama_cpp.llama_model_n_swa(model)
        self._memory = Memory(llama_cpp.llama_get_memory(self._context), ids, is_recurrent, window)
        self._suppressed = list(header.metadata.get("tokenizer.ggml.suppress_tokens", ()))
        threads = llama_cpp.llama_n_threads(self._context)
        logger.info("llama.cpp is ready", extra={"threads": threads, "features": library.features(), **sizes._asdict()})

    def new_cache(self, salt: str | None) -> SequenceCache:
        return SequenceCache(salt, self._memory)

    def forward(self, chunks: Sequence[Chunk[SequenceCache]]) -> torch.Tensor:
        batch, position = self._batch, llama_cpp.llama_pos()
        llama_cpp.llama_batch_ext_clear(batch)
        for cache, tokens, rows in chunks:
            for offset, token in enumerate(tokens):
                index = llama_cpp.llama_batch_ext_add_token(batch, cache.id, token)
                if index == _BATCH_FULL:  # a batch is no larger than the cache
                    raise CacheFullError
                if index < 0:
                    raise IndexError(f"llama.cpp refused the token {token} with the code {index}")
                position.value = len(cache.tokens) + offset
                llama_cpp.llama_batch_ext_set_pos(batch, index, position)
                if offset >= len(tokens) - rows:
                    llama_cpp.llama_batch_ext_set_output_logits(batch, index, True)
        with library.collected_errors() as errors:
            code = llama_cpp.llama_process(self._context, llama_cpp.LLAMA_PROCESS_TYPE_DECODE, batch)
        if code == _CACHE_FULL:
            raise CacheFullError
        if code:
            raise EngineError(f"llama.cpp failed with the code {code}: {'; '.join(errors[:2])}")
        for cache, tokens, _ in chunks:
            cache.tokens.extend(tokens)
        shape = sum(chunk.rows for chunk in chunks), self._width
        if not shape[0]:
            return torch.empty(shape)
        logits = numpy.ctypeslib.as_array(llama_cpp.llama_get_logits(self._context), shape)
        logits[:, self._suppressed] = _NEVER
        return torch.from_numpy(logits)

    def held_tokens(self, caches: Sequence[SequenceCache]) -> int:
        return used_cells(caches)

    def close(self) -> None:
        llama_cpp.llama_batch_ext_free(self._batch)
        llama_cpp.llama_free(self._context)
        llama_cpp.llama_model_free(self._model)
        self._model = self._context = self._batch = None


def _load(config: EngineConfig, options: Options, gpus: list[int]) -> Any:
    params = llama_cpp.llama_model_default_params()
    # An empty entry ends each of these lists.
    devices = (ctypes.c_void_p * (len(gpus) + 1))(*gpus)
    overrides = (_Override * 2)(_Override(EXPERTS.encode(), library.host_buffer_type()))
    params.devices, params.n_gpu_layers = ctypes.addressof(devices), options.n_gpu_layers if gpus else 0
    if config.tuning.experts_on_cpu:
        params.tensor_buft_overrides = ctypes.addressof(overrides)
        params.use_extra_bufts = False  # which would copy every expert from the file into another layout
    return library.load_model(config.model, params)


def _largest_context(model: Any, options: Options, sizes: Sizes) -> tuple[Any, Sizes]:
    """Only the library knows how much it needs beside the cache, for computing and for recurrent states."""
    while True:
        with library.collected_errors() as errors:
            if context := llama_cpp.llama_init_from_model(model, _context_params(options, sizes)):
                return context, sizes
        if not (smaller := sizes.reduced()) or not any("alloc" in line for line in errors):
            cause = f"{sizes.cache_tokens} tokens and {sizes.batch_size} requests: {'; '.join(errors[:2])}"
            raise EngineError(f"llama.cpp cannot make a KV cache for {cause}")
        sizes = smaller


def _context_params(options: Options, sizes: Sizes) -> Any:
    params = llama_cpp.llama_context_default_params()
    params.n_ctx, params.n_seq_max = sizes.cache_tokens, sizes.sequences
    params.n_batch = 2 * PROMPT_TOKENS_PER_STEP + sizes.sequences * (1 + MAX_DRAFT_TOKENS)
    params.n_ubatch = options.n_ubatch
    # Torch has read OMP_NUM_THREADS, which a pod gets from its CPU limit, or else has counted the physical cores.
    params.n_threads = params.n_threads_batch = options.n_threads or torch.get_num_threads()
    params.type_k, params.type_v = CACHE_TYPES[options.type_k].number, CACHE_TYPES[options.type_v].number
    params.moe_cache_size = options.moe_cache_size
    params.kv_unified = True  # sharing a prefix then copies nothing
    params.swa_full = True  # so that a prefix that has left a sliding window can be reused for a while
    if options.flash_attn is not None:
        params.flash_attn_type = int(options.flash_attn)
    return params

"""Settings of the inference engine."""

from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from truecast.spec.base import SpecPart, cel_rules
from truecast.spec.sizes import Size, bytes_of

_DRAFT_MODEL_RULE = "set draftModel for the method Eagle3, and only for it"
_LENGTH_RULE = "maxDraftTokens is only for the methods NGram, MTP and Eagle3"
_DRAFT_TOKENS = 3

CPU_BATCH_SIZE = 64
USUAL_MEMORY_PERCENT = 90
"""TensorRT-LLM's default. Resources that were created before 0.3.0 have it written into them, on every engine."""


class KvCacheType(StrEnum):
    AUTO = "Auto"
    FP8 = "FP8"


class KvCache(SpecPart):
    """Settings of the KV cache, which holds attention keys and values. The engine Transformers takes none of them."""

    memory_percent: int | None = Field(default=None, ge=1, le=99)
    """The percentage of GPU memory to use. For TensorRTLLM and LlamaCpp, this is the cache's share of the memory that
    is free after the weights are loaded, and the default is 90. For VLLM and SGLang, it is the share of the whole GPU
    for the weights and the cache together, and by default the engine works out what fits."""

    data_type: KvCacheType = KvCacheType.AUTO
    """The data type of the cache. Auto follows the checkpoint. FP8 holds twice as many tokens as a 16-bit type, and
    needs an Ada or later GPU."""

    reuse_prefixes: bool = True
    """Whether requests with the same prefix share its cached keys and values (prefix caching). This also makes it cheap
    to resample an answer."""

    offload_size: Size | None = None
    """The host memory, such as 64Gi, in which each pod keeps cached prefixes that no longer fit on its GPUs. It is
    added to the pod's default request for memory. It needs GPUs, and VLLM, SGLang or TensorRTLLM."""

    @property
    def offload_bytes(self) -> int:
        return bytes_of(self.offload_size or 0)


class SpeculationMethod(StrEnum):
    GRAMMAR = "Grammar"
    DISABLED = "Disabled"
    NGRAM = "NGram"
    MTP = "MTP"
    EAGLE3 = "Eagle3"


class Speculation(SpecPart):
    """Settings for speculative decoding. With NGram, MTP or Eagle3 on TensorRTLLM, a request cannot set a seed, min_p,
    min_tokens, logit_bias or a penalty."""

    model_config = cel_rules(
        ("(self.method == 'Eagle3') == has(self.draftModel)", _DRAFT_MODEL_RULE),
        (f"!(self.method in ['Grammar', 'Disabled']) || self.maxDraftTokens == {_DRAFT_TOKENS}", _LENGTH_RULE),
    )

    method: SpeculationMethod
    """How draft tokens are proposed. Grammar takes them from the grammar, the prompt and earlier answers. Disabled
    proposes none. NGram takes them from the request's own text. MTP uses the model's multi-token prediction layers.
    Eagle3 uses a separate draft model."""

    max_draft_tokens: int = Field(default=_DRAFT_TOKENS, ge=1, le=16)
    """The maximum number of tokens drafted in one step by NGram, MTP or Eagle3. Grammar sets its own."""

    draft_model: str | None = Field(default=None, min_length=1)
    """The draft model for Eagle3: a Hugging Face model id, or a folder relative to the main model's folder, such as
    ../eagle."""

    @model_validator(mode="after")
    def _has_draft_model_for_eagle(self) -> Self:
        if (self.method is SpeculationMethod.EAGLE3) != (self.draft_model is not None):
            raise ValueError(_DRAFT_MODEL_RULE)
        return self

    @model_validator(mode="after")
    def _has_a_length_only_if_it_counts(self) -> Self:
        if not self.is_the_engines_own and self.max_draft_tokens != _DRAFT_TOKENS:
            raise ValueError(_LENGTH_RULE)
        return self

    @property
    def is_the_engines_own(self) -> bool:
        return self.method not in (SpeculationMethod.GRAMMAR, SpeculationMethod.DISABLED)


class Lora(SpecPart):
    """The room that the engine keeps for LoRA adapters."""

    max_rank: Literal[8, 16, 32, 64, 128, 256] = 64
    """The highest rank that an adapter may have."""

    max_per_batch: int = Field(default=4, ge=1, le=64)
    """How many different adapters one batch may use. Requests for further adapters wait."""


class Tuning(SpecPart):
    """Settings of the inference engine."""

    context_length: int | None = Field(default=None, ge=16)
    """The maximum number of tokens in a prompt and its answer together. The default is the model's own context
    length. On LlamaCpp it is less if the KV cache holds less."""

    max_batch_size: int | None = Field(default=None, ge=1)
    """The maximum number of requests that one pod generates answers for at the same time. On GPUs, the default is
    that of `vllm serve` for VLLM, such as 1024 on an H100, and 256 for TensorRTLLM and SGLang. On a CPU and on
    LlamaCpp it is 64."""

    kv_cache: KvCache = KvCache()
    """Settings of the KV cache, which holds attention keys and values. The Transformers engine has none."""

    speculation: Speculation | None = None
    """Settings for speculative decoding, which makes answers faster and does not change them. Without it, the method is
    Grammar where the engine and the model allow that, and Disabled elsewhere."""

    experts_on_cpu: bool | None = None
    """For a mixture of experts on LlamaCpp, whether the experts stay in host memory, so that the rest fits on a small
    GPU. They are read from the file as they are needed, also where there is no GPU."""

    lora: Lora | None = None
    """The memory that the engine reserves for LoRA adapters. If spec.adapters is set, the defaults apply. If you set
    this field in advance, even to {}, adding the first adapter needs no new pods."""

    engine_options: dict[str, Any] = Field(default_factory=dict)
    """Additional engine arguments, under the engine's own names. For TensorRT-LLM these are arguments of its LLM class,
    such as max_num_tokens. For vLLM they are fields of EngineArgs, such as max_num_batched_tokens. For SGLang they are
    fields of ServerArgs, such as chunked_prefill_size. For llama.cpp they are a few parameters of its C API, such as
    n_gpu_layers. An argument is refused if this resource has a field for it, if it runs code, or if it could weaken
    a constraint."""

    @property
    def drafts_by_grammar(self) -> bool:
        """The default is not written into the resource, since that would change what every stored one deploys."""
        return self.speculation is None or self.speculation.method is SpeculationMethod.GRAMMAR

    @property
    def engine_speculation(self) -> Speculation | None:
        """The settings of a method that the engine itself brings."""
        return self.speculation if self.speculation and self.speculation.is_the_engines_own else None

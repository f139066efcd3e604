"""Settings of the engine."""

from enum import StrEnum
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from truecast.spec.base import SpecPart, cel_rules

_DRAFT_MODEL_RULE = "set draftModel for the method Eagle3, and only for it"

_RESERVED_OPTIONS = {
    name: reason
    for reason, names in {
        "it could switch guided decoding off or undermine it": (
            "guided_decoding_backend backend decoding_config max_beam_width mm_encoder_only env_overrides"
        ),
        "grammars are compiled for the model's own tokenizer": (
            "tokenizer tokenizer_mode tokenizer_revision skip_tokenizer_init custom_tokenizer "
            "num_postprocess_workers postprocess_tokenizer_dir"
        ),
        "it runs code; see spec.trustRemoteCode": (
            "trust_remote_code batched_logits_processor checkpoint_loader kv_connector_config ray_worker_extension_cls"
        ),
        "a pod's GPUs are used tensor-parallel; set spec.gpus": (
            "tensor_parallel_size pipeline_parallel_size context_parallel_size orchestrator_type"
        ),
        "it moves the engine into the server's process, out of the grammar cache's reach": "gather_generation_logits",
        "set spec.model and spec.revision": "model revision",
        "set tuning.contextLength": "max_seq_len",
        "set tuning.maxBatchSize": "max_batch_size",
        "set tuning.speculation": "speculative_config",
        "set tuning.kvCache": (
            "kv_cache_config.dtype kv_cache_config.free_gpu_memory_fraction kv_cache_config.enable_block_reuse"
        ),
        "a request that is paused restarts its grammar": "scheduler_config.capacity_scheduler_policy",
    }.items()
    for name in names.split()
}


class KvCacheType(StrEnum):
    AUTO = "Auto"
    FP8 = "FP8"


class KvCache(SpecPart):
    """The cache of attention keys and values. TensorRTLLM only."""

    memory_percent: int = Field(default=90, ge=1, le=99)
    """How much of the GPU memory that the weights leave free it takes."""

    data_type: KvCacheType = KvCacheType.AUTO
    """Auto follows the checkpoint. FP8 holds twice as many tokens as 16 bits do, on Ada and later GPUs."""

    reuse_prefixes: bool = True
    """Whether requests that start alike share that work, which also makes resampling an answer cheap."""


class SpeculationMethod(StrEnum):
    NGRAM = "NGram"
    MTP = "MTP"
    EAGLE3 = "Eagle3"


class Speculation(SpecPart):
    """Speculative decoding. TensorRTLLM only. With it the engine cannot honour a seed, min_p or penalties."""

    model_config = cel_rules(("(self.method == 'Eagle3') == has(self.draftModel)", _DRAFT_MODEL_RULE))

    method: SpeculationMethod
    """NGram drafts from the request's own text. MTP uses the model's prediction layers. Eagle3 uses a draft model."""

    max_draft_tokens: int = Field(default=3, ge=1, le=16)
    """How many tokens are drafted in one step."""

    draft_model: str | None = Field(default=None, min_length=1)
    """A Hugging Face model id, or a folder relative to the model's own, such as ../eagle."""

    @model_validator(mode="after")
    def _has_draft_model_for_eagle(self) -> Self:
        if (self.method is SpeculationMethod.EAGLE3) != (self.draft_model is not None):
            raise ValueError(_DRAFT_MODEL_RULE)
        return self


class Tuning(SpecPart):
    """Settings of the engine."""

    context_length: int | None = Field(default=None, ge=16)
    """The most tokens in a prompt and its answer together. The default is the model's own."""

    max_batch_size: int = Field(default=64, ge=1)
    """The most requests that one pod generates for at once."""

    kv_cache: KvCache = KvCache()
    """The cache of attention keys and values. TensorRTLLM only."""

    speculation: Speculation | None = None
    """Speculative decoding, which is off by default. TensorRTLLM only."""

    engine_options: dict[str, Any] = Field(default_factory=dict)
    """Further arguments of TensorRT-LLM's LLM class, by their own names, such as max_num_tokens. Those that have a
    field here, run code or could undermine a constraint are refused."""

    @field_validator("engine_options")
    @classmethod
    def _sets_nothing_reserved(cls, options: dict[str, Any]) -> dict[str, Any]:
        for name, value in options.items():
            if name.startswith("_"):
                raise ValueError(f"{name} cannot be set: it is private to the engine")
            if name in ("kv_cache_config", "scheduler_config") and not isinstance(value, dict):
                raise ValueError(f"{name} must be an object")
            members = value if isinstance(value, dict) else {}
            for path in (name, *(f"{name}.{member}" for member in members)):
                if path in _RESERVED_OPTIONS:
                    raise ValueError(f"{path} cannot be set: {_RESERVED_OPTIONS[path]}")
        return options

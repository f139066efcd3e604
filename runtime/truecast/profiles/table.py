"""The profile of each engine. Other code reads these profiles instead of checking for a particular engine."""

from enum import StrEnum

from truecast.profiles import llama_cpp
from truecast.profiles.profile import EngineProfile, OptionRules, PodRequirements


class EngineName(StrEnum):
    TENSORRT_LLM = "TensorRTLLM"
    TRANSFORMERS = "Transformers"
    VLLM = "VLLM"
    SGLANG = "SGLang"
    LLAMA_CPP = "LlamaCpp"


DEFAULT_ENGINE = EngineName.TENSORRT_LLM
GGUF_ENGINE = EngineName.LLAMA_CPP

_UNDERMINES = "it could switch guided decoding off or undermine it"
_OWN_TOKENIZER = "grammars are compiled for the model's own tokenizer"
_RUNS_CODE = "it runs code; see spec.trustRemoteCode"
_TENSOR_PARALLEL = "a pod's GPUs are used tensor-parallel; set spec.gpus"

_TENSORRT_LLM = EngineProfile(
    title="TensorRT-LLM",
    package="tensorrt_llm",
    how_to_install="use the TensorRT-LLM image, or set spec.engine to Transformers or VLLM",
    engine_class="truecast.engines.tensorrt.engine:TensorRTEngine",
    checks_class="truecast.engines.tensorrt.checks:TensorRTChecks",
    xgrammar_releases=("0.1.32",),
    on_gpus=PodRequirements(
        image="tensorrt",
        variables={"PMIX_HOSTNAME": "truecast"},  # Open MPI 5 fails on a long pod name
        runs_as_root=True,
        writes_to_its_image=True,  # it builds kernels while it runs
    ),
    on_cpu=None,
    reports_masks=False,
    has_logprobs=False,
    ignored_fields=("serving.images", "tuning.speculation with Grammar", "a LoRA adapter beside tuning.speculation"),
    has_lora=True,
    options=OptionRules(
        objects=("kv_cache_config", "scheduler_config"),
        offloading=("kv_cache_config.host_cache_size",),
        reserved={
            _UNDERMINES: "guided_decoding_backend backend decoding_config max_beam_width mm_encoder_only env_overrides",
            _OWN_TOKENIZER: (
                "tokenizer tokenizer_mode tokenizer_revision skip_tokenizer_init custom_tokenizer "
                "num_postprocess_workers postprocess_tokenizer_dir"
            ),
            _RUNS_CODE: (
                "trust_remote_code batched_logits_processor checkpoint_loader kv_connector_config "
                "ray_worker_extension_cls"
            ),
            _TENSOR_PARALLEL: "tensor_parallel_size pipeline_parallel_size context_parallel_size orchestrator_type",
            "it moves the engine into the server's process, where it cannot load cached grammars": (
                "gather_generation_logits"
            ),
            "set spec.model and spec.revision": "model revision",
            "set tuning.contextLength": "max_seq_len",
            "set tuning.maxBatchSize": "max_batch_size",
            "set tuning.speculation": "speculative_config",
            "set tuning.kvCache": (
                "kv_cache_config.dtype kv_cache_config.free_gpu_memory_fraction kv_cache_config.enable_block_reuse"
            ),
            "pausing a request restarts its grammar": "scheduler_config.capacity_scheduler_policy",
        },
    ),
)

_VLLM = EngineProfile(
    title="vLLM",
    package="vllm",
    how_to_install="use the vLLM image, or run `make vllm` and then .venv-vllm/bin/truecast",
    engine_class="truecast.engines.vllm.engine:VllmEngine",
    checks_class="truecast.engines.vllm.checks:VllmChecks",
    xgrammar_releases=("0.2.8", "0.2.9"),
    # FlashInfer writes to the image's file system.
    on_gpus=PodRequirements(image="vllm", liveness_period_seconds=2, writes_to_its_image=True),
    on_cpu=PodRequirements(image="vllmCpu", liveness_period_seconds=2),
    has_lora=True,
    kernel_folders=(".cache/vllm", ".cache/flashinfer", ".triton", ".nv/ComputeCache"),
    worker_function="truecast.engines.vllm.engine:run_worker",
    kv_percent_is_of_whole_gpu=True,
    usual_memory_percent=92,  # its default where it cannot measure what fits
    options=OptionRules(
        objects=("compilation_config",),
        offloading=("kv_offloading_size", "kv_offloading_backend"),
        reserved={
            _UNDERMINES: (
                "structured_outputs_config masked_token_ids runner convert mm_encoder_only diffusion_config "
                "enable_trace_replay watermark_config logprobs_mode"
            ),
            _OWN_TOKENIZER: "tokenizer tokenizer_mode tokenizer_revision skip_tokenizer_init tokens_only",
            _RUNS_CODE: (
                "trust_remote_code code_revision worker_cls worker_extension_cls scheduler_cls logits_processors "
                "io_processor_plugin reasoning_parser_plugin model_class_overrides model_loader_extra_config "
                "kv_transfer_config ec_transfer_config ec_manager_config weight_transfer_config logging_config "
                "compilation_config.backend compilation_config.inductor_passes compilation_config.cache_dir "
                "compilation_config.inductor_compile_config"
            ),
            _TENSOR_PARALLEL: (
                "tensor_parallel_size prefill_context_parallel_size data_parallel_size data_parallel_size_local "
                "data_parallel_rank data_parallel_start_rank data_parallel_backend distributed_executor_backend"
            ),
            "a replica's pods are its pipeline stages; set spec.nodes": "pipeline_parallel_size",
            "thinking is detected; set serving.reasoning to override that": "reasoning_parser reasoning_config",
            "tools need no option; set serving.toolSyntax to override their syntax": (
                "enable_auto_tool_choice tool_call_parser"
            ),
            "set serving.sampling": "generation_config override_generation_config",
            "set serving.chatTemplateRef": "chat_template",
            "set spec.adapters and tuning.lora": "enable_lora lora_modules max_loras max_lora_rank max_cpu_loras",
            "set spec.nodes": "nnodes node_rank master_addr master_port",
            "set spec.access": "api_key ssl_certfile ssl_keyfile",
            "it publishes the tokens of prompts on a port": "kv_events_config",
            "it belongs to a part of vLLM's server that Truecast replaces": (
                "stream_interval otlp_traces_endpoint collect_detailed_traces"
            ),
            "the KV cache's metric needs the statistics": "disable_log_stats",
            "set spec.model and spec.revision": "model model_weights revision hf_config_path",
            "a request names the model by metadata.name": "served_model_name",
            "set spec.hub": "hf_token download_dir",
            "set tuning.contextLength": "max_model_len",
            "set tuning.maxBatchSize": "max_num_seqs",
            "set serving.maxQueuedRequests": "max_num_queued_reqs max_num_queued_tokens",
            "set serving.images": (
                "limit_mm_per_prompt language_model_only allowed_media_domains allowed_local_media_path"
            ),
            "the server may refuse a request whose images the cache has already counted": "mm_processor_cache_gb",
            "set tuning.speculation": "speculative_config spec_method spec_model spec_tokens",
            "set tuning.kvCache": "kv_cache_dtype gpu_memory_utilization enable_prefix_caching",
        },
    ),
)

_SGLANG = EngineProfile(
    title="SGLang",
    package="sglang",
    how_to_install="use the SGLang image, or run `make sglang` and then .venv-sglang/bin/truecast",
    engine_class="truecast.engines.sglang.engine:SglangEngine",
    checks_class="truecast.engines.sglang.checks:SglangChecks",
    xgrammar_releases=("0.2.9",),
    # FlashInfer writes to the image's file system.
    on_gpus=PodRequirements(image="sglang", liveness_period_seconds=2, writes_to_its_image=True),
    on_cpu=PodRequirements(image="sglang", liveness_period_seconds=2),
    ignored_fields=(
        "serving.images",
        "tuning.speculation with Grammar",
        "tuning.speculation with NGram",
    ),
    has_lora=True,
    kv_percent_is_of_whole_gpu=True,
    usual_memory_percent=85,
    options=OptionRules(
        offloading=("enable_hierarchical_cache", "hicache_size", "hicache_ratio"),
        reserved={
            _UNDERMINES: (
                "grammar_backend constrained_json_* enable_strict_thinking is_embedding dllm_* *watermark watermark_* "
                "allow_auto_truncate enable_mis prefill_only_* rl_on_policy_target mlx_* speculative_accept_*"
            ),
            _OWN_TOKENIZER: "tokenizer_* detokenizer_* skip_tokenizer_init *_tokenizer *_tokenizer_*",
            _RUNS_CODE: (
                "trust_remote_code enable_custom_logit_processor custom_* forward_hooks stat_loggers sidecar* "
                "model_loader_extra_config json_model_override_args decrypted_* radix_cache_backend "
                "hicache_storage_backend* *_external_linker* *lmcache* *flexkv* cuda_graph_persistence* "
                "init_expert_location modelopt_* quantize_and_serve msprobe_* debug_tensor_dump_*"
            ),
            _TENSOR_PARALLEL: (
                "tp_size pp_* dp_size attn_dp_size attn_cp_size dcp_size enable_prefill_cp use_ray device base_gpu_id "
                "gpu_id_step"
            ),
            "a replica on SGLang is one pod": (
                "nnodes node_rank dist_init_addr gated_launch_port disaggregation_* enable_pd_role_switch decoupled_* "
                "encoder_* language_only *elastic_* ep_join_*"
            ),
            "thinking is detected; set serving.reasoning to override that": "reasoning_parser strip_thinking_cache",
            "tools need no option; set serving.toolSyntax to override their syntax": "tool_call_parser tool_server",
            "set serving.sampling": "sampling_defaults preferred_sampling_params",
            "set serving.chatTemplateRef": "*chat_template* completion_template",
            "set spec.adapters and tuning.lora": "enable_lora lora_paths max_lora_rank max_*loras*",
            "a new adapter's trial could evict one that is in use": "enable_lora_overlap_loading",
            "set spec.access": "*api_key *ssl_*",
            "it publishes or stores the tokens of prompts": "kv_events_config log_requests* crash_dump_folder",
            "it belongs to a part of SGLang's server that Truecast replaces": (
                "host port fastapi_* *http* grpc_* uvicorn_* *warmup* stream_* *streaming_* batch_notify_size asr_* "
                "enable_response_store file_storage_path enable_cache_report return_* enable_return_* *_metrics* "
                "*_buckets bucket_* extra_metric_labels enable_trace trace_modules otlp_* load_publish_endpoint"
            ),
            "set spec.model and spec.revision": (
                "model_path revision delete_ckpt_after_loading remote_instance_* modelexpress_config weight_cache_* "
                "checkpoint_*"
            ),
            "a request names the model by metadata.name": "served_model_name",
            "set spec.hub": "download_dir",
            "set tuning.contextLength": "context_length",
            "set tuning.maxBatchSize": "max_running_requests*",
            "set serving.maxQueuedRequests": "max_queued_requests",
            "a request's service_tier sets its priority": "schedule_low_priority_values_first default_priority_value",
            "Truecast passes no images to SGLang": "*_multimodal mm_* *_mm_* *media_* image_processor_backend",
            "set tuning.speculation": (
                "speculative_algorithm speculative_draft_model_path speculative_draft_model_revision "
                "speculative_num_* speculative_eagle_topk"
            ),
            "set tuning.kvCache": "kv_cache_dtype mem_fraction_static disable_radix_cache",
        },
    ),
)

_LLAMA_CPP = EngineProfile(
    title="llama.cpp",
    package="llama_cpp",
    how_to_install="use the llama.cpp image, or run `make llama-cpp` and then .venv-llama-cpp/bin/truecast",
    engine_class="truecast.engines.llama_cpp.engine:LlamaCppEngine",
    checks_class="truecast.engines.llama_cpp.checks:LlamaCppChecks",
    xgrammar_releases=("0.1.32", "0.2.8", "0.2.9"),
    on_gpus=PodRequirements(image="llamaCpp", computes_on_cpu=True, liveness_period_seconds=2),
    on_cpu=PodRequirements(image="llamaCppCpu", liveness_period_seconds=2),
    reads_gguf=True,
    pretrained_function="truecast.engines.llama_cpp.tokenizer:read_pretrained",
    gpu_count_function="truecast.engines.llama_cpp.library:count_gpus",
    ignored_fields=(
        "serving.images",
        "trustRemoteCode",
        "tuning.kvCache.dataType",
        "tuning.kvCache.offloadSize",
        "tuning.speculation with NGram, MTP or Eagle3",
    ),
    options=OptionRules(
        only=llama_cpp.Options,
        reserved={
            "set tuning.maxBatchSize": "n_seq_max n_parallel parallel",
            "set tuning.contextLength": "ctx_size",
            "set tuning.expertsOnCpu": "cpu_moe n_cpu_moe tensor_buft_overrides",
        },
    ),
)

_TRANSFORMERS = EngineProfile(
    title="Transformers",
    package="transformers",
    how_to_install="install truecast[cpu]",
    engine_class="truecast.engines.transformers.engine:TransformersEngine",
    checks_class="truecast.engines.checks:EngineChecks",
    xgrammar_releases=("0.1.32", "0.2.8", "0.2.9"),
    on_gpus=None,
    on_cpu=PodRequirements(image="transformers"),
    ignored_fields=(
        "serving.images",
        "tuning.engineOptions",
        "tuning.kvCache",
        "tuning.speculation with NGram, MTP or Eagle3",
    ),
)

PROFILES = {
    EngineName.TENSORRT_LLM: _TENSORRT_LLM,
    EngineName.VLLM: _VLLM,
    EngineName.SGLANG: _SGLANG,
    EngineName.LLAMA_CPP: _LLAMA_CPP,
    EngineName.TRANSFORMERS: _TRANSFORMERS,
}

IMAGE_KEYS = tuple(needs.image for each in PROFILES.values() for needs in (each.on_gpus, each.on_cpu) if needs)

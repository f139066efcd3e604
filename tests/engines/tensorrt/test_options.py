"""The translation of the spec into the engine's arguments, which the stand-in's strict models validate."""

import json
import sys

import pytest
from pydantic import ValidationError

from tests.engines.tensorrt.stand_in import fresh_stand_in
from truecast.engines.interface import EngineConfig, EngineError, Sampling
from truecast.engines.tensorrt.checkpoint import read_config
from truecast.engines.tensorrt.engine import TensorRTEngine
from truecast.engines.tensorrt.options import ignored_sampling, llm_options, sampling_options
from truecast.spec.resource import ModelSpec
from truecast.spec.tuning import Tuning


@pytest.fixture
def llmapi():
    with fresh_stand_in():
        from tensorrt_llm import llmapi

        yield llmapi


@pytest.fixture
def arguments(tmp_path, llmapi):
    model, eagle = tmp_path / "model", tmp_path / "eagle"
    model.mkdir()
    eagle.mkdir()

    def arguments(model_config=None, **tuning):
        (model / "config.json").write_text(json.dumps(model_config or {}))
        config = EngineConfig(model, 2, Tuning.model_validate(tuning), False, eagle)
        return llmapi.TorchLlmArgs(**llm_options(config, read_config(model), llmapi))

    return arguments


def test_typed_settings_and_further_options_are_merged(arguments):
    args = arguments(
        contextLength=4096,
        kvCache={"memoryPercent": 80, "dataType": "FP8", "reusePrefixes": False},
        engineOptions={
            "enable_chunked_prefill": False,
            "kv_cache_config": {"host_cache_size": 5},
            "scheduler_config": {"context_chunking_policy": "EQUAL_PROGRESS"},
        },
    )
    assert (args.guided_decoding_backend, args.tensor_parallel_size, args.max_seq_len) == ("xgrammar", 2, 4096)
    assert not args.enable_chunked_prefill
    assert args.scheduler_config.capacity_scheduler_policy == "GUARANTEED_NO_EVICT"
    assert args.kv_cache_config.model_dump() == {
        "dtype": "fp8",
        "free_gpu_memory_fraction": 0.8,
        "enable_block_reuse": False,
        "host_cache_size": 5,
        "max_tokens": None,
    }


@pytest.mark.parametrize(
    ("model_config", "reused"),
    [
        ({"architectures": ["Qwen3ForCausalLM"], "text_config": None}, True),
        ({"architectures": ["Qwen3NextForCausalLM"]}, False),
        ({"hybrid_override_pattern": "M-M*"}, False),
        ({"llm_config": {"hybrid_override_pattern": "M-M*"}}, False),
    ],
)
def test_prefix_reuse_is_off_only_for_a_mamba_hybrid(arguments, model_config, reused):
    assert arguments(model_config).kv_cache_config.enable_block_reuse is reused


@pytest.mark.parametrize(("model_config", "size"), [({}, 256), ({"hybrid_override_pattern": "M*"}, 64)])
def test_every_size_of_the_default_batch_has_a_cuda_graph(arguments, model_config, size):
    args = arguments(model_config)
    assert (args.max_batch_size, args.cuda_graph_config) == (size, {"enable_padding": True, "max_batch_size": size})


def test_engine_options_replace_an_architectures_defaults(arguments):
    args = arguments({"architectures": ["Gemma3ForConditionalGeneration"]}, engineOptions={"cuda_graph_config": {}})
    assert (args.attn_backend, args.cuda_graph_config) == ("FLASHINFER", {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"guided_decoding_backend": None}, "guided decoding off"),
        ({"trust_remote_code": True}, "runs code"),
        ({"kv_connector_config": {"connector_module": "x"}}, "runs code"),
        ({"tokenizer": "other/model"}, "own tokenizer"),
        ({"scheduler_config": {"capacity_scheduler_policy": "MAX_UTILIZATION"}}, "restarts its grammar"),
        ({"scheduler_config": "MAX_UTILIZATION"}, "must be an object"),
        ({"kv_cache_config": {"dtype": "fp8"}}, "tuning.kvCache"),
        ({"gather_generation_logits": True}, "server's process"),
        ({"_mpi_session": 1}, "private"),
    ],
)
def test_a_reserved_option_is_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        ModelSpec.model_validate({"model": "a/b", "tuning": {"engineOptions": options}})


class TestSpeculation:
    def test_ngram_does_not_share_drafts_between_requests(self, arguments):
        drafting = arguments(speculation={"method": "NGram", "maxDraftTokens": 5}).speculative_config
        assert (drafting.max_draft_len, drafting.is_public_pool) == (5, False)

    def test_mtp_honours_the_temperature(self, arguments):
        drafting = arguments(speculation={"method": "MTP"}).speculative_config
        assert (drafting.num_nextn_predict_layers, drafting.allow_advanced_sampling) == (3, True)

    def test_eagle_gets_the_draft_models_folder(self, arguments, tmp_path):
        drafting = arguments(speculation={"method": "Eagle3", "draftModel": "../eagle"}).speculative_config
        assert (drafting.speculative_model_dir, drafting.allow_advanced_sampling) == (tmp_path / "eagle", True)

    @pytest.mark.parametrize("speculation", [{"method": "Eagle3"}, {"method": "MTP", "draftModel": "a/b"}])
    def test_only_eagle_has_a_draft_model(self, speculation):
        with pytest.raises(ValidationError, match="draftModel"):
            Tuning.model_validate({"speculation": speculation})


class TestSampling:
    @pytest.mark.parametrize(
        ("tuning", "ignored"),
        [
            ({}, False),
            ({"speculation": {"method": "MTP"}}, True),
            ({"engineOptions": {"sampler_type": "TorchSampler"}}, True),
        ],
    )
    def test_settings_that_the_sampler_would_ignore_are_known(self, llmapi, tuning, ignored):
        assert ("frequency_penalty" in ignored_sampling(Tuning.model_validate(tuning), llmapi)) is ignored

    def test_speculation_would_drop_a_bias_and_a_least_length(self, llmapi):
        assert {"logit_bias", "min_tokens"} <= ignored_sampling(Tuning(speculation={"method": "MTP"}), llmapi)

    def test_penalties_leave_the_prompt_out(self):
        options = sampling_options(Sampling(max_tokens=1, presence_penalty=0.5), prompt_length=7, end_tokens=[0])
        assert (options["presence_penalty"], options["prompt_ignore_length"]) == (0.5, 7)


def test_without_the_package_the_error_says_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tensorrt_llm", None)
    with pytest.raises(EngineError, match=r"set spec\.engine to Transformers"):
        TensorRTEngine(EngineConfig(tmp_path, 1, Tuning()))


def test_the_gpus_share_the_memory_for_offloading(arguments):
    assert arguments(kvCache={"offloadSize": "64Gi"}).kv_cache_config.host_cache_size == 32 << 30
    with pytest.raises(EngineError, match="offloadSize has no effect"):
        arguments({"hybrid_override_pattern": "M*"}, kvCache={"offloadSize": "64Gi"})
    tuning = {"kvCache": {"offloadSize": "1Gi"}, "engineOptions": {"kv_cache_config": {"host_cache_size": 5}}}
    with pytest.raises(ValidationError, match="host_cache_size cannot be set beside"):
        ModelSpec.model_validate({"model": "a/b", "tuning": tuning})

"""From the spec to vLLM's arguments. installed/ has vLLM itself judge them."""

import os
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import ValidationError

from truecast.engines.interface import EngineConfig, Nodes
from truecast.engines.vllm.options import engine_arguments, ignored_sampling, set_default_variables
from truecast.spec.resource import ModelSpec
from truecast.spec.tuning import Tuning


def config(gpus=1, draft_model=None, **tuning):
    return EngineConfig(Path("/model"), gpus, Tuning.model_validate(tuning), draft_model=draft_model)


def test_the_tuning_is_passed_on():
    cache = {"memoryPercent": 80, "dataType": "FP8", "reusePrefixes": False}
    arguments = engine_arguments(
        config(4, contextLength=4096, maxBatchSize=8, kvCache=cache, engineOptions={"dtype": "half"})
    )
    wanted = {"max_model_len": 4096, "max_num_seqs": 8, "tensor_parallel_size": 4, "dtype": "half"}
    wanted |= {"gpu_memory_utilization": 0.8, "kv_cache_dtype": "fp8", "enable_prefix_caching": False}
    assert arguments.items() >= wanted.items()
    assert arguments["trust_remote_code"] is False and "enforce_eager" not in arguments


def test_two_pods_do_not_draw_the_same_samples():
    assert len({engine_arguments(config())["seed"] for _ in range(3)}) > 1


def test_the_defaults_for_a_cpu_can_be_changed():
    assert engine_arguments(config(0))["dtype"] == "float32"
    assert engine_arguments(config(0, engineOptions={"dtype": "bfloat16"}))["dtype"] == "bfloat16"


@pytest.mark.parametrize(
    ("gpus", "options", "compiles"), [(0, {}, False), (0, {"enforce_eager": False}, True), (1, {}, True)]
)
def test_an_eager_engine_on_a_cpu_compiles_nothing(monkeypatch, gpus, options, compiles):
    """The test cluster's image has no C++ compiler, so it shows that this is enough."""
    monkeypatch.setattr(os, "environ", {})
    set_default_variables(config(gpus, engineOptions=options))
    assert ("TORCHDYNAMO_DISABLE" not in os.environ) == compiles


def test_eagle_gets_the_draft_models_folder():
    speculation = {"method": "Eagle3", "draftModel": "org/draft", "maxDraftTokens": 5}
    drafting = engine_arguments(config(speculation=speculation, draft_model=Path("/draft")))["speculative_config"]
    assert drafting == {"method": "eagle3", "model": "/draft", "num_speculative_tokens": 5}


@pytest.mark.parametrize(
    ("gpus", "tuning", "ignored"),
    [
        (1, {}, set()),
        (0, {}, set()),
        (1, {"speculation": {"method": "NGram"}}, {"min_p", "min_tokens", "logit_bias"}),
        (0, {"engineOptions": {"enable_chunked_prefill": True}}, {"seed"}),
    ],
)
def test_settings_that_the_engine_cannot_honour_are_known(gpus, tuning, ignored):
    assert ignored_sampling(config(gpus, **tuning), "0.32.0+cpu") == ignored


def test_later_releases_verify_drafts_under_every_setting():
    assert not ignored_sampling(config(speculation={"method": "NGram"}), "0.35.0rc1")


def test_without_tuning_the_batch_and_the_memory_are_left_to_vllm():
    arguments = engine_arguments(config())
    assert arguments["max_num_seqs"] is None and "gpu_memory_utilization" not in arguments


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"structured_outputs_config": {"backend": "outlines"}}, "undermine"),
        ({"reasoning_parser": "qwen3"}, "serving.reasoning"),
        ({"enable_auto_tool_choice": True}, "tools need no option"),
        ({"--max-model-len": 100}, "tuning.contextLength"),
        ({"max-num-batched-tokens": 100}, "write it as max_num_batched_tokens"),
        ({"worker_cls": "a.B"}, "runs code"),
        ({"compilation_config": {"inductor_passes": {"a": "b.c"}}}, "runs code"),
        ({"compilation_config": '{"backend": "a.b"}'}, "must be an object"),
        ({"compilation_config": {"inductor_compile_config": {"cpp.cxx": "a"}}}, "runs code"),
        ({"stream_interval": 2}, "Truecast replaces"),
        ({"max_model_len": 100}, "tuning.contextLength"),
        ({"data_parallel_size": 2}, "spec.gpus"),
        ({"_api_process_count": 2}, "private"),
    ],
)
def test_an_option_that_is_not_the_users_to_set_is_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        ModelSpec.model_validate({"model": "a/b", "engine": "VLLM", "tuning": {"engineOptions": options}})


def test_each_engine_refuses_its_own_options():
    spec = {"model": "a/b", "tuning": {"engineOptions": {"max_num_seqs": 1}}}
    assert ModelSpec.model_validate(spec | {"engine": "TensorRTLLM"}).tuning.engine_options
    with pytest.raises(ValidationError, match="maxBatchSize"):
        ModelSpec.model_validate(spec | {"engine": "VLLM"})


def test_each_pod_of_a_replica_has_the_memory_for_offloading():
    one_pod = config(4, kvCache={"offloadSize": "1536Mi"})
    assert engine_arguments(one_pod)["kv_offloading_size"] == 1.5
    assert engine_arguments(replace(one_pod, nodes=Nodes(2)))["kv_offloading_size"] == 3
    assert "kv_offloading_size" not in engine_arguments(config())

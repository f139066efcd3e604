"""How a spec becomes SGLang's arguments. It needs no SGLang."""

from pathlib import Path

import pytest

from truecast.engines.interface import EngineConfig, EngineError, Sampling
from truecast.engines.sglang import options
from truecast.engines.sglang.checks import check_release
from truecast.profiles.table import PROFILES, EngineName
from truecast.spec.tuning import Lora, Tuning


def config(gpus=1, **tuning):
    return EngineConfig(Path("/model"), gpus, Tuning.model_validate(tuning), draft_model=Path("/draft"), lora=Lora())


def test_each_field_of_tuning_reaches_its_argument():
    cache = {"memoryPercent": 80, "dataType": "FP8", "reusePrefixes": False}
    eagle = {"method": "Eagle3", "draftModel": "../draft", "maxDraftTokens": 4}
    given = config(
        2, contextLength=512, maxBatchSize=8, kvCache=cache, speculation=eagle, engineOptions={"page_size": 4}
    )
    expected = {
        "tp_size": 2,
        "context_length": 512,
        "max_running_requests": 8,
        "mem_fraction_static": 0.8,
        "kv_cache_dtype": "fp8_e4m3",
        "disable_radix_cache": True,
        "speculative_algorithm": "EAGLE3",
        "speculative_draft_model_path": "/draft",
        "speculative_num_steps": 4,
        "speculative_num_draft_tokens": 5,
        "max_lora_rank": 64,
        "max_device_loras": 5,
        "page_size": 4,
    }
    assert expected.items() <= options.server_arguments(given).items()
    assert options.ignored_sampling(given) == {"allowed_token_ids", "seed", "min_p"}


def test_an_option_either_has_its_effect_or_is_refused():
    eagle = {"method": "Eagle3", "draftModel": "../draft"}
    for name in options.server_arguments(config(0, speculation=eagle, kvCache={"memoryPercent": 50})):
        try:
            PROFILES[EngineName.SGLANG].options.check({name: "mine"})
        except ValueError:
            continue
        given = config(0, speculation=eagle, kvCache={"memoryPercent": 50}, engineOptions={name: "mine"})
        assert options.server_arguments(given)[name] == "mine", name


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("grammar_backend", "undermine"),
        ("speculative_accept_threshold_single", "undermine"),
        ("enable_custom_logit_processor", "runs code"),
        ("forward_hooks", "runs code"),
        ("--tp-size", "spec.gpus"),
        ("disaggregation_mode", "one pod"),
        ("--chunked-prefill-size", "write it as chunked_prefill_size"),
    ],
)
def test_a_reserved_option_is_refused_with_its_reason(name, reason):
    with pytest.raises(ValueError, match=reason):
        PROFILES[EngineName.SGLANG].options.check({name: 1})


def test_a_variable_can_change_a_default_but_not_what_log_probabilities_mean():
    found = options.variables(0, {"GLOO_SOCKET_IFNAME": "eth0", "SGLANG_RETURN_ORIGINAL_LOGPROB": "0"})
    assert (found["GLOO_SOCKET_IFNAME"], found["SGLANG_RETURN_ORIGINAL_LOGPROB"]) == ("eth0", "1")
    assert "SGLANG_USE_CPU_ENGINE" in found.keys() - options.variables(1, {}).keys()


def test_a_top_p_of_zero_keeps_only_the_likeliest_token():
    arguments = options.sampling_arguments(Sampling(4, temperature=2, top_p=0), [2])
    assert (arguments["temperature"], arguments["top_p"]) == (0, 1)


def test_the_doctor_warns_of_another_release():
    assert [check_release(each).verdict for each in ("1.0.1", "1.1.0")] == ["ok", "warn"]


def test_the_gpus_share_the_memory_for_offloading_in_whole_gigabytes():
    arguments = options.server_arguments(config(2, kvCache={"offloadSize": "64Gi"}))
    assert (arguments["enable_hierarchical_cache"], arguments["hicache_size"]) == (True, 34)
    with pytest.raises(EngineError, match="1Gi or more for each GPU"):
        options.server_arguments(config(2, kvCache={"offloadSize": "1Gi"}))

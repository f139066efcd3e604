import json
import subprocess
import sys

import pytest

from tests.support.command import truecast
from tests.support.model import MODEL_ID, model_folder
from tests.support.saved_forms import SAVED_FORMS
from tests.support.server import manifest

GIB = 1 << 30
CONFIG = {
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "hidden_size": 4096,
    "max_position_embeddings": 32768,
    "torch_dtype": "bfloat16",
}
LEVEL = {"load": 10, "in_flight": 10, "seconds": 100, "requests": 500, "valid": 500, "failed": 0, "truncated": 0}
LEVEL |= {"prompt_tokens": 100_000, "tokens": 25_000, "misses": [], "client_cpu": 0.1}
LEVEL |= dict.fromkeys(["first_token", "per_token", "latency", "first_error"])
SETTINGS = {"sweep": "concurrency", "loads": [10], "seconds": 100, "max_tokens": 300, "temperature": 0, "replicas": 1}
SETTINGS |= {"unique_schemas": False, "objective": {"percentile": 95, "first_token": 2, "per_token": 0.1}}
BENCH = {
    "kind": "bench",
    "origin": {"url": "http://orders/v1", "model": "orders", "time": "2026-01-01T00:00:00Z"},
    "settings": SETTINGS,
    "counts_tokens": True,
    "levels": [LEVEL],
    "highest_load": 10,
    "target_concurrency": 8,
    "unconstrained": LEVEL | {"valid": 250},
}
TRAFFIC = ("--rate", 10, "--gpu-price", 1.8)


@pytest.fixture
def size(tmp_path):
    """Runs `truecast size` on a model with 16 GiB of weights. `bench` is a result, as a dict or as bytes."""

    def size(*options, spec=None, config=None, bench=None):
        (tmp_path / "config.json").write_text(json.dumps(CONFIG | (config or {})))
        (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"metadata": {"total_size": 16 * GIB}}))
        (tmp_path / "model.yaml").write_text(json.dumps(manifest({"model": str(tmp_path), **(spec or {})})))
        if bench is not None:
            (tmp_path / "bench").write_bytes(bench if isinstance(bench, bytes) else json.dumps(bench).encode())
            options = (*options, "--bench", tmp_path / "bench")
        written = tmp_path / "out.json"
        result = truecast("size", tmp_path / "model.yaml", "--json", written, "--html", tmp_path / "out.html", *options)
        return result, json.loads(written.read_text()) if written.exists() else None

    return size


def test_without_a_benchmark_only_memory_is_estimated(size):
    result, written = size("--gpu", "29GiB")
    memory = written["memory"]
    assert (memory["cache_bytes"], memory["token_bytes"], memory["cache_tokens"]) == (9 * GIB, 128 << 10, 73_728)
    assert (result.exit_code, memory["fits"], written["constrained"]) == (0, True, None)
    assert "(29 - 16 - 3) * 90%" in result.stdout and "2 * 32 * 8 * 128 * 2" in result.stdout


def test_on_vllm_the_share_of_memory_covers_the_weights_too(size):
    result, written = size("--gpu", "25GiB", spec={"engine": "VLLM"})
    assert written["memory"]["cache_bytes"] == 4 * GIB
    assert "25 * 92% - 16 - 3" in result.stdout


@pytest.mark.parametrize(
    ("spec", "config", "kibibytes"),
    [
        ({"gpus": 4}, {}, 32),
        ({"gpus": 16}, {}, 16),
        ({"tuning": {"kvCache": {"dataType": "FP8"}}}, {}, 64),
        ({}, {"num_key_value_heads": None}, 512),
        ({}, {"text_config": {"head_dim": 256}}, 256),
        ({}, {"layer_types": ["linear_attention"] * 24 + ["full_attention"] * 8}, 32),
        ({"gpus": 8}, {"kv_lora_rank": 512, "qk_rope_head_dim": 64}, 36),
    ],
)
def test_kv_cache_bytes_per_token(size, spec, config, kibibytes):
    assert size("--gpu", "h100", spec=spec, config=config)[1]["memory"]["token_bytes"] == kibibytes << 10


@pytest.mark.parametrize(
    ("gpu", "spec", "message"),
    [
        ("16GiB", {}, "The weights leave no room"),
        ("H100", {"engine": "VLLM", "nodes": 33}, "32 layers cannot be split over 33 nodes"),
        ("16GiB", {"gpuResource": "nvidia.com/gpu.shared"}, "a larger part"),
        ("L4", {}, "One full context needs 32,768 tokens"),
        ("19.5GiB", {"tuning": {"contextLength": 1024}}, "The measured load needs 5,000 tokens"),
        ("H100", {"gpus": 3}, "32 attention heads cannot be split evenly over 3 GPUs"),
    ],
)
def test_what_does_not_fit_fails(size, gpu, spec, message):
    result, _ = size("--gpu", gpu, *TRAFFIC, spec=spec, bench=BENCH)
    assert result.exit_code == 1
    assert message in result.stdout


def test_a_slice_is_sized_by_its_name(size):
    _, written = size(spec={"gpuResource": "nvidia.com/mig-3g.40gb"})
    assert written["memory"]["gpu_bytes"] == 38_880 << 20


@pytest.mark.parametrize(("engine", "advice"), [("VLLM", "the whole GPU"), ("TensorRTLLM", "that they leave free")])
def test_the_advice_for_a_shared_gpu_counts_the_models_share_once(size, engine, advice):
    _, written = size("--gpu", "H100", spec={"engine": engine, "gpuResource": "nvidia.com/gpu.shared"})
    assert advice in written["warnings"][0]


@pytest.mark.model
def test_a_model_on_the_hub_is_sized_by_name(size):
    _, written = size("--gpu", "L4", spec={"model": MODEL_ID})
    assert written["shape"]["weight_bytes"] == (model_folder() / "model.safetensors").stat().st_size
    assert written["memory"]["token_bytes"] == 2 * 30 * 3 * 64 * 2


def test_a_model_on_a_claim_needs_a_folder(size, tmp_path):
    spec = {"model": "pvc://models/big"}
    assert "with --checkpoint" in size("--gpu", "H100", spec=spec)[0].stderr
    assert size("--gpu", "H100", "--checkpoint", tmp_path, spec=spec)[0].exit_code == 0


def test_replicas_and_cost_against_a_retry_loop(size):
    result, written = size(*TRAFFIC, spec={"gpus": 2}, bench=BENCH)
    constrained, retries = written["constrained"], written["retry_loop"]
    assert (constrained["replicas"], retries["replicas"]) == (3, 5)
    assert constrained["cost"] == pytest.approx({"per_hour": 10.8, "per_million_tokens": 6, "per_thousand_valid": 0.3})
    assert constrained["cost_at_capacity"]["per_thousand_valid"] == pytest.approx(0.2)
    assert retries["cost"] == pytest.approx({"per_hour": 18, "per_million_tokens": 5, "per_thousand_valid": 0.5})
    assert "A retry loop takes 2 times the GPU time" in result.stdout
    assert written["warnings"] == ["The manifest's replicas is 1, and the traffic needs 3."]


def test_a_benchmark_of_several_pods_is_divided_among_them(size):
    _, written = size(*TRAFFIC, bench=BENCH | {"settings": SETTINGS | {"replicas": 2}})
    assert written["constrained"]["replicas"] == 5


def test_a_slice_without_a_size_is_not_taken_for_a_whole_gpu(size):
    result, written = size("--gpu", "H100", spec={"gpuResource": "nvidia.com/mig-"})
    assert (result.exit_code, written) == (1, None) and "names no MIG slice" in result.stderr


def test_a_benchmark_reads_the_same_however_it_was_saved(size):
    text = json.dumps(BENCH, indent="\t")
    assert all(size(*TRAFFIC, bench=save(text))[1]["constrained"]["replicas"] == 3 for save in SAVED_FORMS.values())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"highest_load": None}, "No load in the benchmark met its objective"),
        ({"highest_load": 11}, "highest_load is not the load of any level"),
        ({"kind": "eval"}, "is not what `truecast bench --json` writes"),
        ({"levels": [LEVEL | {"valid": 0}]}, "No answer at the benchmark's highest load was valid"),
        ({"levels": [LEVEL | {"seconds": 0}]}, "levels[0].seconds: Input should be greater than 0"),
        ({"levels": [LEVEL | {"vaild": 1}]}, "levels[0].vaild: unknown field (did you mean valid?)"),
    ],
)
def test_a_benchmark_with_nothing_to_size_from_fails(size, change, message):
    result, _ = size(*TRAFFIC, bench=BENCH | change)
    assert result.exit_code == 1
    assert message in result.output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "give --gpu"),
        (("--gpu", "80"), "such as 46068MiB"),
        (("--gpu", "L4", "--rate", 5), "need --bench"),
        (("--gpu", "MIG-"), "name a slice in the manifest"),
    ],
)
def test_bad_options_are_named(size, options, message):
    assert message in size(*options)[0].stderr


def test_the_commands_need_only_the_base_install():
    modules = "cli.main client.printing measure.load.run measure.quality.run measure.sizing.checkpoint"
    script = "; ".join(f"import truecast.{module}" for module in modules.split()) + "; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "transformers", "xgrammar", "starlette", "orjson", "redis", "jinja2"} & set(loaded)

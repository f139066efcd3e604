"""Adapters on the stand-in, which checks the arguments and has no weights to adapt."""

import pytest

from tests.engines.tensorrt.stand_in import fresh_stand_in
from tests.support.adapter import write_adapter
from truecast.engines.interface import EngineConfig, EngineError, LoraAdapter
from truecast.engines.tensorrt import lora
from truecast.engines.tensorrt.engine import TensorRTEngine
from truecast.spec.tuning import Lora, Tuning

WHOLE = {"modules": ("self_attn.q_proj", "mlp.down_proj")}


async def test_an_adapter_runs_without_cuda_graphs_and_a_bad_one_does_not_end_the_engine(tiny_model, tmp_path):
    with fresh_stand_in():
        engine = TensorRTEngine(EngineConfig(tiny_model, 1, Tuning(), lora=Lora(maxRank=16)))
        try:
            await engine.start()
            assert (engine._llm.args.lora_config.max_lora_rank, engine._llm.args.cuda_graph_config) == (16, None)
            with pytest.raises(EngineError, match="would leave out"):
                await engine.load_adapter(LoraAdapter(1, write_adapter(tmp_path / "bad", ["mlp.experts.0.up_proj"])))
            await engine.load_adapter(LoraAdapter(2, write_adapter(tmp_path / "good", **WHOLE)))
            assert engine.stats().fault is None
        finally:
            await engine.close()


@pytest.mark.parametrize(
    ("family", "adapter", "tuning", "cause"),
    [
        ("Mistral", WHOLE, {}, r"leave out its tensor \S+down_proj"),
        ("Qwen2", {}, {}, "this model has Qwen2ForCausalLM"),
        ("Qwen3", {}, {}, "this model has Qwen3ForCausalLM"),
        ("Llama", {"modules": ["self_attn.qkv_proj"]}, {}, "qkv_proj"),
        ("Llama", {"alpha_pattern": {"q_proj": 2}}, {}, "alpha_pattern"),
        ("Llama", {"alora_invocation_tokens": [1]}, {}, "alora_invocation_tokens"),
        ("Llama", {"init_lora_weights": "pissa_niter_4"}, {}, "init_lora_weights"),
        ("Llama", {}, {"speculation": {"method": "NGram"}}, "tuning.speculation"),
        ("Llama", {}, {"engineOptions": {"cuda_graph_config": {}}}, "CUDA graphs"),
    ],
)
def test_an_adapter_that_would_not_be_applied_in_full_is_refused(tmp_path, family, adapter, tuning, cause):
    config = EngineConfig(tmp_path, 1, Tuning.model_validate(tuning), lora=Lora())
    with pytest.raises(EngineError, match=f"{cause}.*VLLM"):
        lora.require_support(write_adapter(tmp_path, **adapter), config, {"architectures": [f"{family}ForCausalLM"]})


def test_mistral_takes_an_adapter_of_its_attention_and_a_model_that_takes_none_keeps_its_graphs(tmp_path):
    config, mistral = EngineConfig(tmp_path, 1, Tuning(), lora=Lora()), {"architectures": ["MistralForCausalLM"]}
    lora.require_support(write_adapter(tmp_path, init_lora_weights=True, use_qalora=False), config, mistral)
    assert "attn_q" in lora.llm_options(config, mistral)["lora_config"]["lora_target_modules"]
    assert lora.llm_options(config, {"architectures": ["Qwen3ForCausalLM"]}) == {}

"""Describes our method to the V2 model runner. Every process imports this, so it must not import the runner."""

from vllm.v1.worker.gpu.spec_decode.speculator_config import SpeculatorConfig


class Config(SpeculatorConfig):  # type: ignore[misc]
    speculator_class = "truecast.engines.vllm.drafts.v2_runner.NoSpeculator"

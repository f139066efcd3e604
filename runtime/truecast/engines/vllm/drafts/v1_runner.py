"""For the V1 model runner, which releases before 0.35 have. It takes the drafts from the scheduler's output."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from vllm.platforms import current_platform
from vllm.v1.sample import rejection_sampler
from vllm.v1.sample.logits_processor import build_logitsprocs
from vllm.v1.worker import gpu_model_runner

_sample = gpu_model_runner.GPUModelRunner._sample


class NoProposer:
    """The runner verifies drafts only if it has a proposer."""

    def __init__(self, _: Any) -> None:
        gpu_model_runner.build_logitsprocs = _with_all_processors
        gpu_model_runner.GPUModelRunner._sample = _sample_plainly_without_drafts
        if current_platform.is_cpu():
            rejection_sampler.expand_batch_to_tokens = _for_each_drafted_token

    def load_model(self, *_: Any, **__: Any) -> None:
        pass

    def propose(self, sampled: Sequence[Any], *_: Any, **__: Any) -> list[list[int]]:
        return [[] for _ in sampled]


def _sample_plainly_without_drafts(runner: Any, logits: Any, drafts: Any) -> Any:
    """vLLM would verify no drafts at all, which is slower, and on a CPU ends the engine if a request has top_k."""
    return _sample(runner, logits, drafts if drafts and any(drafts.num_draft_tokens) else None)


def _for_each_drafted_token(
    settings: torch.Tensor, ends: torch.Tensor, _: int, replace_from: int = 0, replace_to: int = 0
) -> torch.Tensor:
    """vLLM's kernel for a CPU fills a copy, which leaves drafts with a random temperature, top_k and top_p."""
    counts = torch.diff(ends, prepend=ends.new_zeros(1))
    return settings.masked_fill(settings == replace_from, replace_to).repeat_interleave(counts)


def _with_all_processors(config: Any, *args: Any, **kwargs: Any) -> Any:
    """With speculation vLLM drops min_p and logit_bias. They work for a request without drafts, and those get none."""
    config = copy.copy(config)
    config.speculative_config = None
    return build_logitsprocs(config, *args, **kwargs)

"""Turns what vLLM's engine core sends into steps."""

import math
from typing import Any

from truecast.engines.interface import Finish, PromptLogprobs, Step
from truecast.engines.vllm.drafts import options as drafts


def logprobs_of(batch: Any, index: int) -> list[tuple[Any, Any]]:
    """For each new token, the likeliest ones and their log probabilities. From 0.36 on, the batch holds them."""
    output, packed = batch.outputs[index], getattr(batch, "packed_logprobs", None)
    rows = packed.slice_request(index) if packed else getattr(output, "new_logprobs", None)
    return list(zip(rows.logprob_token_ids, rows.logprobs, strict=True))[: len(output.new_token_ids)] if rows else []


def step_of(outputs: list[Any], rows: list[tuple[Any, Any]], finish: Finish | None, alternatives: int | None) -> Step:
    """Outputs that piled up while the server was busy become one step, and so one write."""
    first = outputs[0]
    tokens = first.new_token_ids if len(outputs) == 1 else [token for each in outputs for token in each.new_token_ids]
    if finish is Finish.END:
        tokens = tokens[:-1]
    cached_tokens = first.prefill_stats and first.prefill_stats.num_cached_tokens
    if alternatives is None or not rows:
        return Step(tokens, finish, cached_tokens, drafts=drafts.counts(outputs))
    width = 1 + alternatives  # the sampled token comes first. A row is as wide as any request of its batch asked for
    logprobs = [
        {
            token: logprob
            for token, logprob in zip(ids[:width].tolist(), values[:width].tolist(), strict=True)
            if logprob > -math.inf
        }
        for ids, values in rows
    ]
    return Step(tokens, finish, cached_tokens, logprobs, drafts=drafts.counts(outputs))


def prompt_logprobs_of(output: Any) -> PromptLogprobs | None:
    given = output.new_prompt_logprobs_tensors
    return None if given is None else PromptLogprobs(*(each.numpy() for each in given[:3]))

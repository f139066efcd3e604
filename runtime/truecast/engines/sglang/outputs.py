"""Turns what a scheduler sends into steps."""

from collections.abc import Mapping
from typing import Any

from truecast.engines.interface import Finish, Step
from truecast.engines.mask_report import MaskReport
from truecast.engines.sglang.messages import Failed

# What the plug-in adds to an output, for each request.
MASKS = "truecast_masks"
BROKEN = "truecast_broken"

_FINISHES = {"stop": Finish.END, "length": Finish.LENGTH}
_FORBIDDEN = -1e30
"""SGLang writes the least float in place of minus infinity."""


def result_of(output: Any, additions: Mapping[str, Any], index: int) -> Step | Failed:
    """For one request of a BatchTokenIDOutput, whose customized_info is `additions`."""
    if additions[BROKEN][index]:
        return Failed("its grammar refused a token")
    finish = None
    if reason := output.finished_reasons[index]:
        finish = _FINISHES.get(reason["type"])
        if finish is None or isinstance(reason.get("matched"), str):  # with no stop strings, that reports a NaN
            return Failed(reason.get("matched") or reason["type"])
    tokens = output.output_ids_flat[output.output_ids_offsets[index] : output.output_ids_offsets[index + 1]].tolist()
    is_first = output.completion_tokens[index] == len(tokens)
    stats = output.request_stats[index] if is_first and output.request_stats else None
    return Step(
        tokens[:-1] if finish is Finish.END else tokens,
        finish,
        stats.cached_tokens if stats else None,
        _logprobs(output, index) if output.output_token_logprobs_val else (),
        masks=[MaskReport.from_row(row[:-1], row[-1]) for row in additions[MASKS][index]],
    )


def _logprobs(output: Any, index: int) -> list[dict[int, float]]:
    sampled = zip(output.output_token_logprobs_idx[index], output.output_token_logprobs_val[index], strict=True)
    found = [{token: logprob} for token, logprob in sampled]
    tops = zip(found, output.output_top_logprobs_idx[index], output.output_top_logprobs_val[index], strict=False)
    for each, tokens, logprobs in tops:
        each |= {token: logprob for token, logprob in zip(tokens, logprobs, strict=True) if logprob > _FORBIDDEN}
    return found

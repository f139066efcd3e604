"""Carries the reports from the worker's output, through the engine core, to the server."""

from typing import Any

from truecast.engines.interface import EngineError
from truecast.engines.mask_report import MaskReport

_KEY = "truecast_masks"
"""No request has this id."""


def send(output: Any, reports: dict[str, Any]) -> None:
    """In the worker. Each request has an array, with a row for each new token.

    A ModelRunnerOutput takes no new attribute, so they travel in a table that vLLM reads only by a request's id.
    """
    output.prompt_logprobs_dict = {**output.prompt_logprobs_dict, _KEY: reports}


def receive(output: Any) -> dict[str, Any]:
    """In the engine core."""
    reports: dict[str, Any] = output.prompt_logprobs_dict.get(_KEY, {})
    return reports


def install() -> None:
    """In the engine core. An output has no field for plug-ins, so this takes one that the server has no use for."""
    from vllm.v1.core.sched.scheduler import Scheduler

    original = Scheduler.update_from_output

    def update_from_output(scheduler: Any, scheduled: Any, sampled: Any, *args: Any, **kwargs: Any) -> Any:
        batches = original(scheduler, scheduled, sampled, *args, **kwargs)
        if reports := receive(sampled):
            for batch in batches.values():
                for output in batch.outputs:
                    output.routed_experts = reports.get(output.request_id)
        return batches

    Scheduler.update_from_output = update_from_output


def read(outputs: list[Any]) -> list[MaskReport]:
    """In the server. Raises EngineError."""
    reports: list[MaskReport] = []
    for output in outputs:
        if count := len(output.new_token_ids):  # fewer than were sampled, if one of them ended the answer
            if (rows := getattr(output, "routed_experts", None)) is None or len(rows) < count:
                raise EngineError("the engine sent a token without a report on its mask; its log has the cause")
            reports += [MaskReport.from_row(row[:-1], row[-1]) for row in rows[:count].tolist()]
    return reports

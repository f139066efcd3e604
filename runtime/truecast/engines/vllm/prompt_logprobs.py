"""Bounds the memory for a prompt's log probabilities, in the worker.

vLLM sets none aside for them. Its first model runner computes the logits of all that a step reads of a prompt at once,
which is gigabytes, and running out of memory ends the engine.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

ROWS_AT_ONCE = 256


class Extension:
    model_runner: Any

    def truecast_bound_prompt_logprobs(self) -> str | None:
        """Returns why it cannot. It must not raise, since vLLM would leave the replies of other ranks unread."""
        try:
            runner = self.model_runner
            if hasattr(runner, "prompt_logprobs_worker"):  # the second runner has slices of its own
                vars(sys.modules["vllm.v1.worker.gpu.sample.prompt_logprob"])["CHUNK_SIZE"] = ROWS_AT_ONCE
            else:
                waiting, original = runner.num_prompt_logprobs, runner._get_prompt_logprobs_dict
                runner._get_prompt_logprobs_dict = functools.partial(_in_slices, original, waiting, runner.requests)
        except (AttributeError, KeyError) as error:
            return f"its model runner has changed: {error}"
        return None


def _in_slices(
    original: Callable[[Any, dict[str, int]], dict[str, Any]],
    waiting: dict[str, int],
    requests: dict[str, Any],
    hidden_states: Any,
    scheduled: dict[str, int],
) -> dict[str, Any]:
    """Present each slice to the runner as a step of its own, which it can already join to the others."""
    finished: dict[str, Any] = {}
    for name in waiting.keys() & scheduled.keys():
        request, count = requests[name], scheduled[name]
        before = request.num_computed_tokens
        for done in range(0, count, ROWS_AT_ONCE):
            request.num_computed_tokens = before + done
            finished |= original(hidden_states[done:], {name: min(ROWS_AT_ONCE, count - done)})
        request.num_computed_tokens = before
    return finished

"""Scores the logits on both sides of the mask, in the worker. vLLM has no hook there, so the model runner is wrapped.

The figures are copied to the host on the runner's own stream, before the sampled tokens are. So they have arrived when
the tokens have, and the GPU is never waited for.
"""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy
import torch
from vllm.v1.outputs import AsyncModelRunnerOutput

from truecast.engines import mask_scores
from truecast.engines.vllm.masks import transport

logger = logging.getLogger(__name__)


class Extension:
    """vLLM adds these methods to its worker, where the server can call them."""

    model_runner: Any
    _truecast_wrappers: contextlib.ExitStack

    def truecast_start_reports(self) -> str | None:
        """Returns why it cannot. It must not raise, since vLLM would leave the replies of other ranks unread."""
        self._truecast_wrappers = wrappers = contextlib.ExitStack()
        try:
            runner = self.model_runner
            if getattr(runner, "batch_sharder", None):
                return "the ranks share the sampling (enable_batch_sharded_sampling)"
            (_V2Reporter if hasattr(runner, "sample") else _V1Reporter)(runner, wrappers)
        except AttributeError as error:
            wrappers.close()
            return f"its model runner has changed: {error}"
        return None

    def truecast_stop_reports(self) -> None:
        self._truecast_wrappers.close()


class _Sampled(NamedTuple):
    """One step's figures, on the host."""

    requests: Sequence[str]
    first_rows: torch.Tensor
    """A request has one row of logits, and one more for each drafted token. Its nth new token is from its nth row."""

    scores: torch.Tensor
    logits: torch.Tensor
    """Those of each request's sampled tokens."""

    def attach(self, constrained: set[str], output: Any) -> Any:
        with _failing_alone():
            scores, logits, reports = self.scores.numpy(), self.logits.numpy(), {}
            for at, (request, first) in enumerate(zip(self.requests, self.first_rows.tolist(), strict=True)):
                if request in constrained and (count := len(output.sampled_token_ids[at])):
                    reports[request] = numpy.column_stack([scores[first : first + count], logits[at, :count]])
            transport.send(output, reports)
        return output


class _Reporter:
    def __init__(self, runner: Any, wrappers: contextlib.ExitStack) -> None:
        self._runner = runner
        self._wrappers = wrappers
        self._before: torch.Tensor | None = None
        self._masked: tuple[torch.Tensor, torch.Tensor] | None = None
        self._sampled: _Sampled | None = None
        self._wrap(runner, "sample_tokens", self._sample_tokens)

    def _wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        setattr(owner, name, functools.partial(wrapper, original))
        self._wrappers.callback(setattr, owner, name, original)

    def _sample_tokens(self, original: Callable[..., Any], grammar_output: Any) -> Any:
        output = original(grammar_output)
        sampled, self._before, self._masked, self._sampled = self._sampled, None, None, None
        if sampled is None:
            return output
        attach = functools.partial(sampled.attach, set(grammar_output.structured_output_request_ids))
        if not hasattr(output, "get_output"):
            return attach(output)
        return _Later(output, attach)

    def _before_mask(self, logits: torch.Tensor) -> None:
        with _failing_alone():
            self._before = mask_scores.before_mask(logits)

    def _after_mask(self, logits: torch.Tensor) -> None:
        if self._before is not None:
            with _failing_alone():
                # A sampler works on a copy in 32 bits, but may change logits that already have them.
                kept = logits.clone() if logits.dtype is torch.float32 else logits
                self._masked = mask_scores.after_mask(self._before, logits), kept

    def _after_sampling(self, requests: Sequence[str], first_rows: torch.Tensor, tokens: torch.Tensor) -> None:
        assert self._masked
        scores, logits = self._masked
        # Beyond a request's last new token, `tokens` holds anything. What is read for those places is not used.
        rows = (first_rows[:, None] + torch.arange(tokens.shape[1], device=tokens.device)).clamp(max=len(logits) - 1)
        picked = logits[rows, tokens.clamp(0, logits.shape[1] - 1)].float()
        on_host = (each.to("cpu", non_blocking=True, copy=True) for each in (first_rows, scores, picked))
        self._sampled = _Sampled(list(requests), *on_host)


class _V1Reporter(_Reporter):
    """For the first model runner, which a CPU has before vLLM 0.35."""

    def __init__(self, runner: Any, wrappers: contextlib.ExitStack) -> None:
        super().__init__(runner, wrappers)
        self._drafts: dict[str, list[int]] = {}
        self._wrap(runner, "_sample", self._sample)

    def _sample_tokens(self, original: Callable[..., Any], grammar_output: Any) -> Any:
        with _failing_alone():
            if grammar_output is not None and (state := self._runner.execute_model_state):
                self._drafts = state.scheduler_output.scheduled_spec_decode_tokens
                self._before_mask(state.logits)
        return super()._sample_tokens(original, grammar_output)

    def _sample(self, original: Callable[..., Any], logits: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        self._after_mask(logits)
        output = original(logits, *args, **kwargs)
        if self._masked:
            with _failing_alone():
                requests = self._runner.input_batch.req_ids
                firsts = accumulate((1 + len(self._drafts.get(each, ())) for each in requests[:-1]), initial=0)
                first_rows = torch.tensor(list(firsts)).to(logits.device, non_blocking=True)
                self._after_sampling(requests, first_rows, output.sampled_token_ids)
        return output


class _V2Reporter(_Reporter):
    def __init__(self, runner: Any, wrappers: contextlib.ExitStack) -> None:
        super().__init__(runner, wrappers)
        if runner.structured_outputs_worker is not None:  # only the last stage of a pipeline samples
            self._wrap(runner.structured_outputs_worker, "apply_grammar_bitmask", self._mask)
            self._wrap(runner, "sample", self._sample)

    def _mask(self, original: Callable[..., None], logits: torch.Tensor, *args: Any, **kwargs: Any) -> None:
        self._before_mask(logits)
        original(logits, *args, **kwargs)
        self._after_mask(logits)

    def _sample(self, original: Callable[..., Any], hidden_states: Any, batch: Any, *args: Any, **kwargs: Any) -> Any:
        results = original(hidden_states, batch, *args, **kwargs)
        if self._masked:
            with _failing_alone():
                first_rows = batch.cu_num_logits[: len(batch.req_ids)]
                self._after_sampling(batch.req_ids, first_rows, results[0].sampled_token_ids)
        return results


class _Later(AsyncModelRunnerOutput):  # type: ignore[misc]
    """An output whose tokens are still on their way from the GPU."""

    def __init__(self, output: Any, attach: Callable[[Any], Any]) -> None:
        self._output = output
        self._attach = attach

    def get_output(self) -> Any:
        return self._attach(self._output.get_output())

    def get_kv_connector_output(self) -> Any:
        return self._output.get_kv_connector_output()


@contextlib.contextmanager
def _failing_alone() -> Iterator[None]:
    """An exception would end the engine. Without its reports, the server fails only the requests that needed them."""
    try:
        yield
    except Exception:
        logger.exception("a step's masks could not be reported")

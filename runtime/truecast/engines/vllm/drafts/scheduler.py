"""vLLM's scheduler, with drafts from the grammar. It runs in the engine core."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from vllm.platforms import current_platform
from vllm.v1.core.sched.scheduler import Scheduler

from truecast.drafting.answers import Drafting, Drafts, Hints
from truecast.drafting.budget import CPU_STEP_COST, GPU_STEP_COST, MAX_DRAFT_TOKENS, least_odds
from truecast.engines.hook.folder import HookFolder
from truecast.engines.vllm import plugin
from truecast.engines.vllm.drafts.options import COUNTS, METHOD


@dataclass(slots=True)
class _Answer:
    drafts: Drafts
    grammar: Any


class DraftingScheduler(Scheduler):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        folder = HookFolder(Path(os.environ[plugin.FOLDER_VARIABLE]))
        self._drafting = Drafting(folder.read_vocabulary(os.environ[plugin.SCOPE_VARIABLE]))
        self._answers: WeakKeyDictionary[Any, _Answer] = WeakKeyDictionary()
        self._step_cost = CPU_STEP_COST if current_platform.is_cpu() else GPU_STEP_COST
        self._packs_masks = not getattr(self.parallel_config, "enable_batch_sharded_sampling", False)
        # With a fixed length of drafts, vLLM would pad the first step of a cached prompt with empty ones.
        self.dynamic_sd_lookup = [MAX_DRAFT_TOKENS] * (self.scheduler_config.max_num_seqs + 1)

    def schedule(self, *args: Any, **kwargs: Any) -> Any:
        odds = least_odds(len(self.running), self._step_cost)
        # vLLM fills a step in order, so longer drafts could leave the last requests out of it.
        share = self.max_num_scheduled_tokens // max(len(self.running), 1)
        for request in self.running:
            answer = self._answers.get(request)
            if answer and request.num_tokens == request.num_computed_tokens + 1:  # not while it is recomputed
                left = min(request.max_tokens - request.num_output_tokens, self.max_model_len - request.num_tokens)
                room = min(left, share) - 1
                tokens = answer.drafts.draft(odds, room) if room > 0 else []
                request.spec_token_ids = [] if answer.grammar and answer.grammar.is_abandoned else tokens
        return super().schedule(*args, **kwargs)

    def get_grammar_bitmask(self, scheduler_output: Any) -> Any:
        output = super().get_grammar_bitmask(scheduler_output)
        if output and self._packs_masks:
            drafts = scheduler_output.scheduled_spec_decode_tokens
            counts = [1 + len(drafts.get(name, ())) for name in output.structured_output_request_ids]
            output.grammar_bitmask = _packed(output.grammar_bitmask, counts)
        return output

    def update_from_output(self, scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
        requests = {name: self.requests.get(name) for name in scheduler_output.num_scheduled_tokens}
        batches = super().update_from_output(scheduler_output, *args, **kwargs)
        for batch in batches.values():
            for output in batch.outputs:
                if not (output.new_token_ids and (request := requests.get(output.request_id))):
                    continue
                if drafted := scheduler_output.scheduled_spec_decode_tokens.get(output.request_id):
                    output.trace_headers = {COUNTS: str(len(drafted))}
                if answer := self._answers.get(request):
                    answer.drafts.extend(output.new_token_ids)
                elif not request.is_finished():
                    answer = self._answers[request] = self._start(request)
                    answer.drafts.extend(output.new_token_ids)
        return batches

    def update_draft_token_ids(self, _: Any) -> None:
        """The model runner's own drafts are empty."""

    def _start(self, request: Any) -> _Answer:
        *hints, resumed = request.sampling_params.extra_args[METHOD]
        grammar = request.structured_output_request and request.structured_output_request.grammar
        tokens = request.prompt_token_ids
        drafts = self._drafting.start(
            tokens[: len(tokens) - resumed],
            request.cache_salt,
            grammar and grammar.matcher,
            Hints(*hints),
            tokens[len(tokens) - resumed :],
        )
        return _Answer(drafts, grammar)


def _packed(masks: Any, counts: list[int]) -> Any:
    """Only the rows in use. From 0.35 on, vLLM sends the worker the longest draft's rows for each request: 70 MB a step
    at a batch of 256.
    """
    if len(masks) == sum(counts):
        return masks
    end = 0
    for start, count in zip(range(0, len(masks), len(masks) // len(counts)), counts, strict=True):
        masks[end : end + count] = masks[start : start + count]
        end += count
    return masks[:end]

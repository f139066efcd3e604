"""One answer in the batch: its tokens so far, and how logits become its next step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import torch

from truecast.drafting.answers import Drafts
from truecast.engines.batching.prompt_scorer import PromptScorer
from truecast.engines.batching.sampler import Sampler
from truecast.engines.interface import DraftCounts, Finish, Step


@dataclass(eq=False)
class Generation:
    tokens: list[int]
    """The prompt, followed by the tokens sampled so far."""

    sampler: Sampler
    tokens_left: int
    salt: str | None = None
    priority: int = 0
    aborted: bool = False

    starts_cold: bool = False
    """Whether earlier requests must leave no trace in its logits, so that its seed repeats it."""

    cached_tokens: int | None = None
    """How many prompt tokens came from the prefix cache when it first ran."""

    scorer: PromptScorer | None = None
    """It is set while a prompt is read whose log probabilities are wanted."""

    start_drafts: Callable[[], Drafts] | None = None
    """The batch's thread calls it after the first token, since the drafters of all answers share their memory."""

    drafts: Drafts | None = None
    _has_stepped: bool = False

    def step(self, read: Sequence[int], logits: torch.Tensor) -> Step:
        """`read` is all that the model has read, with any draft, and `logits` follow its last tokens.

        While the prompt is read, the step is empty, which shows progress. Raises EngineError.
        """
        cached_tokens, self._has_stepped = None if self._has_stepped else self.cached_tokens, True
        if self.scorer:
            self.scorer.add(len(read) - len(logits), logits)
        if len(read) < len(self.tokens):
            return Step((), None, cached_tokens)
        scores, self.scorer = self.scorer.result if self.scorer else None, None
        draft = read[len(self.tokens) :]
        step = self._sample(draft, logits[-1 - len(draft) :])
        return step._replace(cached_tokens=cached_tokens, masks=self.sampler.take_reports(), prompt_logprobs=scores)

    def _sample(self, draft: Sequence[int], logits: torch.Tensor) -> Step:
        """Samples each position as it would be without a draft, for as long as the draft turns out to be right."""
        start = len(self.tokens)
        sampled: list[int] = []
        logprobs: list[dict[int, float]] = []
        finish = None
        for row, drafted in zip_longest(logits, draft):
            token, likeliest = self.sampler.next_token(row)
            sampled.append(token)
            if likeliest is not None:
                logprobs.append(likeliest)
            if token in self.sampler.stop_tokens:
                finish = Finish.END
                break
            self.tokens.append(token)
            if token != drafted:
                break
        self.tokens_left -= len(sampled)
        if not finish and not self.tokens_left:
            finish = Finish.LENGTH
        if self.start_drafts:
            self.drafts, self.start_drafts = self.start_drafts(), None
        if self.drafts:
            self.drafts.extend(sampled)
        counts = DraftCounts(len(sampled) - 1, len(draft) - len(sampled) + 1)
        return Step(self.tokens[start:], finish, logprobs=logprobs, drafts=counts)

"""Samples one sequence's next token."""

import math
import random
from collections import Counter

import torch
import xgrammar

from truecast.engines import mask_scores
from truecast.engines.interface import EngineError, EngineRequest, UnusableGrammarError
from truecast.engines.mask_report import MaskReport
from truecast.grammars.backends import new_masks
from truecast.grammars.matcher import Matcher
from truecast.grammars.metrics import MASK_SECONDS
from truecast.grammars.vocabulary import Vocabulary


class Sampler:
    """Applies the mask before the other filters. Each of those keeps the likeliest token, so a legal one remains."""

    def __init__(self, request: EngineRequest, matcher: Matcher | None, vocabulary: Vocabulary) -> None:
        self._settings = settings = request.sampling
        self.stop_tokens = settings.stop_tokens(vocabulary.end_tokens)
        self._logprobs = request.logprobs
        self._prompt = request.prompt
        self._generated = Counter(request.resume)
        self._min_tokens = settings.min_tokens and settings.min_tokens + len(request.resume)
        self._random = random.Random(settings.seed)
        self._matcher = matcher
        self._masks = new_masks(vocabulary)
        self._reports: list[MaskReport] = []

    def next_token(self, logits: torch.Tensor) -> tuple[int, dict[int, float] | None]:
        """Return the token and, if requested, the log probabilities. Changes `logits` in place."""
        unmasked = logits.clone()
        self._mask(logits)
        scores = (
            mask_scores.after_mask(mask_scores.before_mask(unmasked[None]), logits[None]) if self._matcher else None
        )
        logprobs = None if self._logprobs is None else logits.log_softmax(dim=0)
        self._penalize(logits)
        self._restrict(logits)
        token = int(logits.argmax()) if self._settings.temperature == 0 else self._sample(logits)
        if not math.isfinite(logits[token]) or (self._matcher and not self._matcher.accept([token])):
            raise EngineError("the model has no token that continues the answer")
        self._generated[token] += 1
        if scores is not None:
            self._reports.append(MaskReport.from_row(scores[0].tolist(), float(unmasked[token])))
        if logprobs is None:
            return token, None
        likeliest = logprobs.topk(self._logprobs or 0).indices.tolist()
        return token, {each: float(logprobs[each]) for each in (token, *likeliest) if logprobs[each] > -math.inf}

    def take_reports(self) -> list[MaskReport]:
        """On the masks of the tokens that were sampled since the last call."""
        reports, self._reports = self._reports, []
        return reports

    def _mask(self, logits: torch.Tensor) -> None:
        if self._matcher is None:
            return
        with MASK_SECONDS.time():
            if fault := self._matcher.fill_mask(self._masks):
                raise UnusableGrammarError(fault)
        xgrammar.apply_token_bitmask_inplace(logits, torch.from_numpy(self._masks))

    def _penalize(self, logits: torch.Tensor) -> None:
        settings = self._settings
        if settings.repetition_penalty != 1:
            seen = torch.tensor(list({*self._prompt, *self._generated}))
            scores = logits[seen]
            logits[seen] = torch.where(
                scores > 0, scores / settings.repetition_penalty, scores * settings.repetition_penalty
            )
        if self._generated and (settings.presence_penalty or settings.frequency_penalty):
            counts = torch.tensor(list(self._generated.values()))
            logits[list(self._generated)] -= settings.presence_penalty + settings.frequency_penalty * counts

    def _restrict(self, logits: torch.Tensor) -> None:
        settings = self._settings
        if settings.logit_bias:
            logits[list(settings.logit_bias)] += torch.tensor(list(settings.logit_bias.values()))
        if allowed := list(settings.allowed_token_ids):
            kept = logits[allowed]
            logits.fill_(-math.inf)[allowed] = kept
        if self._min_tokens and self._generated.total() < self._min_tokens:
            logits[self.stop_tokens] = -math.inf

    def _sample(self, logits: torch.Tensor) -> int:
        settings = self._settings
        weights = torch.softmax(logits / settings.temperature, dim=0)
        if settings.min_p > 0:
            weights[weights < settings.min_p * weights.max()] = 0
        if settings.top_k == 0 and settings.top_p == 1:
            return self._pick(weights)
        weights, tokens = weights.topk(min(settings.top_k or len(weights), len(weights)))
        kept = int(torch.searchsorted(weights.cumsum(0), settings.top_p * weights.sum())) + 1
        return int(tokens[self._pick(weights[:kept])])

    def _pick(self, weights: torch.Tensor) -> int:
        totals = weights.cumsum(0, dtype=torch.float64)
        # The point is above zero so that it cannot select a leading masked token. `min` guards against NaN weights.
        point = (1 - self._random.random()) * totals[-1]
        return min(int(torch.searchsorted(totals, point)), len(weights) - 1)

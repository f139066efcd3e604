"""A scripted engine with real masks and no model. The test decides which tokens it tries to generate."""

import asyncio
import math
import random
from collections import Counter, deque
from typing import NamedTuple

import numpy
from transformers import AutoTokenizer

from truecast.engines.interface import (
    Capabilities,
    Engine,
    EngineStats,
    Finish,
    PromptLogprobs,
    Sampling,
    Step,
    UnusableGrammarError,
)
from truecast.engines.mask_report import REPORTED_TOKENS, MaskReport
from truecast.grammars.backends import new_masks
from truecast.grammars.loading import LoadedGrammars
from truecast.grammars.tokenizer_reader import read_vocabulary

# The tokens that each adversarial sampler picks whenever the grammar allows them.
ADVERSARIAL_SAMPLERS = {
    "whitespace": lambda spelling: spelling.isspace(),
    "digits": lambda spelling: spelling.isdigit(),
    "end tokens": lambda spelling: spelling.startswith(b"<|") and spelling.endswith(b"|>"),
    "random": lambda spelling: False,
}
_CLOSING = [b'"', b"}", b"]", b">"]
_FILLING = [b"1", b"a", b",", b".", b"@"]
_SCRIPTED_PROBABILITY = 0.9
_STRAY_PROBABILITY = 1e-9
"""Of a token that continues none of the preferred answers."""


class _Answer(str):
    __slots__ = ()


class RecordedRequest(NamedTuple):
    prompt: str
    """All that the model reads, which ends with `resumed`."""
    sampling: Sampling
    constrained: bool
    cache_salt: str | None
    resumed: str
    priority: int


class ScriptedEngine(Engine):
    """Each request generates the next of `scripts`, as far as the grammar allows, and then ends as soon as it can."""

    def __init__(self, config):
        self._tokenizer = tokenizer = AutoTokenizer.from_pretrained(config.model)
        self.vocabulary = read_vocabulary(tokenizer, end_tokens=config.end_tokens)
        self.capabilities = Capabilities(
            config.tuning.context_length or 16384, prompt_logprobs=True, reports_masks=True
        )
        self._end = self.vocabulary.end_tokens[0]
        self._spellings = self.vocabulary.tokens
        self._grammars = LoadedGrammars(self.vocabulary)
        self._closing = [self._end, *map(self._spellings.index, _CLOSING)]
        self._filling = list(map(self._spellings.index, _FILLING))
        self._preferred = {
            name: numpy.array(list(map(prefers, self._spellings))) for name, prefers in ADVERSARIAL_SAMPLERS.items()
        }
        self.running = 0
        self.reset()

    def reset(self):
        self.scripts = deque()
        self.preferences = {}
        self.requests = []
        self.sampler = None
        self.cached_tokens = iter(())
        self.obeys_grammar = True
        self.step_seconds = 0
        self.frozen = False
        self.failure = None
        self.health = EngineStats()

    def add_scripts(self, *scripts):
        self.scripts.extend(scripts)

    def prefer(self, answers):
        """Be a greedy language model that gives these whole answers these weights, for requests without a script.

        Once the mask has pushed it off all of them, it ends as soon as it can.
        """
        self.preferences = {
            (*self._tokenizer.encode(text, add_special_tokens=False), self._end): weight
            for text, weight in answers.items()
        }

    def answers_after_thinking(self, *scripts):
        """Add scripts for a client that decides by itself whether the model thinks."""
        self.scripts.extend(map(_Answer, scripts))

    async def preload(self, grammar):
        self._grammars.matcher(grammar)

    async def generate(self, request):
        sampling, grammar = request.sampling, request.grammar
        prompt = self._tokenizer.decode([*request.prompt, *request.resume])
        resumed = self._tokenizer.decode(request.resume)
        self.requests.append(
            RecordedRequest(prompt, sampling, grammar is not None, request.cache_salt, resumed, request.priority)
        )
        script = self.scripts.popleft() if self.scripts else ""
        if isinstance(script, _Answer) and self.requests[-1].prompt.endswith("<think>\n"):
            script = f"Hm.\n</think>\n\n{script}"
        wanted = deque(self._tokenizer.encode(script, add_special_tokens=False, verbose=False))
        matcher = self._grammars.matcher(grammar, request.resume) if grammar and self.obeys_grammar else None
        if matcher and request.resume:
            self._legal(matcher)
        rng = random.Random(sampling.seed or 0)
        answer, preferences = list(request.resume), {} if script else self.preferences
        cached_tokens = next(self.cached_tokens, None)
        scores = None if request.prompt_logprobs is None else _prompt_logprobs(request)
        self.running += 1
        try:
            for left in reversed(range(sampling.max_tokens)):
                await asyncio.sleep(self.step_seconds)
                while self.frozen:
                    await asyncio.sleep(0.01)
                if self.failure:
                    raise self.failure
                wishes = {wanted[0]: _SCRIPTED_PROBABILITY} if wanted else _next_probabilities(preferences, answer)
                legal = self._legal(matcher) if matcher else None
                if not wanted:
                    wanted.extend([each for each in wishes if legal is None or legal[each]][:1])
                token = self._next_token(wanted, matcher, legal, rng)
                answer.append(token)
                is_reported = grammar and self.capabilities.reports_masks
                masks = (_report(wishes, token, legal),) if is_reported else ()
                logprobs = () if request.logprobs is None else ({token: -0.5} | {self._end: -1.0, token: -0.5},)
                if token in sampling.stop_tokens(self.vocabulary.end_tokens):
                    yield Step((), Finish.END, cached_tokens, logprobs, masks=masks, prompt_logprobs=scores)
                    return
                yield Step(
                    (token,),
                    None if left else Finish.LENGTH,
                    cached_tokens,
                    logprobs,
                    masks=masks,
                    prompt_logprobs=scores,
                )
                cached_tokens = scores = None
        finally:
            self.running -= 1

    def stats(self):
        return self.health

    async def close(self):
        pass

    def _next_token(self, wanted, matcher, legal, rng):
        if wanted and (matcher is None or matcher.accept([wanted[0]])):
            return wanted.popleft()
        wanted.clear()
        if legal is None:
            legal = numpy.ones(len(self._spellings), dtype=bool)
        if self.sampler is None and (closing := [token for token in self._closing if legal[token]]):
            token = closing[0]
        elif self.sampler is None and (filling := [token for token in self._filling if legal[token]]):
            token = rng.choice(filling)
        else:
            preferred = legal & self._preferred[self.sampler or "random"]
            candidates = numpy.flatnonzero(preferred if preferred.any() else legal)
            token = int(rng.choice(candidates))
        assert matcher is None or matcher.accept([token])
        return token

    def _legal(self, matcher):
        size = len(self._spellings)
        if fault := matcher.fill_mask(mask := new_masks(self.vocabulary)):
            raise UnusableGrammarError(fault)
        return numpy.unpackbits(mask.view(numpy.uint8), bitorder="little")[:size].astype(bool)


def _prompt_logprobs(request):
    """Each of the prompt's tokens has -8 and the rank 50. The likeliest are always the tokens 0, 1 and so on."""
    likeliest, written = range(request.prompt_logprobs), [*request.prompt, *request.resume][1:]
    tokens = numpy.array([[token, *likeliest] for token in written])
    logprobs = numpy.tile([-8.0, *(-(1 + place) / 4 for place in likeliest)], (len(written), 1))
    return PromptLogprobs(tokens, logprobs, numpy.full(len(written), 50))


def _next_probabilities(preferences, answer):
    """Of the tokens that continue the answer towards a preferred one, in falling order."""
    weights = Counter()
    for tokens, weight in preferences.items():
        if list(tokens[: len(answer)]) == answer:
            weights[tokens[len(answer)]] += weight
    return {token: weight / weights.total() for token, weight in weights.most_common()}


def _report(wishes, token, legal):
    """The sampled token has whatever probability the wishes leave, if it is not one of them."""
    wishes = {token: max(1 - sum(wishes.values()), _STRAY_PROBABILITY)} | wishes
    favourites = {each: math.log(wishes[each]) for each in sorted(wishes, key=wishes.get, reverse=True)}
    allowed = {each: score for each, score in favourites.items() if legal is None or legal[each]}
    if legal is not None and len(allowed) == 1 and legal.sum() > 1:  # or the token would seem forced
        other = next(int(each) for each in numpy.flatnonzero(legal)[:2] if each != token)
        allowed[other] = 2 * math.log(_STRAY_PROBABILITY)
    refused = sum(wishes[each] for each in wishes if each not in allowed)
    kept = max(1 - refused, sum(map(math.exp, allowed.values())))
    favourites, allowed = (dict(list(each.items())[:REPORTED_TOKENS]) for each in (favourites, allowed))
    return MaskReport(min(math.log(kept), 0), math.log(wishes[token]), favourites, allowed)

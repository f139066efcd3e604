"""What an engine calls: one `Drafting` for the engine, and from it one `Drafts` for each answer."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from truecast.drafting.budget import MAX_DRAFT_TOKENS, BestLength
from truecast.drafting.drafter import Drafter
from truecast.drafting.guessers import Guessers
from truecast.drafting.memory import Memories
from truecast.drafting.primer import primed_memory
from truecast.drafting.source import MAX_SOURCE_TOKENS, Source
from truecast.drafting.spelling import Speller
from truecast.grammars.matcher import Matcher
from truecast.grammars.vocabulary import Vocabulary

logger = logging.getLogger(__name__)


class Hints(NamedTuple):
    """What a request says about its own drafts."""

    prediction: str = ""
    """Text that the caller expects the answer to resemble."""

    script: Sequence[int] | None = None
    """If set, the drafts are exactly these tokens of the answer, right or wrong. So an empty one means no drafts."""

    topic: int = 0
    """The same for the answers to one schema or set of tools. A grammar's key is not, since quotes change it."""


class Script:
    """Drafts that were chosen beforehand, for testing an engine."""

    def __init__(self, tokens: Sequence[int], matcher: Matcher | None) -> None:
        self._tokens = list(tokens)
        self._matcher = matcher

    def extend(self, tokens: Sequence[int]) -> None:
        del self._tokens[: len(tokens)]

    def draft(self, _: float, limit: int, __: BestLength) -> list[int]:
        if self._matcher:
            self._matcher.rollback(limit := self._matcher.accept(self._tokens[:limit]))
        return self._tokens[:limit]


class Drafts:
    """One answer's drafts. Drafts only save time, so a fault in making them ends them, and the answer goes on."""

    def __init__(self, drafter: Drafter | Script) -> None:
        self._drafter = drafter

    def extend(self, tokens: Sequence[int]) -> None:
        """Call it with the tokens of each step."""
        try:
            self._drafter.extend(tokens)
        except Exception:
            self._give_up()

    def draft(self, least_odds: float, limit: int = MAX_DRAFT_TOKENS, best_length: BestLength = len) -> list[int]:
        """The matcher must be after the tokens so far, and is left there. No draft has an end token."""
        try:
            return self._drafter.draft(least_odds, min(limit, MAX_DRAFT_TOKENS), best_length)
        except Exception:
            self._give_up()
            return []

    def _give_up(self) -> None:
        logger.exception("an answer goes on without drafts")
        self._drafter = Script((), None)


class Drafting:
    """What the answers of one engine share. It is for one thread."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._speller = Speller(vocabulary)
        self._end_tokens = frozenset(vocabulary.end_tokens)
        self._memories = Memories(primed_memory(self._speller))

    def start(
        self,
        prompt: Sequence[int],
        salt: str | None,
        matcher: Matcher | None = None,
        hints: Hints = Hints(),  # noqa: B008 (it is immutable)
        resume: Sequence[int] = (),
    ) -> Drafts:
        if hints.script is not None:
            return Drafts(Script(hints.script, matcher))
        source = Source(self._text(prompt[-MAX_SOURCE_TOKENS:]), hints.prediction.encode())
        memory = self._memories.of(salt)
        guessers = Guessers(self._speller, source, memory, matcher, hints.topic)
        drafts = Drafts(Drafter(guessers, memory, matcher, self._end_tokens))
        drafts.extend(resume)
        return drafts

    def _text(self, tokens: Sequence[int]) -> bytes:
        texts, size = self._speller.texts, len(self._speller.texts)
        return b"".join([texts[token] for token in tokens if token < size])  # an image's tokens may lie beyond

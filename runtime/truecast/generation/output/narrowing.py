"""Runs an answer from a long text without that text's grammar, for as long as the model copies faithfully.

The grammar of a long text's spans is slow to load, and changes nothing while the model writes spans anyway. So each
quote's tokens are held back until it is found in the text. At the first that is not, they are dropped, and the answer
goes on from before them under the narrowed grammar.
"""

import asyncio
import codecs
import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from truecast.constraints import spans
from truecast.constraints.llguidance.quotes import has_exact_quotes
from truecast.engines.interface import EngineRequest, Step, UnusableGrammarError
from truecast.generation.output.decoding import Generate
from truecast.generation.output.fields.finder import Field, FieldFinder, Kind
from truecast.generation.plan import Plan
from truecast.grammars.matcher import MaskFault

_BYTES_BETWEEN_CHECKS = 200
"""How far a quote that has not ended may get before it is looked for again."""


class Narrowing:
    """Wraps the engine for one sample of a plan that has `narrowed_grammar`."""

    def __init__(self, generate: Generate, plan: Plan, spellings: Sequence[bytes], *, at_once: bool) -> None:
        self._generate = generate
        self._plan = plan
        self._spellings = spellings
        self._is_narrowed = at_once

    async def generate(self, request: EngineRequest) -> AsyncGenerator[Step, None]:
        passed, has_begun = list(request.resume), False
        if not self._is_narrowed:
            watch, held = _Watch(self._plan, self._spellings), list[Step]()
            watch.feed(passed)
            async with aclosing(self._generate(request)) as steps:
                async for step in steps:
                    if not has_begun:
                        has_begun = True
                        yield Step((), None, step.cached_tokens)
                    held.append(step._replace(cached_tokens=None))
                    watch.feed(step.token_ids)
                    if (step.finish or watch.is_due) and not await asyncio.to_thread(watch.check):
                        break
                    while held and (step.finish or not watch.is_at_a_quote):
                        passed += held[0].token_ids
                        yield held.pop(0)
                else:
                    return
            self._is_narrowed = True
        assert self._plan.narrowed_grammar
        left = request.sampling.max_tokens - (len(passed) - len(request.resume))
        mixed = await asyncio.to_thread(_Watch(self._plan, self._spellings).mixed_spellings, passed)
        sampling, grammar = request.sampling._replace(max_tokens=left), await self._plan.narrowed_grammar(mixed)
        try:
            async with aclosing(
                self._generate(request._replace(sampling=sampling, grammar=grammar, resume=passed))
            ) as steps:
                async for step in steps:
                    yield step._replace(cached_tokens=None) if has_begun else step
        except UnusableGrammarError as error:
            if error.fault is MaskFault.BAD_RESUME:  # a repair has tried a token with which no span goes on
                raise UnusableGrammarError(MaskFault.DEAD_END) from None
            raise


class _Watch:
    """Follows the answer's text, and looks up its quotes."""

    def __init__(self, plan: Plan, spellings: Sequence[bytes]) -> None:
        assert plan.guide
        self._spellings = spellings
        self._texts = [each.text for each in plan.request.user_texts]
        self._may_be_loose = not has_exact_quotes(plan.guide.text)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._finder = FieldFinder(plan.output, plan.reading, plan.guide.outlines, self._found)
        self._ended: list[bytes] = []
        self._checked = 0

    @property
    def is_at_a_quote(self) -> bool:
        return self._finder.quote_since is not None

    @property
    def is_due(self) -> bool:
        since = self._finder.quote_since
        unchecked = 0 if since is None else len(self._finder.text) - max(since, self._checked)
        return bool(self._ended) or unchecked > _BYTES_BETWEEN_CHECKS

    def feed(self, tokens: Sequence[int]) -> None:
        self._finder.feed(self._decoder.decode(b"".join(map(self._spellings.__getitem__, tokens))))

    def check(self) -> bool:
        """Whether the quotes that have ended are spans, and the one that is being written is up to its last space."""
        written, self._ended, text = self._ended, [], self._finder.text
        self._checked = len(text)
        if (since := self._finder.quote_since) is not None and (begun := text[since:].lstrip()).startswith(b'"'):
            written.append(bytes(begun.rpartition(b" ")[0] or begun) + b'"')
        return all(map(self._is_a_span, written))

    def mixed_spellings(self, tokens: Sequence[int]) -> tuple[str, ...]:
        """The quotes among these tokens that are neither exact nor plain. A long text's grammar has to be told them."""
        self.feed(tokens)
        quotes = (json.loads(each) for each in self._ended if self._is_a_span(each))
        return tuple(
            each for each in quotes if (spans.plain(each) != each or "  " in each) and not self._is_exact(each)
        )

    def _found(self, field: Field) -> None:
        if field.kind is Kind.STRING and field.range.may_quote:
            self._ended.append(bytes(self._finder.text[field.start : field.end]))

    def _is_a_span(self, written: bytes) -> bool:
        try:
            quote = json.loads(written)
        except ValueError:
            return False
        if json.dumps(quote, ensure_ascii=False).encode(errors="replace") != written:
            return False  # the grammar has only this spelling
        if not quote or self._is_exact(quote):
            return True
        return self._may_be_loose and any(any(spans.loose_spans(quote, text)) for text in self._texts)

    def _is_exact(self, quote: str) -> bool:
        return any(any(spans.exact_spans(quote, text)) for text in self._texts)

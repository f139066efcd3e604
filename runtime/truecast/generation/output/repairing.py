"""The stage that marks each value at which the constraint overruled the model, and looks for a better one.

A mask judges one token at a time. A model that copies `25/12/2018` into a date may write `25`, since a year can begin
so, and is then made to go on with `12-`. So the stage holds a short value back until it is settled. If it was bent, the
stage goes back within it, finishes it in other ways, and goes on from the one that the model likes best.
"""

import asyncio
from contextlib import aclosing

from truecast.engines.interface import UnusableGrammarError
from truecast.generation import limits
from truecast.generation.answer_validator import AnswerValidator
from truecast.generation.events import Answer, Chunk, Events
from truecast.generation.output.decoding import Decoder
from truecast.generation.output.fields.finder import Field, Kind
from truecast.generation.output.fields.hindsight import discount_dead_ends
from truecast.generation.output.fields.overrides import first_bend, is_overridden
from truecast.generation.output.fields.search import Branch, Candidate, Search
from truecast.generation.output.fields.transcript import Transcript, has_refusal
from truecast.generation.output.fields.wish import Wish
from truecast.generation.output.rewriting import plain_text
from truecast.generation.plan import Plan
from truecast.grammars.matcher import MaskFault


class Repairer:
    def __init__(
        self,
        plan: Plan,
        answer: Answer,
        decoder: Decoder,
        unmasked: Decoder,
        validator: AnswerValidator,
        transcript: Transcript,
    ) -> None:
        """`unmasked` has no grammar. The transcript has any chunks that this sample takes over from the last."""
        assert plan.guide
        self._plan, self._guide = plan, plan.guide
        self._answer = answer
        self._decoder = decoder
        self._unmasked = unmasked
        self._validator = validator
        self._transcript = transcript
        self._released = 0
        self._tries_left = limits.MAX_TRIES_PER_ANSWER if plan.repairs else 0
        self._source: Events

    async def repairing(self, events: Events) -> Events:
        self._source = events
        try:
            while not self._transcript.has_ended and (event := await anext(self._source, None)) is not None:
                if not isinstance(event, Chunk):
                    yield event
                    continue
                self._transcript.append(event)
                while self._transcript.settled:
                    await self._settle(self._transcript.settled.popleft())
                for index in range(self._released, self._first_held()):
                    yield self._release(index)
        finally:
            await self._source.aclose()

    def _first_held(self) -> int:
        transcript = self._transcript
        if self._tries_left and not transcript.has_ended:
            first = transcript.unsettled_since(self._released)
            if len(transcript.chunks) - first <= limits.MAX_HELD_TOKENS:
                return first
        return len(transcript.chunks)

    def _release(self, index: int) -> Chunk:
        """A report takes a kilobyte, so it is kept only if something will read it."""
        chunks, self._released = self._transcript.chunks, index + 1
        chunk = chunks[index]
        if chunk.masks and not (self._plan.request.confidence or has_refusal(chunk)):
            chunks[index] = Chunk(chunk.text, chunk.tokens, chunk.finish, chunk.logprobs)
        return chunks[index]

    async def _settle(self, field: Field) -> None:
        transcript = self._transcript
        is_held = self._tries_left and field.is_value and transcript.chunk_at(field.lead) >= self._released
        breaks_rule = bool(is_held) and await self._breaks_rule(transcript, field)
        if breaks_rule or is_overridden(transcript, field):
            self._answer.marks.append(field.pointer)
            if breaks_rule or (is_held and first_bend(transcript, field)):
                await self._repair(Candidate(transcript, field), is_valid=not breaks_rule)

    async def _repair(self, first: Candidate, *, is_valid: bool) -> None:
        search = Search(first, is_valid=is_valid, drops_leading_space=self._plan.drops_leading_space)
        tries, wish = self._tries_left, None
        while self._tries_left and (branch := search.next_branch()):
            self._tries_left -= 1
            await self._source.aclose()  # so that an answer never has more than one slot of the batch
            if candidate := await self._try(branch, first.field):
                wish = wish or (await self._wish(first) if is_valid else None)
                is_allowed = (wish is None or wish.allows(candidate)) and not await self._breaks_rule(*candidate)
                search.add(candidate, branch, is_valid=is_allowed)
        if search.best and first.field.range.has_format and not first.field.range.may_quote:
            discount_dead_ends(search.best, search.tried)
        if self._tries_left < tries:
            self._transcript = (search.best or first).transcript
            self._source = self._decoder.resume(self._tokens(self._transcript.chunks))

    async def _try(self, branch: Branch, original: Field) -> Candidate | None:
        """Finish the value. None if it does not end, or if the branch leads to no value at that place.

        It has the request's temperature, or every sample of a bent value would be repaired to the same one.
        """
        transcript = await asyncio.to_thread(Transcript, self._plan, branch.source.spellings, branch.chunks)
        most = transcript.chunk_at(original.lead) + limits.MAX_HELD_TOKENS
        async with aclosing(self._decoder.resume(self._tokens(transcript.chunks))) as chunks:
            while True:
                while transcript.settled:
                    field = transcript.settled.popleft()
                    if field.pointer == original.pointer and field.is_value:
                        return Candidate(transcript, field)
                    if field.start >= original.lead and field.pointer != _parent(original.pointer):
                        return None
                if transcript.has_ended or len(transcript.chunks) > most:
                    return None
                try:
                    transcript.append(await anext(chunks))
                except UnusableGrammarError as error:
                    if error.fault is not MaskFault.DEAD_END:
                        raise
                    return None

    async def _wish(self, bent: Candidate) -> Wish | None:
        """None unless the value is a quote."""
        transcript, field = bent
        if not (field.range.may_quote and field.kind is Kind.STRING and (bend := first_bend(*bent))):
            return None
        wish, left = Wish(bent, bend.chunk), limits.MAX_HELD_TOKENS
        async with aclosing(self._unmasked.resume(self._tokens(transcript.chunks[: bend.chunk]))) as chunks:
            async for chunk in chunks:
                if wish.feed(chunk.text) or not (left := left - 1):
                    break
        return wish

    async def _breaks_rule(self, transcript: Transcript, field: Field) -> bool:
        """Whether the answer so far breaks one of the schema's `x-rules`, and this field has a part in that."""
        keys = self._guide.rule_fields
        if not keys or keys.isdisjoint(field.pointer.replace("~1", "/").replace("~0", "~").split("/")):
            return False
        tool = transcript.finder.tool
        text = await asyncio.to_thread(plain_text, self._guide, tool or "", "".join(transcript.finder.document))
        fields = await self._validator.breaking_rules(self._plan.output, self._guide, tool, text)
        return field.pointer[field.pointer.find("/") :] in fields

    def _tokens(self, chunks: list[Chunk]) -> list[int]:
        return [*self._answer.thought, *(token for chunk in chunks for token in chunk.tokens)]


def _parent(pointer: str) -> str:
    return pointer.rpartition("/")[0]

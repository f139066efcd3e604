"""Finds the point from which an answer that failed validation is sampled again."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from truecast.generation.events import Answer, Chunk
from truecast.generation.output.fields.transcript import Transcript
from truecast.generation.plan import Plan
from truecast.generation.tokenizer import Tokenizer


class Resumption(NamedTuple):
    answer: Answer
    """The new sample, with what it takes over from the last."""

    kept: Transcript | None = None
    """The chunks before the field at fault. None if the sample starts anew."""


def resumption(plan: Plan, failed: Answer, at_fault: Sequence[str], tokenizer: Tokenizer) -> Resumption:
    """It goes back to the last of the fields at fault, and marks that. It takes time in proportion to the answer."""
    written = Transcript(plan, tokenizer.spellings, _by_token(failed.chunks, tokenizer))
    fields = {each.pointer: each for each in reversed(written.settled) if not each.is_root}
    field = next((fields[each] for each in reversed(at_fault) if each in fields), None)
    answer = Answer(samples=failed.samples + 1, marks=[field.pointer] if field else [])
    if field is None or not plan.resumes:
        return Resumption(answer)
    kept = Transcript(plan, tokenizer.spellings, written.chunks[: written.chunk_at(field.start)])
    later = {each.pointer for each in written.settled if each.start >= field.start}
    kept.settled.clear()
    answer.marks[:0] = (each for each in failed.marks if each not in later)
    answer.first_reasoning, answer.thought = failed.first_reasoning, failed.thought
    answer.tokens, answer.cached_tokens = len(failed.thought), failed.cached_tokens
    return Resumption(answer, kept)


def _by_token(chunks: Sequence[Chunk], tokenizer: Tokenizer) -> Iterator[Chunk]:
    """The decoder joins tokens where nothing needs them one by one."""
    for chunk in chunks:
        parts = [each for each in map(tokenizer.chunk_of, chunk.tokens) if each] if len(chunk.tokens) > 1 else []
        is_whole = parts and len(parts) == len(chunk.tokens) and "".join(each.text for each in parts) == chunk.text
        yield from parts if is_whole else (chunk,)

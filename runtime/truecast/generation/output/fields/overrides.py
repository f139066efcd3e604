"""Decides whether the constraint overruled the model at a field.

It did if the mask forbade the model's favourite token, and that token would have given the field another value, or left
it out. So an answer that the model would have written unaided has no override.
"""

from collections.abc import Iterator

from truecast.constraints.outline import Range
from truecast.generation.output.fields.bearing import Bearing, bearing, written_from
from truecast.generation.output.fields.finder import Field, Key, Kind
from truecast.generation.output.fields.transcript import Token, Transcript


def is_overridden(transcript: Transcript, field: Field) -> bool:
    if field.range.is_fixed:
        return False
    if field.kind is Kind.CLOSING:
        return any(_wanted_at(transcript, field, field.start, b","))
    return first_bend(transcript, field) is not None or any(forcing_tokens(transcript, field))


def first_bend(transcript: Transcript, field: Field) -> Token | None:
    """The first token at which the model wanted another value. Without one, there is nothing to repair."""
    tokens = () if field.range.is_fixed else transcript.refusals(field.lead, field)
    return next((token for token in tokens if is_overruled(transcript, field, token)), None)


def is_overruled(transcript: Transcript, field: Field, token: Token) -> bool:
    """Whether the likeliest token that bears on the value is against it, and was forbidden."""
    report = token.report
    if report is None or next(iter(report.favourites)) in report.allowed:
        return False
    for favourite in report.favourites:
        if (found := bearing(transcript, field, token, favourite)) is not Bearing.NONE:
            return found is Bearing.AGAINST and favourite not in report.allowed
    return False


def forcing_tokens(transcript: Transcript, field: Field) -> Iterator[Token]:
    """Those before the value at which the model wanted to close the array or the object, or wanted another key."""
    for joint in field.joints:
        yield from _wanted_at(transcript, field, joint, b"]}")
    if field.key:
        yield from _bending_the_key(transcript, field, field.key)


def _wanted_at(transcript: Transcript, field: Field, offset: int, marks: bytes) -> Iterator[Token]:
    """The tokens at which the model's forbidden favourite has one of the marks in place of the one at this offset."""
    text, since = transcript.text, offset
    while since and text[since - 1 : since].isspace():
        since -= 1
    for token in transcript.refusals(since, field):
        if token.report and token.start <= offset and (favourite := next(iter(token.report.favourites))) != token.id:
            written = written_from(text, offset, token.start, transcript.spelling(favourite))
            if written and written[0] in marks and written[0] != text[offset]:
                yield token


def _bending_the_key(transcript: Transcript, field: Field, key: Key) -> Iterator[Token]:
    """A model that means `"vat": 20` must not give an optional `tax_rate` that value unnoticed."""
    text = field._replace(kind=Kind.STRING, range=Range(), lead=key.start, start=key.start, end=key.end)
    for token in transcript.refusals(key.start, text):
        if token.report and key.start < token.start < key.end and is_overruled(transcript, text, token):
            wanted = transcript.spelling(next(iter(token.report.favourites)))
            if not (key.is_declared and _respells(wanted, bytes(transcript.text[token.start : key.end - 1]))):
                yield token


def _respells(wanted: bytes, rest: bytes) -> bool:
    """Whether a token goes on with the rest of a key, but for case and separators."""
    wanted, rest = (each.lower().translate(None, b"_- ") for each in (wanted, rest))
    return bool(rest) and rest.startswith(wanted)

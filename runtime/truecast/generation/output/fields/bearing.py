"""Decides whether a token that the model weighed would have written the same value as the answer has, or another.

A model also doubts about spaces, about where to divide the text into tokens, and about the next field. None of that is
doubt about the value.
"""

import re
from enum import Enum, auto

from truecast.generation.output.fields.finder import Field, Kind
from truecast.generation.output.fields.transcript import Token, Transcript

_OTHER_SPELLINGS = re.compile(rb"'|True|TRUE|False|FALSE|None|NULL|Null")
_USUAL_SPELLINGS = {b"'": b'"', b"None": b"null"}
_CHAT = re.compile(rb"[A-Z`*#<]")
_QUOTATION = re.compile(rb"""["'\[{]""")
_WORD_START = re.compile(rb"[-\d]|true|false")
_ZEROS_IN_QUOTES = re.compile(rb'0*"|0+\Z')
_ENDS_A_VALUE = re.compile(rb"""[ \t]*(?:[\r\n,\]})<`"']|\Z)""")
_THOUSANDS = re.compile(rb",\d")
_ENDS_A_SENTENCE = re.compile(rb"""[ \t]*(?:[\r\n]|\Z)|[.,!"'`*]+\s*\Z""")
_REDUNDANT_DIGITS = re.compile(rb"\.?0+")
_WHITESPACE_IN_A_STRING = re.compile(rb"\s|\\[nrt]")


class Bearing(Enum):
    FOR = auto()
    AGAINST = auto()
    NONE = auto()


def bearing(transcript: Transcript, field: Field, token: Token, other: int) -> Bearing:
    """How it would have borne on the field if the model had written `other` in place of `token`."""
    if other == token.id:
        return Bearing.FOR
    text, spelling = transcript.text, transcript.spelling(other)
    if token.start >= field.end:
        return _after_the_value(text, field, bytes(text[field.end : token.start]) + spelling)
    if not spelling:  # an end token
        return Bearing.AGAINST if token.start > field.lead or field.is_root else Bearing.NONE
    if token.start > field.start:
        return _within_the_value(text, field, token.start, spelling, token.spelling)
    if (written := written_from(text, field.start, token.start, spelling)) is None:
        return Bearing.NONE  # it leads to another field
    sampled = written_from(text, field.start, token.start, token.spelling) or b""
    if _opens_a_quoted_word(field, token, other, written):
        return Bearing.NONE
    return _at_the_start(text, field, written, sampled) if written else _of_whitespace(text, field, spelling)


def written_from(text: bytearray, offset: int, start: int, spelling: bytes) -> bytes | None:
    """What a token at `start` writes from `offset` on. None if it differs before, other than in whitespace."""
    for byte in b"".join(text[start:offset].split()):
        spelling = spelling.lstrip()
        if spelling and spelling[0] != byte:
            return None
        spelling = spelling[1:]
    return spelling if text[offset : offset + 1].isspace() else spelling.lstrip()


def _opens_a_quoted_word(field: Field, token: Token, other: int, written: bytes) -> bool:
    """Where no string may come, an allowed quotation mark begins another spelling of a number or a boolean."""
    is_allowed = token.report is not None and other in token.report.allowed
    return is_allowed and field.kind is Kind.WORD and not field.range.has_strings and written in (b'"', b"'")


def _of_whitespace(text: bytearray, field: Field, spelling: bytes) -> Bearing:
    """Many vocabularies join a space to every word but not to a digit, so a lone space announces a number."""
    if spelling != b" " or field.kind is not Kind.WORD:
        return Bearing.NONE
    first = text[field.start : field.start + 1]
    return (
        Bearing.FOR
        if first.isdigit()
        else Bearing.AGAINST
        if first in b"-n" and not field.range.values
        else Bearing.NONE
    )


def _at_the_start(text: bytearray, field: Field, written: bytes, sampled: bytes) -> Bearing:
    value = bytes(text[field.start : min(field.end, field.start + len(written) + 1)])
    if field.kind is not Kind.TEXT:
        written = written if value.startswith(written[:1]) else _usual(written, value)
        if value.startswith(b'"') and _WORD_START.match(written) and value[1:].startswith(written):
            return Bearing.FOR  # the same, without the quotation marks
    found = _within_the_value(text, field, field.start, written, sampled)
    return Bearing.NONE if found is Bearing.AGAINST and field.is_root and _is_chat(field, written, value) else found


def _usual(written: bytes, value: bytes) -> bytes:
    """Python's spelling of a value, or JSON's where the call is in Python, as the answer would spell it."""
    if value.startswith(b"'") and written.startswith(b'"'):
        return b"'" + written[1:]
    if found := _OTHER_SPELLINGS.match(written):
        return _USUAL_SPELLINGS.get(found[0], found[0].lower()) + written[found.end() :]
    return written


def _is_chat(field: Field, written: bytes, value: bytes) -> bool:
    """Whether the model wanted to open with a sentence or with markup, and so had not begun the answer."""
    openings = (_CHAT, _QUOTATION) if field.kind is Kind.TEXT else (_CHAT,)
    return any(each.match(written) and not each.match(value) for each in openings)


def _within_the_value(text: bytearray, field: Field, start: int, written: bytes, sampled: bytes) -> Bearing:
    rest = bytes(text[start : min(field.end, start + len(written) + len(sampled) + 1)])
    if len(written) > field.end - start and written.startswith(rest):
        return _after_the_value(text, field, written[len(rest) :])
    if rest.startswith(written):
        return _of_a_beginning(
            text, field, start + len(written), is_shorter=len(written) < min(len(sampled), len(rest))
        )
    if field.kind is Kind.WORD and _are_redundant(text, field, start) and _ENDS_A_VALUE.match(written):
        return Bearing.FOR
    if field.kind is Kind.STRING and (_may_respell(written, rest) or _pads_a_fraction(text, field, start, written)):
        return Bearing.NONE
    if field.range.may_quote and (letters := quoted_letters(written)) and quoted_letters(rest).startswith(letters):
        return Bearing.NONE
    return Bearing.AGAINST


def quoted_letters(text: bytes) -> str:
    """Without case and whitespace, which do not make it another span: a quote has those of its source."""
    return _WHITESPACE_IN_A_STRING.sub(b"", text).decode(errors="surrogateescape").casefold()


def _of_a_beginning(text: bytearray, field: Field, end: int, *, is_shorter: bool) -> Bearing:
    """The token writes the value as far as `end`. Only for the sampled one is it known how the model would go on."""
    if field.kind in (Kind.STRING, Kind.EMPTY) and end == field.start + 1 and text[field.start] in b"\"'[{":
        return Bearing.NONE if is_shorter else Bearing.FOR
    if field.range.values and field.is_value:
        begun = bytes(text[field.start : end])
        if fitting := sum(each.encode(errors="replace").startswith(begun) for each in field.range.values):
            return Bearing.FOR if fitting == 1 else Bearing.AGAINST
    # A model that writes `12` where it could have written `120` most likely means another value.
    return Bearing.AGAINST if is_shorter else Bearing.FOR


def _are_redundant(text: bytearray, field: Field, start: int) -> bool:
    """Whether the rest of a number is zeros that do not change it."""
    number = text[field.start : field.end]
    is_fraction = b"." in text[field.start : start + 1] and b"e" not in number.lower()
    return is_fraction and _REDUNDANT_DIGITS.fullmatch(text, start, field.end) is not None


def _pads_a_fraction(text: bytearray, field: Field, start: int, written: bytes) -> bool:
    """Whether a number in quotation marks would only have had more or fewer zeros at its end."""
    is_fraction = not field.range.has_strings and b"." in text[field.start : start]
    return is_fraction and all(_ZEROS_IN_QUOTES.match(each) for each in (written, bytes(text[start : field.end])))


def _may_respell(written: bytes, rest: bytes) -> bool:
    """Whether the two go on with whitespace, or one with an escape that may stand for the other's character."""
    spaces = [_WHITESPACE_IN_A_STRING.match(each) for each in (written, rest)]
    if all(spaces) and len({each[0] for each in spaces if each}) > 1:
        return True
    return any(
        escaped.startswith(b"\\u" if len(escaped) > 1 else b"\\") and not plain[:1].isascii()
        for escaped, plain in ((written, rest), (rest, written))
    )


def _after_the_value(text: bytearray, field: Field, following: bytes) -> Bearing:
    """`following` would come after the whole value. It either ends the value or shows that the model had more."""
    if not following or field.kind not in (Kind.STRING, Kind.WORD, Kind.TEXT):
        return Bearing.FOR
    is_number = field.kind is not Kind.STRING and text[field.end - 1 : field.end].isdigit()
    if field.kind is Kind.TEXT:
        if field.range.values:  # a model likes to explain its choice
            longer = (bytes(text[field.start : field.end]) + following).decode(errors="replace")
            if not following[:1].isalnum() and not any(each.startswith(longer) for each in field.range.values):
                return Bearing.NONE
        elif _ENDS_A_SENTENCE.match(following) and not (is_number and following[:1] in b".,"):
            return Bearing.NONE
        return Bearing.AGAINST
    if is_number and field.is_member and _THOUSANDS.match(following):
        return Bearing.AGAINST
    if is_number and following == b"0" and b"." in text[field.start : field.end]:
        return Bearing.NONE
    return Bearing.FOR if _ENDS_A_VALUE.match(following) else Bearing.AGAINST

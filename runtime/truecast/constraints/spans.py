"""Where a quote may begin and end in a text, and which characters it may write in place of others.

The grammar, the validator and the reply's offsets all go by these rules.
"""

import contextlib
from collections.abc import Iterator
from itertools import islice

import regex

WHITESPACE = " \t\n\r\f\v\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
QUOTATION_MARKS = ('"\u201c\u201d\u201e\u201f', "'\u2018\u2019\u201a\u201b")
"""Each character of one string matches the others. The first is the plain one, as it is for whitespace."""

_MAX_OCCURRENCES = 100_000
_SEARCH_SECONDS = 1

# These are the classes of Unicode's line breaking for the scripts that put no spaces between words.
_LETTER = r"[\p{L}--[\p{lb=ID}\p{lb=SA}\p{lb=CJ}\p{lb=NS}\p{Tibetan}\p{Javanese}\p{Balinese}]]"
_JOINER = r"[\p{M}\xad\u200c\u200d]"
_SEPARATOR = r"[.,'\u2019\u066b\u066c]"
_THIN_SPACE = r"[\xa0\u2009\u202f]"
_SIGN = rf"(?<![\d\-{_LETTER}])[\-+\u2212\u2013]"  # not the hyphen of INV-12 or 2025-01
_CURRENCY = r"(?:\p{Sc}|[A-Z]{2,3})"
_INSIDE = rf"""(?<![ \n])(?![ \n])(?:
    (?<={_LETTER}{_JOINER}*)(?={_LETTER}) | (?<=\S)(?={_JOINER}) | (?<=\u200d)(?=\S)
  | (?<=\d)(?={_SEPARATOR}?\d | {_THIN_SPACE}\d{{3}}(?!\d) | [eE][\-+]?\d)
  | (?=\d)(?<=\d{_SEPARATOR} | \d[eE][\-+]? | (?<![\d.{_LETTER}])\. | {_SIGN}{_CURRENCY})
  | (?<=\d{_THIN_SPACE})(?=\d{{3}}(?!\d)) | (?<=\d[eE])(?=[\-+]\d)
  | (?<={_SIGN})(?={_CURRENCY}?\.?\d)
  | (?<={_LETTER}-)(?=\d+[.,]\d)        # RM-4.50
  | (?=-(?![\w\-]))(?<=\d[.,]\d+)       # 4.50-
)"""
_RUN = rf"(?:{_LETTER}++|\d++|.)"
_FLAGS = regex.VERSION1 | regex.VERBOSE | regex.DOTALL
_IS_INSIDE = regex.compile(_INSIDE, _FLAGS)
_PIECE = regex.compile(rf"\x20|[A-Za-z]++(?=\x20)|{_RUN}(?:{_INSIDE}{_RUN})*+", _FLAGS)

_GAP = regex.compile(f"[{WHITESPACE}]+")
_CLASSES = {mark: f"[{marks}]" for marks in QUOTATION_MARKS for mark in marks}
_PLAIN = str.maketrans({each: same[0] for same in (WHITESPACE, *QUOTATION_MARKS) for each in same})


def pieces(text: str) -> list[str]:
    """The words, numbers and other characters of a text. A quote consists of whole pieces."""
    return _PIECE.findall(text)


def plain(piece: str) -> str:
    """With a space for each whitespace character, and straight quotation marks."""
    return piece.translate(_PLAIN)


def exact_spans(quote: str, text: str) -> Iterator[tuple[int, int]]:
    """Where the text has these very characters, as whole pieces."""
    start = -1
    for _ in range(_MAX_OCCURRENCES):
        if (start := text.find(quote, start + 1)) < 0:
            return
        if _is_whole(text, start, start + len(quote)):
            yield start, start + len(quote)


def loose_spans(quote: str, text: str) -> Iterator[tuple[int, int]]:
    """The same, if whitespace matches any whitespace, and a quotation mark any of its kind."""
    words = ("".join(_CLASSES.get(each) or regex.escape(each) for each in word) for word in _GAP.split(quote))
    pattern = regex.compile(f"{_GAP.pattern}+".join(words), cache_pattern=False)
    with contextlib.suppress(TimeoutError):
        for found in islice(pattern.finditer(text, overlapped=True, timeout=_SEARCH_SECONDS), _MAX_OCCURRENCES):
            if _is_whole(text, *found.span()):
                yield found.span()


def _is_whole(text: str, start: int, end: int) -> bool:
    return not (_IS_INSIDE.match(text, start) or _IS_INSIDE.match(text, end))

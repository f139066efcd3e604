"""Puts JSON on one line as its text arrives."""

from functools import lru_cache

from truecast.protocol.json_lexer import lexer, reopening

_MAX_CACHED_LENGTH = 32
_WHITESPACE = lexer(r"(?P<kept>(?<=[,:])[ \t\r\n]++)|[ \t\r\n]++")


class OneLine:
    """Drops the whitespace outside strings, except that any after a comma or a colon becomes one space."""

    def __init__(self) -> None:
        self._context = ""

    def __call__(self, text: str) -> str:
        text, self._context = (_cached if len(text) <= _MAX_CACHED_LENGTH else _on_one_line)(self._context, text)
        return text


def _on_one_line(context: str, text: str) -> tuple[str, str]:
    """`context` stands for all the text before. The result has the one for the text that follows."""
    text = context + text
    line = _WHITESPACE.sub(lambda found: found["string"] or (" " if found["kept"] else ""), text)
    return line[len(context) :], reopening(text) or ("," if text.endswith((",", ":")) else "")


# Most texts are single tokens, and the same ones come again and again.
_cached = lru_cache(maxsize=1 << 15)(_on_one_line)

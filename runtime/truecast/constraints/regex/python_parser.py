"""Reads the patterns of a Lark grammar, which mean what they do in Python's `re`."""

import unicodedata

from truecast.constraints.automata.charset import LAST_CODE_POINT, CharSet, chars
from truecast.constraints.regex.classes import python_shorthand
from truecast.constraints.regex.parser import RegexParser
from truecast.constraints.regex.syntax import Regex

_OCTAL = r"\\(0[0-7]{0,2}|[1-3][0-7]{2})"


class PythonRegexParser(RegexParser):
    """It also takes what llguidance adds for its Lark grammars: `\\p{L}`, `\\x{e9}`, POSIX classes and `&&`."""

    dialect = "Python's `re`"
    line_ends = chars("\n")
    known_flags = "aimsux"
    counts = r"\{([0-9]+|(?=,))(,([0-9]*))?\}"

    def _shorthand(self, letter: str) -> CharSet:
        return python_shorthand(letter, only_ascii="a" in self.flags)

    def _after_comments(self) -> str:
        while super()._after_comments() and self._take(r"\(\?#[^)]*\)"):
            pass
        return self._peek()

    def _atom(self) -> Regex:
        if self._take(f"(?={_OCTAL})"):  # which would be read as a backreference
            return self._cased(chars(chr(self._escaped_character())))
        return super()._atom()

    def _ends_union(self) -> bool:
        """A `]` at the start of a class is itself."""
        return self.position > self.class_start and super()._ends_union()

    def _escaped_character(self) -> int:
        if octal := self._take(_OCTAL):
            return int(octal[1], 8)
        if code := self._take(r"\\U([0-9a-fA-F]{8})"):
            if int(code[1], 16) > LAST_CODE_POINT:
                self._fail("a code point is above U+10FFFF")
            return int(code[1], 16)
        if named := self._take(r"\\N\{([^}]*)\}"):
            try:
                return ord(unicodedata.lookup(named[1]))
            except (KeyError, TypeError):
                self._fail("no character has this name")
        return ord("\a") if self._take(r"\\a") else super()._escaped_character()

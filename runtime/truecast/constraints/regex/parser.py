"""Reads ECMA-262 patterns over code points, with the lenient forms that browsers accept."""

import re
from functools import lru_cache
from typing import NoReturn

from truecast.constraints.automata.charset import ANY, LAST_CODE_POINT, NONE, CharSet, Range
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_DEPTH, MAX_PATTERN_CHARACTERS, MAX_REPEAT_COUNT
from truecast.constraints.regex.classes import LINE_ENDS, POSIX_CLASSES, SHORTHANDS, in_either_case, unicode_property
from truecast.constraints.regex.syntax import Anchor, Backreference, Capture, Concat, Either, Look, Regex, Repeat

_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_CONTROL_ESCAPES = {"t": 9, "n": 10, "v": 11, "f": 12, "r": 13, "b": 8, "0": 0}
_HEX = "[0-9a-fA-F]"
# Among other punctuation, as in [!&&*], it is only an ampersand that was typed twice.
_INTERSECTION = r"(?<![\[^])&&(?=[\[A-Za-z0-9]|\\[A-Za-z])"
# Each group takes several stack frames, both here and in the functions that walk the tree.
_MAX_GROUP_DEPTH = MAX_DEPTH // 4


@lru_cache(maxsize=512)
def parse_regex(pattern: str) -> Regex:
    return RegexParser(pattern).parse()


def _word_boundary(word: CharSet, negated: bool) -> Regex:
    return Either(
        tuple(
            Concat((Look(word, ahead=False, negated=outside), Look(word, ahead=True, negated=outside == negated)))
            for outside in (False, True)
        )
    )


class RegexParser:
    dialect = "ECMA-262"
    line_ends = LINE_ENDS
    known_flags = "imsux"
    counts = r"\{([0-9]+)(,([0-9]*))?\}"

    def __init__(self, pattern: str, flags: str = "") -> None:
        if len(pattern) > MAX_PATTERN_CHARACTERS:
            message = f"the pattern is longer than {MAX_PATTERN_CHARACTERS:,} characters"
            raise ConstraintError(message, hint="Shorten it.")
        self.pattern = pattern
        self.position = 0
        self.flags = flags
        self.depth = 0
        self.class_start = 0
        self.groups: list[str | None] = []

    def parse(self) -> Regex:
        while flags := self._take(rf"\(\?([{self.known_flags}]+)\)"):
            self.flags += flags[1]
        regex = self._alternatives()
        if self.position < len(self.pattern):
            self._fail("a `)` closes no group", "Write `\\)` for the character.")
        return regex

    def _take(self, token: str) -> re.Match[str] | None:
        found = re.compile(token, re.DOTALL).match(self.pattern, self.position)
        if found:
            self.position = found.end()
        return found

    def _peek(self) -> str:
        return self.pattern[self.position : self.position + 1]

    def _after_comments(self) -> str:
        if "x" in self.flags:
            self._take(r"(?:[ \t-\r]|#[^\n]*)*")
        return self._peek()

    def _fail(self, reason: str, hint: str = "") -> NoReturn:
        hint = hint or f"Patterns follow {self.dialect}."
        raise ConstraintError(f"invalid pattern: {reason}, near character {self.position + 1}", hint=hint)

    def _alternatives(self) -> Regex:
        options = [self._sequence()]
        while self._take(r"\|"):
            options.append(self._sequence())
        return options[0] if len(options) == 1 else Either(tuple(options))

    def _sequence(self) -> Regex:
        parts = []
        while self._after_comments() not in ("", "|", ")"):
            parts.append(self._quantified(self._atom()))
        return parts[0] if len(parts) == 1 else Concat(tuple(parts))

    def _quantified(self, atom: Regex) -> Regex:
        self._after_comments()
        if sign := self._take(r"[*+?]"):
            least, most = _QUANTIFIERS[sign[0]]
        elif counts := self._take(self.counts):
            least = self._count(counts[1] or "0")
            most = self._count(counts[3]) if counts[3] else None if counts[2] else least
            if most is not None and most < least:
                self._fail("the counts are out of order")
        elif self._take(r"\{,[0-9]+\}"):
            self._fail("`{,n}` means different things in different dialects", "Write `{0,n}`.")
        else:
            return atom
        self._take(r"\?")  # laziness changes which match is found, not whether there is one
        return Repeat(atom, least, most)

    def _count(self, digits: str) -> int:
        if float(digits) > MAX_REPEAT_COUNT:
            self._fail(f"a count is above {MAX_REPEAT_COUNT:,}", "Use `*` or `+`.")
        return int(float(digits))

    def _atom(self) -> Regex:
        if self._take(rf"[*+?]|{self.counts}"):
            self._fail("there is nothing to repeat", "Possessive quantifiers are not supported.")
        if anchor := self._take(r"[\^$]|\\[AZz]"):
            edge = Anchor.START if anchor[0] in ("^", r"\A") else Anchor.END
            if "m" in self.flags and len(anchor[0]) == 1:
                return Either((edge, Look(self.line_ends, ahead=edge is Anchor.END, negated=False)))
            return edge
        if self._take(r"\("):
            return self._group()
        if self._take(r"\["):
            return self._bracket()
        if self._take(r"\."):
            return ANY if "s" in self.flags else ~self.line_ends
        if boundary := self._take(r"\\[bB]"):
            return _word_boundary(self._shorthand("w"), negated=boundary[0] == r"\B")
        if reference := self._take(r"\\([1-9][0-9]?)|\\k<(\w+)>"):
            return self._backreference(reference[1], reference[2])
        member = self._member()
        return member if isinstance(member, CharSet) else self._cased(CharSet([(member, member)]))

    def _backreference(self, number: str | None, name: str | None) -> Regex:
        if number is not None and int(number) <= len(self.groups):
            return Backreference(int(number))
        if name is None or name not in self.groups:
            self._fail("a backreference names no earlier group")
        return Backreference(self.groups.index(name) + 1)

    def _enter(self) -> None:
        self.depth += 1
        if self.depth > _MAX_GROUP_DEPTH:
            self._fail(f"groups are nested more than {_MAX_GROUP_DEPTH} deep", "Flatten the pattern.")

    def _group(self) -> Regex:
        self._enter()
        outer_flags = self.flags
        look = self._take(r"\?(<?)([=!])")
        plain = None if look else self._take(rf"\?([{self.known_flags}]*)(?:-([imsx]+))?:")
        if plain:
            self.flags = "".join(set(self.flags + plain[1]).difference(plain[2] or ""))
        elif not look:
            name = self._take(r"\?P?<(\w+)>")
            if self._peek() == "?":
                self._fail(
                    "this kind of group is not supported",
                    "Flags are `i`, `m`, `s` and `x`, before all else, even `^`, or as `(?i:...)`.",
                )
            self.groups.append(name[1] if name else None)
        body = self._alternatives()
        if not self._take(r"\)"):
            self._fail("a group is not closed", "Write `\\(` for the character.")
        self.depth -= 1
        self.flags = outer_flags
        if look:
            return Look(body, ahead=not look[1], negated=look[2] == "!")
        return body if plain else Capture(body)

    def _bracket(self) -> CharSet:
        negated = self._take(r"\^")
        self.class_start = self.position
        found = self._union()
        while self._take(_INTERSECTION):
            found &= self._nested_bracket() | self._union()
        self._take(r"\]")
        return ~found if negated else found

    def _nested_bracket(self) -> CharSet:
        """In ECMA-262 a `[` in a class is itself. Only after `&&` does it open a class, as in Java and Rust."""
        if not self._take(r"\[(?!:\^?[a-z]+:\])"):
            return NONE
        self._enter()
        found = self._bracket()
        self.depth -= 1
        return found

    def _union(self) -> CharSet:
        ranges: list[Range] = []
        while not self._ends_union():
            members = [self._class_member()]
            if self._take(rf"-(?!\]|{_INTERSECTION})"):
                members += [ord("-"), self._class_member()]
            match members:
                case [int(low), _, int(high)]:
                    if high < low:
                        self._fail("a range is out of order")
                    ranges.append((low, high))
                case _:  # next to a class, as in [\w-.], a dash is a literal
                    for member in members:
                        ranges += member.ranges if isinstance(member, CharSet) else [(member, member)]
        return self._cased(CharSet(ranges))

    def _ends_union(self) -> bool:
        return bool(self._take(rf"(?=\]|{_INTERSECTION})"))

    def _class_member(self) -> CharSet | int:
        if not (posix := self._take(r"\[:(\^?)([a-z]+):\]")):
            return self._member()
        if posix[2] not in POSIX_CLASSES:
            self._fail(f"`{posix[0]}` is not a POSIX class", "Write `\\[` for the character.")
        return ~POSIX_CLASSES[posix[2]] if posix[1] else POSIX_CLASSES[posix[2]]

    def _cased(self, members: CharSet) -> CharSet:
        return in_either_case(members) if "i" in self.flags else members

    def _member(self) -> CharSet | int:
        """A named class, or one code point."""
        if plain := self._take(r"[^\\]"):
            return ord(plain[0])
        if shorthand := self._take(r"\\([dDwWsS])"):
            return self._shorthand(shorthand[1])
        if named := self._take(r"\\([pP])(?:\{([^}]*)\}|([A-Z]))"):
            members = unicode_property(named[2] or named[3] or "")
            if members is None:
                self._fail("there is no such Unicode property", "Try a category such as L, or a script such as Greek.")
            return members if named[1] == "p" else ~members
        return self._escaped_character()

    def _shorthand(self, letter: str) -> CharSet:
        return SHORTHANDS[letter]

    def _escaped_character(self) -> int:
        if pair := self._take(rf"\\u([dD][89abAB]{_HEX}{{2}})\\u([dD][c-fC-F]{_HEX}{{2}})"):
            return ord(bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be"))
        if code := self._take(rf"\\(?:x({_HEX}{{2}})|u({_HEX}{{4}})|[ux]\{{({_HEX}{{1,6}})\}})"):
            point = int(code[1] or code[2] or code[3], 16)
            if point > LAST_CODE_POINT:
                self._fail("a code point is above U+10FFFF")
            return point
        if control := self._take(r"\\c([A-Za-z])"):
            return ord(control[1]) % 32
        if named := self._take(r"\\([tnvfrb]|0(?![0-9]))"):
            return _CONTROL_ESCAPES[named[1]]
        if self.position + 1 >= len(self.pattern):
            self._fail("the pattern ends inside a class or an escape", "Write `\\[` and `\\\\` for the characters.")
        itself = self._take(r"\\([^A-Za-z0-9])")
        if itself is None:
            self._fail(f"`{self.pattern[self.position : self.position + 2]}` is not a known escape")
        return ord(itself[1])

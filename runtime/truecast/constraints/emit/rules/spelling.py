"""The rules for the characters of a JSON string."""

from truecast.constraints.automata.charset import ANY, ASCII, CharSet, between, chars
from truecast.constraints.cfg.expansion import expand
from truecast.constraints.cfg.rules import Builder, Rule, Star, Symbol, Symbols, doubled, one_of
from truecast.constraints.emit.spelling import ESCAPABLE, HEX, MUST_ESCAPE, SHORT_ESCAPES, escapes_of
from truecast.constraints.xgrammar.from_dfa import Spelling

_D = chars("dD")
_MAX_ESCAPED_RANGES = 8


def has_every_escape(members: CharSet) -> bool:
    """The escapes of a set with many ranges beyond ASCII, such as all letters, would need too many states."""
    return len((members - ASCII).ranges) <= _MAX_ESCAPED_RANGES


class JsonString(Spelling):
    """The spelling of the text of a JSON string, including its closing quote."""

    ending = ('"',)

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    def plain(self, members: CharSet) -> CharSet:
        return members - MUST_ESCAPE

    def special(self, members: CharSet) -> list[Symbols]:
        if members != ANY:
            members = members & ESCAPABLE if has_every_escape(members) else members & ESCAPABLE & ASCII
        return [("\\", self._builder.rule("escape", members, lambda: self._escapes(members)))] if members else []

    def anything(self, then: Symbols = ()) -> int:
        """Return the rule for any text, its closing quote, and `then`.

        It is by far the most used, so it has its own escape rule, which includes the text after the escape.
        """

        def alternatives() -> Rule:
            run, text = Star(self.plain(ANY)), self.anything(then)
            escapes = [(*sequence, text) for sequence in self._escapes(ANY, last=HEX)]
            return [(run, '"', *then), (run, "\\", self._builder.choice("escape", *escapes))]

        return self._builder.rule("text", (ANY, then), alternatives)

    def one(self, members: CharSet, following: int) -> Rule:
        """Return the alternatives for one of `members`, followed by the rule `following`."""
        plain = [(one_of(self.plain(members)),)] if self.plain(members) else []
        return [(*sequence, following) for sequence in plain + self.special(members)]

    def _escapes(self, members: CharSet, last: Symbol | None = None) -> Rule:
        """Return the alternatives for what follows a backslash. `last` replaces the last of the four hex digits."""
        short = chars("".join(letter for character, letter in SHORT_ESCAPES.items() if character in members))
        sequences: Rule = [(one_of(short),)] if short else []
        digit = self._builder.choice("hex", (HEX,))  # each inline digit would cost a token mask
        if members == ANY:
            return [*sequences, ("u", HEX - _D, digit, digit, last or digit), *_from_d(digit, last or digit)]
        for high in range(8):
            low = "".join(f"{each:x}{each:X}" for each in range(16) if chr(16 * high + each) in members)
            sequences += [(f"u00{high}", one_of(chars(low)))] if low else []
        if members - ASCII and ~ASCII - members:
            sequences.append(expand(self._builder, escapes_of(members - ASCII), doubled))
        elif members - ASCII:
            sequences += [
                ("u00", HEX - between("0", "7"), digit),
                ("u0", HEX - chars("0"), digit, digit),
                ("u", HEX - _D - chars("0"), digit, digit, digit),
                *_from_d(digit, digit),
            ]
        return sequences


def _from_d(digit: Symbol, last: Symbol) -> Rule:
    """Return the escapes whose code begins with D. A surrogate is allowed only as part of a pair."""
    return [
        ("u", _D, between("0", "7"), digit, last),
        ("u", _D, chars("89abAB"), digit, digit, "\\u", _D, chars("cdefCDEF"), digit, last),
    ]

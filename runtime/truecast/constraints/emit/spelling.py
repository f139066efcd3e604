"""How JSON spells characters and constants."""

import json
from decimal import Decimal

from truecast.constraints.automata.charset import ANY, ASCII, DIGITS, CharSet, between, chars
from truecast.constraints.ebnf.from_dfa import Spelling
from truecast.constraints.ebnf.grammar import Builder, Rule, Sequence, Star, one_of
from truecast.constraints.schema.cases import Scalar

_CONTROL = between("\x00", "\x1f")
_MUST_ESCAPE = _CONTROL | chars('"\\')
_SHORT_ESCAPES = dict(zip('"\\/\b\f\n\r\t', '"\\/bfnrt', strict=True))
_HEX = DIGITS | chars("abcdefABCDEF")
_D = chars("dD")
_LONGEST_PLAIN_NUMBER = 21  # digits; JavaScript too turns to an exponent here


def spellings(value: Scalar) -> list[str]:
    if not isinstance(value, Decimal):
        return [json.dumps(value, ensure_ascii=False)]
    forms = [format(value, "f") if abs(value.adjusted()) < _LONGEST_PLAIN_NUMBER else str(value)]
    if value == value.to_integral_value():
        forms.append(str(int(value)))
    if Decimal(shortest := repr(float(value))) == value:
        forms.append(shortest)
    return list(dict.fromkeys(forms))


def inside_quotes(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


class JsonString(Spelling):
    """The text of a string, and its closing quote.

    Where any character may stand, so may any escape. Elsewhere a character is escaped only if JSON requires it, or if
    it is not ASCII and the others of that kind may stand there too.
    """

    ending = ('"',)

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    def plain(self, members: CharSet) -> CharSet:
        return members - _MUST_ESCAPE

    def special(self, members: CharSet) -> list[Sequence]:
        if members != ANY:
            members = members & _MUST_ESCAPE if ~ASCII - members else members - (ASCII - _MUST_ESCAPE)
        return [("\\", self._builder.rule("escape", members, lambda: self._escapes(members)))] if members else []

    def anything(self) -> int:
        def alternatives() -> Rule:
            run, escape = Star(self.plain(ANY)), self._builder.rule("escape", ANY, lambda: self._escapes(ANY))
            return [(run, '"'), (run, "\\", escape, self.anything())]

        return self._builder.rule("text", ANY, alternatives)

    def one(self, members: CharSet, following: int) -> Rule:
        """One of `members`, then the rule `following`."""
        plain = [(one_of(self.plain(members)),)] if self.plain(members) else []
        return [(*way, following) for way in plain + self.special(members)]

    def _escapes(self, members: CharSet) -> Rule:
        """What follows the backslash."""
        short = chars("".join(letter for character, letter in _SHORT_ESCAPES.items() if character in members))
        ways: Rule = [(one_of(short),)] if short else []
        if members == ANY:
            ways.append(("u00", between("0", "7"), self._hex()))
        else:
            for high in (0, 1):
                low = "".join(f"{digit:x}{digit:X}" for digit in range(16) if chr(16 * high + digit) in members)
                ways += [(f"u00{high}", one_of(chars(low)))] if low else []
        return [*ways, ("u", self._beyond_ascii())] if members - ASCII else ways

    def _hex(self) -> int:
        """One rule for every place, since a digit in place costs a mask, and these escapes are rare."""
        return self._builder.choice("hex", (_HEX,))

    def _beyond_ascii(self) -> int:
        """The four digits of a character that is not ASCII. Half of a surrogate pair must have its other half."""
        digit = self._hex()
        return self._builder.choice(
            "code",
            ("00", _HEX - between("0", "7"), digit),
            ("0", _HEX - chars("0"), digit, digit),
            (_HEX - _D - chars("0"), digit, digit, digit),
            (_D, between("0", "7"), digit, digit),
            (_D, chars("89abAB"), digit, digit, "\\u", _D, chars("cdefCDEF"), digit, digit),
        )

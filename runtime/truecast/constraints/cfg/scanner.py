"""The scanner that the parsers of EBNF and Lark build on."""

import re
from typing import NoReturn

from truecast.constraints.errors import ConstraintError


class Scanner:
    """A token's kind is the name of the group that matches it. `hint` is given where no token does."""

    def __init__(self, text: str, space: re.Pattern[str], token: re.Pattern[str], hint: str) -> None:
        self.text = text
        self._space, self._token, self._hint = space, token, hint
        self.kind = self.value = ""
        self.start = self.end = 0

    def fail(self, reason: str, hint: str = "", at: int | None = None) -> NoReturn:
        raise ConstraintError.in_grammar(self.text, self.start if at is None else at, reason, hint)

    def _advance(self) -> str:
        """Move to the next token, and return the text of this one."""
        value = self.value
        space = self._space.match(self.text, self.end)
        self.start = space.end() if space else self.end
        token = self._token.match(self.text, self.start)
        if token is None or token.lastgroup is None:
            self.fail(f"unexpected {self.text[self.start]!r}", self._hint)
        self.kind, self.value, self.end = token.lastgroup, token[token.lastgroup], token.end()
        return value

    def _take(self, sign: str) -> bool:
        found = self.kind == "sign" and self.value == sign
        if found:
            self._advance()
        return found

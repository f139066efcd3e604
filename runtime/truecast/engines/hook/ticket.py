"""What the server tells the hook about one request. An engine passes on only a grammar's text, so it goes in there."""

import json
from collections.abc import Sequence
from typing import NamedTuple, Self

from truecast.constraints.options import Backend
from truecast.grammars.compiled import CompiledGrammar, Lifetime

_COMMENT = "# truecast "


class Ticket(NamedTuple):
    request: str
    """The name under which a fault of its masks is reported."""

    key: str
    backend: Backend
    lifetime: Lifetime
    resume: Sequence[int]

    @classmethod
    def of(cls, request: str, grammar: CompiledGrammar, resume: Sequence[int] = ()) -> Self:
        return cls(request, grammar.key, grammar.backend, grammar.lifetime, list(resume))

    def attach(self, text: str) -> str:
        """Put the ticket before the text, as a comment of EBNF."""
        return f"{_COMMENT}{json.dumps(self, separators=(',', ':'))}\n{text}"

    @classmethod
    def detach(cls, attached: str) -> tuple[Self, str]:
        """Text without a ticket is from a server that has not seen the hook's report, and so sends only plain EBNF."""
        if not attached.startswith(_COMMENT):
            return cls("", "", "xgrammar", Lifetime.SHARED, ()), attached
        comment, _, text = attached.partition("\n")
        request, key, backend, lifetime, resume = json.loads(comment.removeprefix(_COMMENT))
        return cls(request, key, backend, Lifetime(lifetime), resume), text

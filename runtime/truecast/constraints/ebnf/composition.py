"""One grammar from several."""

from collections.abc import Mapping

from truecast.constraints.ebnf.finish import finish
from truecast.constraints.ebnf.grammar import Builder
from truecast.constraints.ebnf.parser import read_rules
from truecast.constraints.ebnf.simplify import simplify


def combine(outer: str, parts: Mapping[str, str]) -> str:
    """The grammar `outer`, in which the name of each part is a rule that matches what that part's grammar does.

    Identical rules are shared, and lookaheads are worked out afresh. Raises ConstraintError if the whole is too large.
    """
    builder = Builder()
    roots = {ebnf: read_rules(ebnf, builder)["root"] for ebnf in dict.fromkeys(parts.values())}
    root = read_rules(outer, builder, {name: roots[ebnf] for name, ebnf in parts.items()})["root"]
    return finish(simplify(builder.finish((root,)))).ebnf

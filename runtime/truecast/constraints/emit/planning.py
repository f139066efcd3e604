"""Compiles a schema to the most exact grammar that stays under the cost ceiling."""

from dataclasses import replace
from typing import NamedTuple

from truecast.constraints.ebnf.analysis import shortest_derivations
from truecast.constraints.ebnf.cost import Cost, estimate
from truecast.constraints.ebnf.finish import Compiled, finish
from truecast.constraints.ebnf.grammar import ROOT, Builder, Grammar
from truecast.constraints.ebnf.simplify import simplify
from truecast.constraints.emit.allowance import Allowance
from truecast.constraints.emit.languages import Languages
from truecast.constraints.emit.values import Values
from truecast.constraints.emit.workbench import Workbench
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import Effort, TooComplexError
from truecast.constraints.schema.cases import demand
from truecast.constraints.schema.emptiness import explain_emptiness
from truecast.constraints.schema.nodes import Node
from truecast.constraints.schema.resolve import resolve
from truecast.constraints.schema.simplify import Simplifier

_FEWER_BRANCHES = 8


class _Draft(NamedTuple):
    grammar: Grammar
    checked: tuple[str, ...]
    cost: Cost


def compile_schema(text: str, effort: Effort, *, extra_keys: bool) -> Compiled:
    """Where combinators make the grammar too costly, ever more of them are left to the validator."""
    root = resolve(text)[0]
    languages = Languages()
    draft = None
    for simplifier in (Simplifier(effort.branches), Simplifier(_FEWER_BRANCHES), Simplifier(1, negate=False)):
        try:
            draft = _draft(root, Workbench(simplifier, languages, Allowance(effort), effort, extra_keys))
        except (TooComplexError, RecursionError):
            continue
        if draft.cost.share_of(effort) <= 1 + effort.reserve or not simplifier.has_split:
            break
    if draft is None:
        raise ConstraintError("the schema has too many cases to compile", hint="Split it, or use fewer combinators.")
    return finish(*draft)


def _draft(root: Node, bench: Workbench) -> _Draft:
    """Grants wishes as they come. Only if they do not all fit is there a second pass."""
    draft = _write(root, bench)
    allowance = bench.allowance
    if allowance.has_refused or (draft.cost.share_of(bench.effort) > 1 and allowance.spent != Cost()):
        draft = _write(root, _afresh(bench, allowance.replanned(base=draft.cost - allowance.spent)))
    if draft.grammar.rules[ROOT]:
        return draft
    if bench.extra_keys:
        raise _refusal(root, Values(_afresh(bench, allowance)))
    # It may be that only a key which the schema does not name satisfies it.
    return _draft(root, replace(_afresh(bench, Allowance(bench.effort)), extra_keys=True))


def _afresh(bench: Workbench, allowance: Allowance) -> Workbench:
    return replace(bench, allowance=allowance, builder=Builder(), checked=set())


def _write(root: Node, bench: Workbench) -> _Draft:
    grammar = simplify(bench.builder.finish((Values(bench).rule(demand(root)),)))
    return _Draft(grammar, tuple(sorted(bench.checked)), estimate(grammar))


def _refusal(root: Node, values: Values) -> ConstraintError:
    productive = shortest_derivations(values.bench.builder.finish((values.rule(demand(root)),)))
    return explain_emptiness(root, values.bench.simplifier, lambda demands: values.rule(demands) in productive)

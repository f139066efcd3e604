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
from truecast.constraints.limits import MAX_COPIES, Effort, TooComplexError
from truecast.constraints.schema.cases import demand
from truecast.constraints.schema.emptiness import explain_emptiness
from truecast.constraints.schema.nodes import Node
from truecast.constraints.schema.resolve import resolve
from truecast.constraints.schema.simplify import Simplifier

_FEWER_BRANCHES = 8
_WORTHWHILE_SAVING = 0.75
_KEYS_PER_RULE = (8, 64, 1024)
_TOLERANCES = (1.0, 1.1, 1.1)  # prices are estimates, so a plan can overshoot, and is then corrected


class _Draft(NamedTuple):
    grammar: Grammar
    checked: tuple[str, ...]
    cost: Cost


def compile_schema(text: str, effort: Effort, *, extra_keys: bool) -> Compiled:
    root = resolve(text)[0]
    bench, draft = _with_affordable_combinators(root, effort, extra_keys)
    for keys_per_rule in _KEYS_PER_RULE:
        if draft.cost.copies > MAX_COPIES:
            draft = _draft(root, replace(_afresh(bench, Allowance(effort)), keys_per_rule=keys_per_rule))
    return finish(*draft)


def _with_affordable_combinators(root: Node, effort: Effort, extra_keys: bool) -> tuple[Workbench, _Draft]:
    """Where combinators make the grammar too costly, ever more of them are left to the validator."""
    languages = Languages()
    best: tuple[Workbench, _Draft] | None = None
    for simplifier in (Simplifier(effort.branches), Simplifier(_FEWER_BRANCHES), Simplifier(1, negate=False)):
        bench = Workbench(simplifier, languages, Allowance(effort), effort, extra_keys)
        try:
            draft = _draft(root, bench)
        except (TooComplexError, RecursionError):
            continue
        share = draft.cost.share_of(effort)
        if best is None or share < best[1].cost.share_of(effort) * _WORTHWHILE_SAVING:
            best = bench, draft
        if share <= 1 + effort.reserve or not simplifier.has_split:
            break
    if best is None:
        raise ConstraintError("the schema has too many cases to compile", hint="Split it, or use fewer combinators.")
    return best


def _draft(root: Node, bench: Workbench) -> _Draft:
    """Grants wishes as they come. Only if they do not all fit are they weighed, and the grammar written again."""
    draft, allowance = _write(root, bench), bench.allowance
    for tolerance in _TOLERANCES:
        is_too_costly = draft.cost.share_of(bench.effort) > tolerance and allowance.spent != Cost()
        if not (is_too_costly or (allowance is bench.allowance and allowance.has_refused)):
            break
        earlier, allowance = allowance, allowance.replanned(base=draft.cost - allowance.spent)
        if allowance.granted != earlier.granted:
            draft = _write(root, _afresh(bench, allowance))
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
    grammar = values.bench.builder.finish((values.rule(demand(root)),))
    barren = set(range(len(grammar.rules))).difference(shortest_derivations(grammar))
    return explain_emptiness(root, values.bench.simplifier, lambda demands: values.rule(demands) not in barren)

"""Compiles a schema to the most exact grammar that stays under the cost ceiling."""

from truecast.constraints.ebnf.analysis import shortest_derivations
from truecast.constraints.ebnf.cost import Cost, estimate
from truecast.constraints.ebnf.finish import Compiled, finish
from truecast.constraints.ebnf.grammar import ROOT
from truecast.constraints.ebnf.simplify import simplify
from truecast.constraints.emit.allowance import Allowance
from truecast.constraints.emit.languages import Languages
from truecast.constraints.emit.values import value_rule
from truecast.constraints.emit.workbench import Workbench
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import Effort, TooComplexError
from truecast.constraints.schema.cases import demand
from truecast.constraints.schema.emptiness import explain_emptiness
from truecast.constraints.schema.nodes import Node
from truecast.constraints.schema.resolve import resolve
from truecast.constraints.schema.simplify import Simplifier


def compile_schema(text: str, effort: Effort, *, extra_keys: bool) -> Compiled:
    root = resolve(text)[0]
    languages = Languages()
    for negate in (True, False):
        simplifier = Simplifier(effort.branches, negate=negate)
        try:
            compiled = _compile(root, simplifier, languages, effort, extra_keys)
            if compiled is None and not extra_keys:  # it may be that only a key which it does not name satisfies it
                compiled = _compile(root, simplifier, languages, effort, extra_keys=True)
            if compiled is None:
                raise _refusal(
                    root, Workbench(simplifier, languages, Allowance(effort, Cost()), effort, extra_keys=True)
                )
        except (TooComplexError, RecursionError):
            continue
        return compiled
    raise ConstraintError(
        "the schema's combinators multiply into too many cases", hint="Use fewer `allOf` and `anyOf` together."
    )


def _compile(
    root: Node, simplifier: Simplifier, languages: Languages, effort: Effort, extra_keys: bool
) -> Compiled | None:
    """None if the grammar matches nothing."""
    allowance = Allowance(effort, Cost())
    for is_planned in (False, True):
        bench = Workbench(simplifier, languages, allowance, effort, extra_keys)
        grammar = simplify(bench.builder.finish((value_rule(bench, demand(root)),)))
        cost = estimate(grammar)
        is_settled = not allowance.has_refused and (cost.share_of(effort) <= 1 or allowance.spent == Cost())
        if is_planned or is_settled:
            break
        allowance = allowance.replanned(base=cost - allowance.spent)
    return finish(grammar, tuple(sorted(bench.checked)), cost) if grammar.rules[ROOT] else None


def _refusal(root: Node, bench: Workbench) -> ConstraintError:
    productive = shortest_derivations(bench.builder.finish((value_rule(bench, demand(root)),)))
    return explain_emptiness(root, bench.simplifier, lambda demands: value_rule(bench, demands) in productive)

"""Compiles a schema for one backend, and chooses the backend if the caller leaves that open."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from truecast.constraints.cfg.analysis import prune, shortest_derivations
from truecast.constraints.cfg.rules import ROOT, Builder, Grammar
from truecast.constraints.emit.budget import CostBudget
from truecast.constraints.emit.context import EmitContext
from truecast.constraints.emit.languages import Languages
from truecast.constraints.emit.rules.values import RuleValues
from truecast.constraints.emit.shaping import Shaping, shaping_of
from truecast.constraints.emit.terminals.markup import arguments_writer
from truecast.constraints.emit.terminals.values import TerminalValues
from truecast.constraints.emit.values import Values
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import (
    MAX_COPIES,
    MAX_LINE_BREAKS,
    MAX_RULES_FOR_ALL_CASES,
    MAX_SYMBOLS_FOR_ALL_CASES,
    UNLIMITED,
    CostCeiling,
    TooComplexError,
)
from truecast.constraints.options import Options
from truecast.constraints.schema.cases import IMPOSSIBLE, Arrays, Conjunction, Objects, conjunction_of
from truecast.constraints.schema.nodes import Node
from truecast.constraints.schema.resolve import resolve
from truecast.constraints.schema.simplify import Simplifier
from truecast.constraints.translation import Translation, require_an_answer
from truecast.constraints.xgrammar.cost import Cost, estimate
from truecast.constraints.xgrammar.finish import finish
from truecast.constraints.xgrammar.simplify import simplify

_FEWER_BRANCHES = 8
_WORTHWHILE_SAVING = 0.75
_KEYS_PER_RULE = (8, 64, 1024)
_TOLERANCES = (1.0, 1.1, 1.1)  # costs are estimates, so a plan can exceed the ceiling and need replanning


class _Candidate(NamedTuple):
    grammar: Grammar
    checked: tuple[str, ...]
    cost: Cost
    shaping: Shaping | None


def compile_schema(text: str, options: Options) -> Translation:
    root = resolve(text)[0]
    if options.backend == "xgrammar":
        try:
            return _for_xgrammar(root, options)
        except ConstraintError:
            if not options.style.rewritten:
                raise
        # The plain form alone may still be within XGrammar's limits.
        return _for_xgrammar(root, options._replace(style=options.style._replace(rewritten=False)))
    context, compiled = _for_llguidance(root, options)
    if options.backend == "auto" and not context.needs_llguidance:
        return _held_whole_by_xgrammar(root, context, options.ceiling.preferred) or compiled
    return compiled


def _for_llguidance(root: Node, options: Options) -> tuple[EmitContext, Translation]:
    """While combinators make the grammar too large, retry with more of them left to the validator."""
    languages = Languages()
    for simplifier in _simplifiers(options.ceiling):
        context = EmitContext(
            simplifier, languages, CostBudget(UNLIMITED), UNLIMITED, options.style, options.extra_keys, options.embedded
        )
        try:
            context.shaping = _shaping(root, context)
            grammar = prune(_emit(root, _terminal_values(context, options)))
            if not grammar.rules[ROOT] and not context.extra_keys:
                context = replace(_reset_context(context, context.budget), extra_keys=True, shaping=None)
                grammar = prune(_emit(root, _terminal_values(context, options)))
        except (TooComplexError, RecursionError):
            continue
        if not grammar.rules[ROOT]:
            raise _unsatisfiable_error(root, TerminalValues(_reset_context(context, context.budget)))
        if _has_room(grammar) or not simplifier.has_split or simplifier.is_minimal:
            require_an_answer(grammar)
            return context, _with_shapes(
                Translation("llguidance", grammar, tuple(sorted(context.checked))), context.shaping
            )
    raise _too_many_cases()


def _has_room(grammar: Grammar) -> bool:
    symbols = sum(len(alternative) for rule in grammar.rules for alternative in rule)
    return len(grammar.rules) <= MAX_RULES_FOR_ALL_CASES and symbols <= MAX_SYMBOLS_FOR_ALL_CASES


def _shaping(root: Node, context: EmitContext) -> Shaping | None:
    if context.style.rewritten and not context.extra_keys:
        with suppress(TooComplexError):
            return shaping_of(conjunction_of(root), context.simplifier)
    return None


def _with_shapes(translation: Translation, shaping: Shaping | None) -> Translation:
    return replace(translation, shapes=shaping.shapes) if shaping else translation


def _terminal_values(context: EmitContext, options: Options) -> Values:
    return TerminalValues(context) if options.markup is None else arguments_writer(context, options.markup)


def _held_whole_by_xgrammar(root: Node, other: EmitContext, ceiling: CostCeiling) -> Translation | None:
    """Return XGrammar's grammar, if it is quick to compile and enforces all that the one built in `other` does."""
    context = replace(_reset_context(other, CostBudget(ceiling)), ceiling=ceiling, languages=Languages())
    try:
        grammar = _emit(root, RuleValues(context))
        if context.needs_llguidance or context.budget.has_downgraded or not context.checked <= other.checked:
            return None
        compiled = finish(simplify(grammar), tuple(sorted(context.checked)))
    except (TooComplexError, RecursionError, ConstraintError):
        return None
    return _with_shapes(compiled, context.shaping) if compiled.cost.share_of(ceiling) <= 1 else None


def _for_xgrammar(root: Node, options: Options) -> Translation:
    """Return the most exact grammar that stays under the cost ceiling."""
    ceiling = options.ceiling
    context, candidate = _with_affordable_combinators(root, options)
    for keys_per_rule in _KEYS_PER_RULE:
        if candidate.cost.copies > MAX_COPIES:
            candidate = _build_within_budget(
                root, replace(_reset_context(context, CostBudget(ceiling)), keys_per_rule=keys_per_rule)
            )
    return _with_shapes(finish(candidate.grammar, candidate.checked, candidate.cost), candidate.shaping)


def _simplifiers(ceiling: CostCeiling) -> Iterator[Simplifier]:
    yield Simplifier(ceiling.branches)
    yield Simplifier(_FEWER_BRANCHES)
    yield Simplifier(1, negate=False)


def _too_many_cases() -> ConstraintError:
    return ConstraintError("the schema has too many cases to compile", hint="Split it, or use fewer combinators.")


def _with_affordable_combinators(root: Node, options: Options) -> tuple[EmitContext, _Candidate]:
    """Build the grammar. While combinators make it too costly, retry with more of them left to the validator."""
    languages, ceiling = Languages(), options.ceiling
    best: tuple[EmitContext, _Candidate] | None = None
    for simplifier in _simplifiers(ceiling):
        context = EmitContext(
            simplifier, languages, CostBudget(ceiling), ceiling, options.style, options.extra_keys, options.embedded
        )
        try:
            context.shaping = _shaping(root, context)
            candidate = _build_within_budget(root, context)
        except (TooComplexError, RecursionError):
            continue
        share = candidate.cost.share_of(ceiling)
        if best is None or share < best[1].cost.share_of(ceiling) * _WORTHWHILE_SAVING:
            best = context, candidate
        if share <= 1 + ceiling.reserve or not simplifier.has_split:
            break
    if best is None:
        raise _too_many_cases()
    return best


def _build_within_budget(root: Node, context: EmitContext) -> _Candidate:
    """Build the grammar, serving cost requests as they arrive. If they do not all fit, replan and build it again."""
    candidate, budget = _write(root, context), context.budget
    for tolerance in _TOLERANCES:
        is_too_costly = candidate.cost.share_of(context.ceiling) > tolerance and budget.spent != Cost()
        if not (is_too_costly or (budget is context.budget and budget.has_downgraded)):
            break
        earlier, budget = budget, budget.replanned(base=candidate.cost - budget.spent)
        if budget.choices != earlier.choices:
            candidate = _write(root, _reset_context(context, budget))
    if candidate.grammar.rules[ROOT]:
        return candidate
    if context.extra_keys:
        raise _unsatisfiable_error(root, RuleValues(_reset_context(context, budget)))
    # The grammar is empty. Perhaps only objects with a key that the schema does not name are valid, so allow those.
    return _build_within_budget(
        root, replace(_reset_context(context, CostBudget(context.ceiling)), extra_keys=True, shaping=None)
    )


def _reset_context(context: EmitContext, budget: CostBudget) -> EmitContext:
    return replace(context, budget=budget, builder=Builder(), checked=set(), needs_llguidance=False)


def _emit(root: Node, values: Values) -> Grammar:
    context, value = values.context, values.rule(conjunction_of(root))
    if context.embedded or not context.style.indentation:
        return context.builder.finish((value,))
    # Many vocabularies have tokens such as `"}\n`. Without them, a model would rather go on than end the value.
    return context.builder.finish(
        (
            value,
            context.builder.choice("end", *(("\n" * count,) if count else () for count in range(MAX_LINE_BREAKS + 1))),
        )
    )


def _write(root: Node, context: EmitContext) -> _Candidate:
    grammar = simplify(_emit(root, RuleValues(context)))
    return _Candidate(grammar, tuple(sorted(context.checked)), estimate(grammar), context.shaping)


def _unsatisfiable_error(root: Node, values: Values) -> ConstraintError:
    grammar = prune(_emit(root, values))
    unproductive = set(range(len(grammar.rules))).difference(shortest_derivations(grammar))
    return explain_emptiness(
        root, values.context.simplifier, lambda conjunction: values.rule(conjunction) not in unproductive
    )


def explain_emptiness(root: Node, simplifier: Simplifier, has_value: Callable[[Conjunction], bool]) -> ConstraintError:
    """Return the error for a schema that no value satisfies. It points to the innermost impossible required value."""
    path: dict[Conjunction, None] = {}
    conjunction, pointer = conjunction_of(root), root.pointer
    while conjunction not in path:
        path[conjunction] = None
        pointer = conjunction[0].node.pointer if conjunction is not IMPOSSIBLE else pointer
        inner = next((each for each in _needed(simplifier, conjunction) if not has_value(each)), None)
        if inner is None:
            return ConstraintError("no value satisfies the schema", pointer, "Its keywords contradict each other here.")
        conjunction = inner
    return ConstraintError(
        "no finite value satisfies the schema", pointer, "Give the recursion a base case: an optional key, or null."
    )


def _needed(simplifier: Simplifier, conjunction: Conjunction) -> Iterator[Conjunction]:
    for case in simplifier.cases(conjunction):
        if isinstance(case, Objects):
            yield from (case.members[name] for name in case.required)
        elif isinstance(case, Arrays):
            yield from map(case.item, range(min(case.length.least, len(case.prefix) + 1)))

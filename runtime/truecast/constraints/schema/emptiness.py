"""Finds the place that leaves a schema with no value."""

from collections.abc import Callable, Iterator

from truecast.constraints.errors import ConstraintError
from truecast.constraints.schema.cases import IMPOSSIBLE, Arrays, Demands, Objects, demand
from truecast.constraints.schema.nodes import Node
from truecast.constraints.schema.simplify import Simplifier


def explain_emptiness(root: Node, simplifier: Simplifier, has_value: Callable[[Demands], bool]) -> ConstraintError:
    """Follows the values that must be there and cannot, down to the innermost."""
    path: dict[Demands, None] = {}
    demands, pointer = demand(root), root.pointer
    while demands not in path:
        path[demands] = None
        pointer = demands[0].node.pointer if demands is not IMPOSSIBLE else pointer
        inner = next((each for each in _needed(simplifier, demands) if not has_value(each)), None)
        if inner is None:
            return ConstraintError("no value satisfies the schema", pointer, "Its keywords contradict each other here.")
        demands = inner
    return ConstraintError(
        "no finite value satisfies the schema", pointer, "Give the recursion a way out: an optional key, or null."
    )


def _needed(simplifier: Simplifier, demands: Demands) -> Iterator[Demands]:
    for case in simplifier.cases(demands):
        if isinstance(case, Objects):
            yield from (case.members[name] for name in case.required)
        elif isinstance(case, Arrays):
            yield from map(case.item, range(min(case.length.least, len(case.prefix) + 1)))

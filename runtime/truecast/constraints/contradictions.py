"""Finds the subschemas that no value satisfies by mistake. A schema with an optional one still compiles."""

from collections.abc import Iterator

from truecast.constraints.emit.examples import grammar_of
from truecast.constraints.limits import TooComplexError
from truecast.constraints.schema.cases import ANY_COUNT, IMPOSSIBLE, Case, Objects, Strings, conjunction_of
from truecast.constraints.schema.nodes import Node
from truecast.constraints.schema.simplify import Simplifier


def unwritable_parts(node: Node, simplifier: Simplifier) -> Iterator[Node]:
    """Those of this node's properties and items. Raises TooComplexError."""

    def is_contradiction(part: Node) -> bool:
        return not _forbids(part) and _has_no_value(part, simplifier)

    others = [node.keywords[keyword] for keyword in ("items", "additionalProperties") if keyword in node.keywords]
    for part in (*node.keywords.get("properties", {}).values(), *node.keywords.get("prefixItems", ()), *others):
        branches = part.keywords.get("anyOf", ())
        is_only_null = any(map(is_contradiction, branches)) and all(
            is_contradiction(each) or {case.kind for case in simplifier.cases(conjunction_of(each))} <= {"null"}
            for each in branches
        )
        if is_only_null or is_contradiction(part):
            yield part


def _has_no_value(node: Node, simplifier: Simplifier) -> bool:
    conjunction = conjunction_of(node)
    cases = [case for case in simplifier.cases(conjunction) if not _requires_a_forbidden_key(case)]
    if not cases or not all(map(_has_rival_keywords, cases)):
        return not cases
    try:
        return grammar_of(conjunction, simplifier) is None
    except TooComplexError:
        return False


def _requires_a_forbidden_key(case: Case) -> bool:
    return isinstance(case, Objects) and any(case.members[name] == IMPOSSIBLE for name in case.required)


def _has_rival_keywords(case: Case) -> bool:
    """Only a string's grammar shows whether its pattern, its format and its length agree."""
    return isinstance(case, Strings) and not case.quotes and len(case.forms) + (case.length != ANY_COUNT) > 1


def _forbids(node: Node) -> bool:
    """`false` and `not` are how an author forbids a key on purpose."""
    return node.written is False or "not" in node.keywords or any(map(_forbids, node.applied_in_place()))

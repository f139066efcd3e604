"""Finds labels that no answer could equal, since they would be counted as the model's mistakes."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from truecast.constraints.schema.cases import QUOTE
from truecast.constraints.schema.nodes import Node
from truecast.constraints.schema.subschemas import binding_nodes, item_nodes, member_names, member_nodes, possible_nodes
from truecast.constraints.spans import exact_spans
from truecast.measure.cases import Case
from truecast.measure.schema import Schema
from truecast.measure.spelling import Comparison, Difference
from truecast.spec.documents import DocumentError

NAMED_LABELS = 3


def check_expectations(located: Sequence[tuple[str, Case]], schema: Schema, comparison: Comparison) -> None:
    """Raises DocumentError for the first label that the schema rules out."""
    for place, case in located:
        if not case.expected:
            raise DocumentError(f"{place}: expected: give the right value of at least one field")
        try:
            problem = next(_Checker(schema, comparison).problems(case.expected, schema.nodes[:1], "expected"), None)
        except (ValueError, RecursionError) as error:
            problem = f"expected: {error}"
        if problem:
            raise DocumentError(f"{place}: {problem}")


@dataclass(frozen=True)
class _Checker:
    schema: Schema
    comparison: Comparison

    def problems(self, value: Any, nodes: list[Node], place: str) -> Iterator[str]:
        """Yield the reasons why no valid answer could contain `value`.

        An expected object may list only some fields, so its members are checked one by one. Null may stand for a
        missing field.
        """
        if isinstance(value, dict):
            possible = possible_nodes(nodes)
            names = member_names(possible)
            for key, member in value.items():
                if names and key not in names and not any(map(_allows_other_keys, possible)):
                    hint = "".join(f" (did you mean {name}?)" for name in difflib.get_close_matches(key, names, n=1))
                    yield f"{place}.{key}: the schema has no such property{hint}"
                yield from self.problems(member, member_nodes(binding_nodes(nodes), key), f"{place}.{key}")
        elif value is not None and (violation := self._violation(value, nodes, self.comparison)):
            would_do = not self._violation(value, nodes, Comparison(frozenset(Difference)))
            hint = "; --ignore can leave its spelling aside" if would_do else ""
            yield f"{place}: {violation}, so no valid answer could be right{hint}"

    def _violation(self, value: Any, nodes: list[Node], comparison: Comparison) -> str | None:
        value = self._respelt(value, nodes, comparison)
        return next(filter(None, (self.schema.explain_violation(value, node) for node in nodes)), None)

    def _respelt(self, value: Any, nodes: list[Node], comparison: Comparison) -> Any:
        """The value as the schema wants it, if that is the same under the comparison."""
        possible = possible_nodes(nodes)
        if isinstance(value, list):
            return [self._respelt(each, item_nodes(possible), comparison) for each in value]
        if isinstance(value, dict):
            members = ((key, each, member_nodes(possible, key)) for key, each in value.items())
            return {
                key: self._respelt(each, inner, comparison)
                for key, each, inner in members
                if not self.schema.stands_for_absent(each, inner)
            }
        forms = [value, *comparison.respellings(value)]
        forms += (each for node in possible for each in node.keywords.get("enum", [node.keywords.get("const")]))
        if isinstance(value, str):
            forms += (value.upper(), value.lower(), " ".join(value.split()), "".join(value.split()))
        same = (each for each in forms if comparison.equal(value, each))
        return next((each for each in same if self.schema.fits(each, nodes)), value)


def _allows_other_keys(node: Node) -> bool:
    others = node.keywords.get("additionalProperties")
    return "patternProperties" in node.keywords or (others is not None and others.written is not False)


def label_warnings(
    located: Sequence[tuple[str, Case]], unlabelled: Sequence[str], schema: Schema, comparison: Comparison
) -> Iterator[str]:
    """The flaws that bend the scores but do not stop the run, since real sets have some."""
    if unlabelled:
        yield f"Left out for want of labels: {_some_of(unlabelled)}."
    examples = {example.input.strip() for example in schema.prompt.examples}
    if shown := [place for place, case in located if case.prompt.strip() in examples]:
        yield f"The scores are too high, since the schema's examples give these answers away: {_some_of(shown)}."
    absent = [
        (f"{place} ({field.removeprefix('.')})", label, case.prompt)
        for place, case in located
        for field, label in _quoted_labels(case.expected, schema.nodes[:1], "")
        if not _occurs(label, case.prompt, comparison)
    ]
    if absent:
        loosest = Comparison(frozenset({Difference.CASE, Difference.SPACING}))
        respelt = sum(_occurs(label, text, loosest) for _, label, text in absent)
        yield (
            f"No quote can equal a label that its document does not have: {_some_of([place for place, *_ in absent])}."
            + (f" With --ignore case,spacing, {respelt} of them can be right." if respelt else "")
        )


def _some_of(places: Sequence[str]) -> str:
    more = len(places) - NAMED_LABELS
    return "; ".join(places[:NAMED_LABELS]) + (f"; and {more:,} more" if more > 0 else "")


def _quoted_labels(value: Any, nodes: list[Node], field: str) -> Iterator[tuple[str, str]]:
    possible = possible_nodes(nodes)
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _quoted_labels(member, member_nodes(possible, key), f"{field}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _quoted_labels(item, item_nodes(possible), field)
    elif isinstance(value, str) and value and any(QUOTE in node.keywords for node in possible):
        yield field, value


def _occurs(label: str, text: str, comparison: Comparison) -> bool:
    if any(comparison.respellings(label)):  # a number or a date, which the text may have in any form
        return True
    label, text = comparison.plain(label), comparison.plain(text)
    return label in text if Difference.SPACING in comparison.ignored else any(exact_spans(label, text))

"""Grades one answer against its labels: each field, and each item of its lists."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from truecast.client.thresholds import field_of
from truecast.constraints.schema.nodes import child_pointer, is_within, leaves
from truecast.measure.quality.result import ItemGrade, Mistake
from truecast.measure.spelling import Comparison

_NO_VALUE: tuple[Any, ...] = (None, "", [], {})
_MISTAKES = {(True, False): Mistake.MISSED, (False, True): Mistake.INVENTED}


def fields(value: Any, pointer: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value with its JSON pointer. Objects are flattened, and an array counts as one value."""
    if isinstance(value, dict) and value:
        for key, member in value.items():
            yield from fields(member, child_pointer(pointer, key))
    else:
        yield pointer, value


def grade_fields(expected: Any, answer: Any, comparison: Comparison) -> dict[str, Mistake | None]:
    """The mistake in each expected field, or None if it is right. One that is left out is right where null is expected.

    Null, an empty string and an empty array all stand for no value.
    """
    given = dict(fields(answer))
    has_the_form = isinstance(answer, dict) or not isinstance(expected, dict)
    grades: dict[str, Mistake | None] = {}
    for pointer, label in fields(expected):
        within = {at: each for at, each in given.items() if is_within(at, pointer)}
        is_right = has_the_form and within.keys() <= {pointer} and comparison.equal(label, given.get(pointer))
        has_values = (label not in _NO_VALUE, any(each not in _NO_VALUE for each in within.values()))
        grades[pointer] = None if is_right else _MISTAKES.get(has_values, Mistake.WRONG)
    return grades


def confidence_by_field(expected: dict[str, Any], of_values: Mapping[str, float]) -> dict[str, float]:
    """The confidence in each expected field. That of an array is the product of its items'."""
    within = {
        pointer: [each for at, each in of_values.items() if is_within(at, pointer)] for pointer, _ in fields(expected)
    }
    return {pointer: math.prod(found) for pointer, found in within.items() if found}


def grade_items(
    expected: Any, answer: Any, confidence: Mapping[str, float], comparison: Comparison, prefix: str = ""
) -> Iterator[ItemGrade]:
    """Grade the items of each expected list, whatever their order. `prefix` is the pointer of `answer`."""
    given = dict(fields(answer))
    for pointer, labels in fields(expected):
        if not isinstance(labels, list):
            continue
        items = given[pointer] if isinstance(given.get(pointer), list) else []
        partners = _partners(labels, items, comparison)
        for index, label in enumerate(labels):
            # An item that has no partner gets an index that the answer does not have, and so no confidence.
            place = child_pointer(prefix + pointer, partners.get(index, len(items)))
            item = items[partners[index]] if index in partners else None
            for inner, mistake in grade_fields(label, item, comparison).items():
                mistake = mistake if index in partners else Mistake.MISSED
                yield ItemGrade(
                    field=field_of(place + inner), mistake=mistake, confidence=confidence.get(place + inner)
                )
            yield from grade_items(label, item, confidence, comparison, place)
        for index in sorted(set(range(len(items))) - set(partners.values())):
            for place, _ in leaves(items[index], child_pointer(prefix + pointer, index)):
                yield ItemGrade(field=field_of(place), mistake=Mistake.INVENTED, confidence=confidence.get(place))


def _partners(labels: list[Any], items: list[Any], comparison: Comparison) -> dict[int, int]:
    """The index of the item that stands for each label. The most alike pair up first, and then the nearest."""
    pairs = sorted(
        (sum(map(bool, grade_fields(label, item, comparison).values())), abs(ours - theirs), ours, theirs)
        for ours, label in enumerate(labels)
        for theirs, item in enumerate(items)
    )
    partners: dict[int, int] = {}
    for *_, ours, theirs in pairs:
        if ours not in partners and theirs not in partners.values():
            partners[ours] = theirs
    return partners

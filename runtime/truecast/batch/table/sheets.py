"""Lays the answers out: one sheet with a row for each input, and one for each list of objects."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from truecast.batch.table.review import Reason, summary
from truecast.batch.table.shape import Keys, Shape, is_list_of_objects
from truecast.client.requests import Json
from truecast.constraints.schema.nodes import child_pointer, is_within
from truecast.inputs import columns


class Entry(NamedTuple):
    """All that the table shows of one input."""

    cells: Json
    answer: Any
    reasons: list[Reason]


@dataclass(eq=False)
class Sheet:
    name: str
    header: list[str]
    shape: Shape
    fields: list[Keys]
    lists: dict[Keys, "Sheet"]

    def with_descendants(self) -> Iterator["Sheet"]:
        yield self
        for sheet in self.lists.values():
            yield from sheet.with_descendants()


class Layout:
    def __init__(self, shape: Shape, inputs: Sequence[str], key: Sequence[str]) -> None:
        """`key` is those of the input's columns that tie a list's items to their row."""
        self._inputs, self._key = inputs, key
        self._sheet_names = {columns.MAIN_SHEET, "history"}  # Excel keeps the second for itself
        self._main = self._sheet(columns.MAIN_SHEET, shape, inputs, ())
        self.sheets = list(self._main.with_descendants())

    def rows(self, entry: Entry) -> Iterator[tuple[Sheet, list[Any]]]:
        """Yield the entry's rows in all sheets. A row's last cell is the reasons to look at it."""
        key = [entry.cells.get(name) for name in self._key]

        def rows_of(sheet: Sheet, value: Any, pointer: str, place: list[int]) -> Iterator[tuple[Sheet, list[Any]]]:
            cells = dict(sheet.shape.cells(value))
            lists = {keys: cells[keys] for keys in sheet.lists if is_list_of_objects(cells.get(keys))}
            cells |= {keys: len(items) for keys, items in lists.items()}
            if place:
                first = [*key, place[0] if len(place) == 1 else "/".join(map(str, place))]
                reasons = [each for each in entry.reasons if each.pointer is None or is_within(each.pointer, pointer)]
            else:
                first, reasons = [entry.cells.get(name) for name in self._inputs], entry.reasons
            yield sheet, [*first, *map(cells.get, sheet.fields), summary(reasons)]
            for keys, items in lists.items():
                at = functools.reduce(child_pointer, keys, pointer)
                for index, item in enumerate(items):
                    yield from rows_of(sheet.lists[keys], item, f"{at}/{index}", [*place, index + 1])

        return rows_of(self._main, entry.answer, "", [])

    def _sheet(self, name: str, shape: Shape, inputs: Sequence[str], path: Keys) -> Sheet:
        shapes, taken, lists = dict(shape.columns()), set[str](), {}
        fields = [_claim(columns.field_name(keys), taken) for keys in shapes]
        review = _claim(columns.REVIEW, taken)
        first = [_claim(columns.input_name(each) if each in taken else each, taken) for each in inputs]
        for keys, field in shapes.items():
            if field.items:
                inner = _claim(columns.sheet_name(path + keys), self._sheet_names, str.casefold)
                lists[keys] = self._sheet(inner, field.items, [*self._key, columns.ITEM], path + keys)
        return Sheet(name, [*first, *fields, review], shape, list(shapes), lists)


def _claim(name: str, taken: set[str], fold: Callable[[str], str] = str) -> str:
    """The name, with a number if it is taken."""
    candidates: Iterable[str] = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    free = next(each for each in candidates if fold(each) not in taken)
    taken.add(fold(free))
    return free

"""Reads the right answers from a table's rows. The columns and sheets have the names that `batch` gives them."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from truecast.constraints.schema.nodes import Node
from truecast.constraints.schema.subschemas import binding_nodes, item_nodes, member_names, member_nodes, possible_nodes
from truecast.constraints.source import refuse_constant
from truecast.inputs import columns
from truecast.inputs.records import Record, spelling_in
from truecast.inputs.tables import DELIMITED, read_records
from truecast.inputs.values import as_text
from truecast.measure.schema import Schema
from truecast.measure.spelling import read_amount
from truecast.spec.documents import DocumentError

Keys = tuple[str, ...]

_EMPTY = object()
"""The label of an empty cell whose field may have no value. It becomes null if any other cell is filled in."""

_TRUTH = {"true": True, "yes": True, "false": False, "no": False}


class _List(NamedTuple):
    """The sheet of a list of objects."""

    key: list[str]
    """The columns that tie an item to its row."""

    items: dict[tuple[str, ...], list[Record]]
    """By the cells of `key`, and then the place of the item that holds the list, if one does."""


@dataclass
class LabelTable:
    path: Path
    schema: Schema
    _lists: dict[Keys, _List] = field(default_factory=dict)

    def expected(self, row: Record) -> dict[str, Any]:
        """The row's labels, or none if it has not been filled in. Raises DocumentError."""
        labels = dict(self._labels(row, self.schema.nodes[:1], (), ()))
        return _with_nulls(labels) if _any_filled(labels) else {}

    def _labels(self, row: Record, nodes: list[Node], sheet: Keys, keys: Keys) -> Iterator[tuple[str, Any]]:
        """Yield the name and the label of each of an object's fields that the row has.

        `sheet` leads to the list that the row is an item of, and `keys` from there to this object.
        """
        possible = possible_nodes(nodes)
        required = {name for node in binding_nodes(nodes) for name in node.keywords.get("required", ())}
        for key in member_names(possible):
            inner, column = member_nodes(possible, key), spelling_in(row.fields, columns.field_name((*keys, key)))
            has_members = any(name.casefold().startswith(f"{column}.".casefold()) for name in row.fields)
            members = dict(self._labels(row, inner, sheet, (*keys, key))) if has_members else {}
            if (text := self.text(row, column)).isdecimal() and _lists_objects(inner):
                yield key, self._items(row, inner, sheet, (*sheet, *keys, key))
            elif text:
                yield key, self._value(text, inner)
            elif _any_filled(members):
                yield key, _with_nulls(members)
            elif (has_members or column in row.fields) and (key not in required or self.schema.fits(None, inner)):
                yield key, _EMPTY
            elif column in row.fields and sheet:  # an item is compared whole
                yield key, ""

    def text(self, row: Record, column: str) -> str:
        text = as_text(row.fields.get(column)).strip()
        return columns.unguarded(text) if self.path.suffix.lower() in DELIMITED else text

    def input_text(self, row: Record, name: str) -> str:
        return self.text(row, input_column(row, name))

    def _value(self, text: str, nodes: list[Node]) -> Any:
        """A cell's value. The schema decides whether 12 is a number or a string."""
        readings: list[Any] = []
        with contextlib.suppress(ValueError, RecursionError):
            readings += [] if text.startswith('"') else [json.loads(text, parse_constant=refuse_constant)]
        readings.append(text)
        readings += [amount.as_json] if (amount := read_amount(text)) else []
        readings += [_TRUTH[text.casefold()]] if text.casefold() in _TRUTH else []
        unfit = readings[0] if text.startswith(("[", "{")) else text
        return next((each for each in readings if self.schema.fits(each, nodes)), unfit)

    def _items(self, row: Record, nodes: list[Node], outer: Keys, sheet: Keys) -> list[dict[str, Any]]:
        """The items in the list's sheet. The row's count is not used, since a person may have added some."""
        key, items = self._lists.get(sheet) or self._lists.setdefault(sheet, self._read_list(columns.sheet_name(sheet)))
        place = self.input_text(row, columns.ITEM) if outer else ""
        own = items.get((*(self.input_text(row, name) for name in key), place), [])
        return [_with_nulls(dict(self._labels(each, item_nodes(possible_nodes(nodes)), sheet, ()))) for each in own]

    def _read_list(self, sheet: str) -> _List:
        is_file = self.path.suffix.lower() in DELIMITED
        path = columns.list_file(self.path, sheet) if is_file else self.path
        found = _List([], {})
        for row in read_records(path, (), None if is_file else sheet):
            names, item = list(row.fields), input_column(row, columns.ITEM)
            if row.fault or item not in names[1:]:
                cause = row.fault or f"it needs the columns that name its row, and then the column {columns.ITEM}"
                raise DocumentError(f"{path}, line {row.line} of the list {sheet}: {cause}")
            found.key[:] = (name.removeprefix(columns.input_name("")) for name in names[: names.index(item)])
            tie = (*(self.input_text(row, name) for name in found.key), self.text(row, item).rpartition("/")[0])
            found.items.setdefault(tie, []).append(row)
        return found


def input_column(row: Record, name: str) -> str:
    """The column that holds a part of the input, which has another name if a field has taken its own."""
    renamed = spelling_in(row.fields, columns.input_name(name))
    return renamed if renamed in row.fields else spelling_in(row.fields, name)


def _any_filled(labels: dict[str, Any]) -> bool:
    return any(label is not _EMPTY for label in labels.values())


def _with_nulls(labels: dict[str, Any]) -> dict[str, Any]:
    return {key: None if label is _EMPTY else label for key, label in labels.items()}


def _lists_objects(nodes: list[Node]) -> bool:
    return any("properties" in node.keywords for node in possible_nodes(item_nodes(possible_nodes(nodes))))

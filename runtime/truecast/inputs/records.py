"""A table's row as named fields, and the header that names them."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from truecast.inputs.values import as_text
from truecast.spec.documents import DocumentError

MAX_TITLE_ROWS = 20
"""How far down the header is looked for."""


class Record(NamedTuple):
    line: int
    fields: dict[str, Any]
    fault: str | None = None
    """Why the fields cannot be trusted."""


def filled(cells: Sequence[Any]) -> int:
    return sum(bool(as_text(cell).strip()) for cell in cells)


def find_header(first_rows: Sequence[Sequence[Any]], columns: Collection[str]) -> int | None:
    """The index of the row that names all these columns. A title may be above it, but no wider row."""
    wanted, widest = {name.casefold() for name in columns}, 0
    for index, cells in enumerate(first_rows):
        if filled(cells) >= (max(widest, 2) if widest else 1) and wanted <= {
            as_text(cell).strip().casefold() for cell in cells
        }:
            return index
        widest = max(widest, filled(cells))
    return None


def column_names(header: Sequence[Any]) -> list[str]:
    """The names up to the last that is not empty. Raises DocumentError."""
    names = [as_text(cell).strip() for cell in header]
    while names and not names[-1]:
        names.pop()
    names = [name or _unnamed(index) for index, name in enumerate(names)]
    if repeated := [name for index, name in enumerate(names) if name in names[:index]]:
        raise DocumentError(f"two columns are named {repeated[0]}")
    return names


def named(cells: Sequence[Any], names: Sequence[str]) -> dict[str, Any]:
    beyond = {_unnamed(index): cell for index, cell in enumerate(cells) if index >= len(names) and cell != ""}
    return dict.fromkeys(names, "") | dict(zip(names, cells, strict=False)) | beyond


def spelling_in(names: Collection[str], name: str) -> str:
    """The name as `names` spells it. Case does not matter, unless two names differ only in that."""
    return name if name in names else next((each for each in names if each.casefold() == name.casefold()), name)


def _unnamed(index: int) -> str:
    return f"column {index + 1}"

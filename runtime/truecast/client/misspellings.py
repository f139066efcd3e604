"""Finding a keyword that was mistyped. JSON Schema ignores what it does not know, so nothing else would tell."""

import difflib
from collections.abc import Iterator
from typing import Any

from truecast.constraints.schema.drafts import KEYWORDS, ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS
from truecast.constraints.schema.nodes import child_pointer

_SIMILAR = 0.75  # two neighbouring letters swapped in a word of four
_MAPS = SCHEMA_MAPS | {"$defs", "definitions"}


def misspellings(schema: Any, pointer: str = "") -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    for key, value in schema.items():
        if key in _MAPS or key in ONE_SCHEMA or key in SCHEMA_LISTS:
            for place, inner in _subschemas(key, value):
                yield from misspellings(inner, f"{pointer}/{key}{place}")
        elif key not in KEYWORDS and not key.startswith("x-"):
            for meant in difflib.get_close_matches(key, KEYWORDS, n=1, cutoff=_SIMILAR):
                yield f"{pointer}/{key}: unknown keyword (did you mean {meant}? If it is your own, start it with x-)"


def _subschemas(keyword: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, list):
        return [(f"/{index}", inner) for index, inner in enumerate(value)]
    if keyword in _MAPS and isinstance(value, dict):
        return [(child_pointer("", name), inner) for name, inner in value.items()]
    return [("", value)]

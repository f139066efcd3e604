"""The confidence that each field needs to pass unchecked, in the file that `eval` writes and `batch` reads."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from truecast.spec.documents import DocumentError, read_document

Thresholds = Mapping[str, float | None]
"""By `field_of` a pointer. None means that no confidence is high enough, so a person checks every value."""

_INDEX = re.compile(r"/[0-9]+(?=/|$)")


def field_of(pointer: str) -> str:
    """The name that all items of a list share: /lines/0/price is in the field /lines/*/price."""
    return _INDEX.sub("/*", pointer)


def doubtful(confidence: Mapping[str, float], thresholds: Thresholds, default: float) -> list[str]:
    """The pointers of the values that do not reach their field's threshold, or `default` where it has none."""
    needed = {pointer: thresholds.get(field_of(pointer), default) for pointer in confidence}
    return [pointer for pointer, least in needed.items() if least is None or confidence[pointer] < least]


def thresholds_text(thresholds: Thresholds) -> str:
    return json.dumps(thresholds, indent=2, ensure_ascii=False) + "\n"


def read_thresholds(path: Path) -> Thresholds:
    """Raises DocumentError."""
    document = read_document(path)
    if not isinstance(document, dict):
        raise DocumentError(f'{path}: expected a threshold for each field, such as {{"/total": 0.9}}')
    for field, least in document.items():
        if least is not None and not (type(least) in (int, float) and 0 <= least <= 1):
            raise DocumentError(f"{path}: the threshold of {field} must be a number from 0 to 1, or null")
    return {field_of(f"/{name.removeprefix('/')}" if name else ""): least for name, least in document.items()}

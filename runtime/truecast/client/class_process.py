"""The process in which a user's Pydantic class runs.

There it can print, block or exit without harm, and two versions of a module do not share what they import. It writes
lines of JSON: first the class's description, and then, for each answer that it reads, the class's objection or null.
"""

import json
import os
import pkgutil
import sys
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter, ValidationError

_NOT_VALIDATION = ("metadata", "serialization", "default", "config", "python_schema")
# A JSON Schema has these values as strings, so it cannot bound them.
_STRING_TYPES = ("date", "time", "datetime", "timedelta", "decimal")
_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of", "now_op", "tz_constraint")
# Pydantic's conversions, and the checks that it also writes into the JSON Schema.
_STATED = ("pydantic._internal._validators", "pydantic._internal._generate_schema", "pydantic._internal._std_types")


def class_only_checks(core_schema: Any, place: str = "") -> Iterator[str]:
    """Yield each check in Pydantic's core schema that the JSON Schema leaves out, as `Class.field: name`."""
    if isinstance(core_schema, list | tuple):
        for each in core_schema:
            yield from class_only_checks(each, place)
    elif isinstance(core_schema, dict):
        place = _class_name(core_schema) or place
        yield from (f"{place}: {name}" for name in _own_checks(core_schema))
        for key, inner in core_schema.items():
            if key in ("fields", "choices") and isinstance(inner, dict):
                for name, member in inner.items():
                    yield from class_only_checks(member, f"{place}.{name}" if key == "fields" else place)
            elif key not in _NOT_VALIDATION:
                yield from class_only_checks(inner, place)


def _class_name(core_schema: dict[str, Any]) -> str:
    """A model's validator wraps its schema, and has the reference, which looks like `module.Class:1234`."""
    return str(core_schema.get("ref", "")).partition(":")[0].rpartition(".")[2]


def _own_checks(core_schema: dict[str, Any]) -> Iterator[str]:
    if core_schema.get("type") in _STRING_TYPES:
        yield from (name for name in _BOUNDS if core_schema.get(name) is not None)
    if core_schema.get("post_init"):
        yield "post_init"
    if isinstance(wrapper := core_schema.get("function"), dict):
        function = getattr(wrapper["function"], "func", wrapper["function"])
        if not str(getattr(function, "__module__", "")).startswith(_STATED):
            yield getattr(function, "__name__", type(function).__name__)


def _objection(adapter: TypeAdapter[Any], answer: str) -> str | None:
    try:
        adapter.validate_json(answer)
    except ValidationError as error:
        causes = ((each["loc"], each["msg"].removeprefix("Value error, ")) for each in error.errors())
        return "; ".join(f"{'.'.join(map(str, place))}: {cause}" if place else cause for place, cause in causes)
    except Exception as error:  # the user's program would fail on this answer too
        return f"{type(error).__name__}: {error}"
    return None


def _main(folder: str, name: str) -> None:
    output = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.path.insert(0, folder)
    try:
        found = pkgutil.resolve_name(name)
        if not isinstance(found, type):
            raise TypeError("it is not a class")
        adapter: TypeAdapter[Any] = TypeAdapter(found)
        description = [adapter.json_schema(), list(dict.fromkeys(class_only_checks(adapter.core_schema)))]
        print(json.dumps(description), file=output, flush=True)
    except Exception as error:  # the module is the user's, and may fail in any way
        sys.exit(f"{type(error).__name__}: {error}".partition("\n")[0])
    for line in sys.stdin:
        print(json.dumps(_objection(adapter, json.loads(line))), file=output, flush=True)


if __name__ == "__main__":
    _main(*sys.argv[1:])

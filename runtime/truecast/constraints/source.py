"""A constraint as its author wrote it, and a strict reader for its JSON."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, NoReturn, Self

from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_CONSTANTS, MAX_DEPTH, MAX_SOURCE_CHARACTERS

Kind = Literal["json_schema", "regex", "choices", "ebnf"]

_COMPACT = json.JSONEncoder(separators=(",", ":"))


@dataclass(frozen=True, slots=True)
class Source:
    """The text of a constraint. It is hashable, and cheap to send to another process.

    Schemas and choices are stored as JSON text, which preserves the order of keys.
    """

    kind: Kind
    text: str

    @property
    def digest(self) -> str:
        return f"sha256:{hashlib.sha256(self.text.encode(errors='surrogatepass')).hexdigest()}"

    @classmethod
    def json_schema(cls, schema: object) -> Self:
        return cls("json_schema", _as_json(schema))

    @classmethod
    def choices(cls, choices: Sequence[str]) -> Self:
        return cls("choices", _as_json(choices))


def require_size(source: Source) -> None:
    if not isinstance(source.text, str):
        raise ConstraintError(f"the constraint must be text, not {type(source.text).__name__}")
    if len(source.text) > MAX_SOURCE_CHARACTERS:
        raise ConstraintError(f"the constraint is longer than {MAX_SOURCE_CHARACTERS:,} characters", hint="Split it.")


def read_choices(text: str) -> list[str]:
    choices = read_json(text)
    if not isinstance(choices, list) or not choices:
        raise ConstraintError("the choices must be a list that is not empty", hint='Try ["yes", "no"].')
    if len(choices) > MAX_CONSTANTS:
        raise ConstraintError(f"there are more than {MAX_CONSTANTS:,} choices", hint="Use a regex.")
    for index, choice in enumerate(choices):
        if not isinstance(choice, str):
            raise ConstraintError("a choice must be a string", f"/{index}", "Put it in quotes.")
    return choices


def _as_json(value: object) -> str:
    try:
        return _COMPACT.encode(value)
    except RecursionError:
        raise too_deep() from None
    except (TypeError, ValueError) as error:
        raise ConstraintError(f"the constraint is not JSON: {error}") from None


def too_deep() -> ConstraintError:
    return ConstraintError(f"the schema is nested more than {MAX_DEPTH} deep", hint="Move inner parts to `$defs`.")


def read_json(text: str) -> Any:
    try:
        document = json.loads(
            text, parse_float=Decimal, parse_constant=refuse_constant, object_pairs_hook=unique_members
        )
    except RecursionError:
        raise too_deep() from None
    except (ValueError, ArithmeticError) as error:
        raise ConstraintError(f"the constraint is not JSON: {error}") from None
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        inner = (each.values() if type(each) is dict else each for each in level if type(each) in (dict, list))
        level = [value for values in inner for value in values]
        if not level:
            return document
    raise too_deep()


def refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


class RepeatedKeyError(ValueError):
    """JSON readers disagree on which of two equal keys counts, so such an object has no one meaning."""


def unique_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        repeated = next(key for (key, _), first in zip(pairs, [*members, None], strict=False) if key != first)
        raise RepeatedKeyError(f"the key {json.dumps(repeated)} appears twice in one object")
    return members

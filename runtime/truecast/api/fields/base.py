"""Parses a request's JSON into typed fields, and reports validation errors.

Every list that a client fills has `fail_fast`. Pydantic would otherwise build an error for each item, holding the GIL.
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, TypeVar

import pydantic_core
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from truecast.api.fields.unknown import holds_a_constraint, reason_to_refuse
from truecast.generation.limits import MAX_MESSAGES, MAX_PARTS_AND_CALLS, MAX_UNKNOWN_FIELDS
from truecast.generation.locations import path_within
from truecast.protocol.body import TOO_MANY_OBJECTS, has_too_many_objects, parse_body
from truecast.protocol.errors import RequestError

_SHOWN_PROBLEMS = 3
_MAX_NAME_LENGTH = 64


class Lenient(BaseModel):
    """A model that ignores unknown fields, since clients add their own to the history.

    A null field counts as absent.
    """

    # If the model were not frozen, pydantic would copy each default that is a model for every request.
    model_config = ConfigDict(extra="ignore", frozen=True, allow_inf_nan=False, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        has_nulls = isinstance(given, dict) and None in given.values()
        return {name: value for name, value in given.items() if value is not None} if has_nulls else given


class Tolerant(Lenient):
    """A model that ignores an unknown field, unless it looks like a misspelling or a constraint."""

    ignored: ClassVar[frozenset[str]] = frozenset()
    """Fields that are known to have no effect here."""

    unsupported: ClassVar[dict[str, tuple[tuple[object, ...], str]]] = {}
    """For each unsupported field: the no-op values that are accepted, and the reason for refusing any other value."""

    is_strict: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _only_known(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        if (known := _names(cls)).issuperset(given):
            return given
        unknown = set() if info.context is None else info.context
        for name, value in given.items():
            is_unknown = value is not None and name not in known and name not in cls.ignored
            if is_unknown and (reason := cls._rejection_reason(name[:_MAX_NAME_LENGTH], value, unknown)):
                raise pydantic_core.PydanticCustomError("refused_field", "{reason}", {"reason": reason, "field": name})
        return {name: value for name, value in given.items() if name in known}

    @classmethod
    def _rejection_reason(cls, name: str, value: object, unknown: set[str]) -> str | None:
        """It adds the name of a field that is ignored to `unknown`."""
        if name in cls.unsupported:
            neutral, reason = cls.unsupported[name]
            is_neutral = any(value == each and isinstance(value, bool) == isinstance(each, bool) for each in neutral)
            return None if is_neutral else reason
        if holds_a_constraint(value):
            return "unknown field, which holds a constraint; put its fields at the top of the body"
        unknown.add(name)
        return (
            f"more than {MAX_UNKNOWN_FIELDS} unknown fields"
            if len(unknown) > MAX_UNKNOWN_FIELDS
            else _judged(cls, name)
        )


class Strict(Tolerant):
    """A model that refuses every unknown field. It is for the parts of a constraint, where any may be meant to bind."""

    is_strict = True


@functools.cache
def _names(model: type[BaseModel]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in model.model_fields.items())


@functools.lru_cache(maxsize=1024)
def _judged(model: type[Tolerant], name: str) -> str | None:
    return reason_to_refuse(name, _names(model), is_strict=model.is_strict)


Fields = TypeVar("Fields", bound=Tolerant)


def parse(body: bytearray, model: type[Fields], on_ignored: Callable[[set[str]], None] | None = None) -> Fields:
    """`on_ignored` is given the names of the unknown fields."""
    document, unknown = parse_body(body), set[str]()
    try:
        fields = model.model_validate(document, context=unknown)
    except ValidationError as error:
        problems = [_describe(each, document) for each in error.errors(include_input=False, include_url=False)]
        raise RequestError("; ".join(text for text, _ in problems[:_SHOWN_PROBLEMS]), problems[0][1]) from None
    if unknown and on_ignored:
        on_ignored(unknown)
    return fields


def small_json(text: str) -> str:
    if has_too_many_objects(text):
        raise ValueError(f"it {TOO_MANY_OBJECTS}")
    return text


JsonText = Annotated[str, AfterValidator(small_json)]
"""A string that the server will parse as JSON."""


def _describe(problem: pydantic_core.ErrorDetails, document: object) -> tuple[str, str]:
    """The message for a problem, and the path of its field."""
    refused = [problem["ctx"]["field"][:64]] if problem["type"] == "refused_field" else []
    steps = [*path_within(document, problem["loc"]), *refused]
    param = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    # For this type, Pydantic's own message names one of our classes.
    cause = "must be a JSON object" if problem["type"] == "model_type" else problem["msg"].removeprefix("Value error, ")
    return f"{param or 'the body'}: {cause}", param


def one_or_many(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def few_parts(messages: object) -> object:
    """The limits on each message multiply to millions of parts, which would take seconds to validate."""
    listed = messages[:MAX_MESSAGES] if isinstance(messages, list) else ()
    lists = (
        each.get(name) for each in listed if isinstance(each, dict) for name in ("content", "output", "tool_calls")
    )
    if sum(len(parts) for parts in lists if isinstance(parts, list)) > MAX_PARTS_AND_CALLS:
        raise ValueError(f"together they have more than {MAX_PARTS_AND_CALLS:,} content parts and tool calls")
    return messages

"""Gives each tool a form that the chat template shows whole.

Most templates print a tool's schema as JSON. Others write it in a notation of their own, and drop what that lacks. For
those the schema is flattened, and what they would still drop is moved into the nearest description that they show.
"""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from truecast.constraints.errors import ConstraintError
from truecast.constraints.schema import drafts
from truecast.constraints.schema.references import Location, References
from truecast.generation.family.probes import DESCRIPTION, NAMES, USER, Probe

Schema = dict[str, Any]

_KNOWN = drafts.KEYWORDS | drafts.ANNOTATIONS
_DEFINITIONS = ("$defs", "definitions")
_UNINFORMATIVE = frozenset({"title", "$schema", "$id", "$comment", "discriminator", "propertyOrdering"})
_MAX_GROWTH = 8  # of a schema's text, when its references are replaced by their targets
_MAX_PROBED_DEPTH = 6
_CACHED_PROBES = 4096
# They are long, because a template may drop what is too long for one line.
_NAME, _MARK = "probe_name" * 8, "987654321" * 8
_SAMPLES: dict[type, Any] = {str: _MARK, int: int(_MARK), float: int(_MARK), list: [_MARK], dict: {_NAME: _MARK}}
_SEVERAL = "several"


class _Step(NamedTuple):
    """From a schema of the type `kind` to one of its properties, or to its items."""

    kind: str
    name: str | None


_Path = tuple[_Step, ...]


class ToolFitter:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._shows_keyword = lru_cache(_CACHED_PROBES)(self._probe_keyword)
        self._shows_subschema = lru_cache(_CACHED_PROBES)(self._probe_subschema)
        places: list[_Path] = [(), (_Step("object", _NAME),), (_Step("object", "type"), _Step("object", _NAME))]
        self._prints_json = self._shows_keyword((), "object", "$defs", dict) and all(
            self._shows_keyword(path, "object", "anyOf", list) for path in places
        )

    def fit(self, function: Schema) -> Schema:
        if self._prints_json:
            return function
        shown, rest = self._split(_Flattener(function["parameters"]).run(), ())
        parameters = {"type": "object", "properties": {}} | shown
        return function | {"description": _with_schema(function["description"], rest), "parameters": parameters}

    def _split(self, schema: Schema, path: _Path) -> tuple[Schema, Schema]:
        """What the template is given of this subschema, and what a description further up must hold."""
        kind, shown, rest = _kind(schema), Schema(), Schema()
        for keyword, value in schema.items():
            if keyword == "properties" and isinstance(value, dict):
                for name, inner in value.items():
                    # A template may mistake a property with the name of a keyword for that keyword.
                    step = _Step(kind, name if name in _KNOWN else _NAME)
                    for side, part in zip((shown, rest), self._split_below(inner, (*path, step)), strict=True):
                        if part is not None:
                            side.setdefault(keyword, {})[name] = part
            elif keyword == "items":
                for side, part in zip((shown, rest), self._split_below(value, (*path, _Step(kind, None))), strict=True):
                    if part is not None:
                        side[keyword] = part
            elif self._shows(path, kind, keyword, value):
                shown[keyword] = value
            else:
                rest[keyword] = value
        if path and rest and self._shows_keyword(path, kind, "description", str):
            return shown | {"description": _with_schema(shown.get("description", ""), rest)}, {}
        return shown, rest

    def _split_below(self, schema: Any, path: _Path) -> tuple[Any, Any]:
        if not isinstance(schema, dict) or len(path) > _MAX_PROBED_DEPTH or not self._shows_subschema(path):
            return None, schema
        shown, rest = self._split(schema, path)
        return shown, rest or None

    def _shows(self, path: _Path, kind: str, keyword: str, value: object) -> bool:
        if keyword == "type" and kind in drafts.TYPES:
            return True
        if keyword == "required":
            return self._shows_subschema((*path, _Step(kind, _NAME)))
        form: type = type(value)
        return self._shows_keyword(path, kind, keyword if keyword in _KNOWN else "x-probe", form)

    def _probe_keyword(self, path: _Path, kind: str, keyword: str, form: type) -> bool:
        if form in _SAMPLES:
            return _MARK in self._rendered(path, _typed(kind) | {keyword: _SAMPLES[form]})
        return self._tells_apart(path, _typed(kind) | {keyword: True}, _typed(kind))

    def _probe_subschema(self, path: _Path) -> bool:
        return self._tells_apart(path, _typed("string"), _typed("boolean"))

    def _tells_apart(self, path: _Path, one: Schema, other: Schema) -> bool:
        return self._rendered(path, one) not in ("", self._rendered(path, other))

    def _rendered(self, path: _Path, schema: Schema) -> str:
        for kind, name in reversed(path):
            schema = _typed(kind) | ({"items": schema} if name is None else {"properties": {name: schema}})
        function = {"name": NAMES[0], "description": DESCRIPTION, "parameters": {"properties": {}} | schema}
        return self._probe.render([USER], tools=[{"type": "function", "function": function}])


def _kind(schema: Schema) -> str:
    kind = schema.get("type")
    return kind if kind in drafts.TYPES else _SEVERAL if kind else ""


def _typed(kind: str) -> Schema:
    return {"type": ["string", "integer"] if kind == _SEVERAL else kind} if kind else {}


def _with_schema(description: object, rest: Schema) -> str:
    return f"{description} JSON Schema: {json.dumps(rest, ensure_ascii=False)}".lstrip() if rest else str(description)


class _Flattener:
    """Rewrites a schema with the few keywords that templates know. The result is for reading, not for validating."""

    def __init__(self, document: Schema) -> None:
        self._document = document
        self._references = References(document, drafts.draft_of(document))
        self._room = _MAX_GROWTH * len(json.dumps(document))
        self._kept: list[Location] = []
        """The targets of the references that stay, such as recursive ones."""

    def run(self) -> Schema:
        flat: Schema = self._flat(self._document, ("",))
        definitions: Schema = {}
        for schema, pointer, _ in self._kept:  # the list grows meanwhile
            if pointer and pointer not in definitions:
                definitions[pointer] = self._flat(schema, ("", pointer))
        named = {pointer.split("/", 2)[-1]: each for pointer, each in definitions.items()}
        return flat | {"$defs": named} if named else flat

    def _flat(self, schema: Any, entered: tuple[str, ...]) -> Any:
        """`entered` has the pointers of the targets that this subschema is within."""
        if not isinstance(schema, dict):
            return {} if schema is True else schema
        flat = {}
        for keyword, value in drafts.from_gemini(schema).items():
            if _is_uninformative(keyword, value):
                continue
            if keyword in drafts.SCHEMA_MAPS and isinstance(value, dict):
                value = {name: self._flat(each, entered) for name, each in value.items()}
            elif keyword in drafts.SCHEMA_LISTS | {"items"} and isinstance(value, list):
                value = [self._flat(each, entered) for each in value]
            elif keyword in drafts.ONE_SCHEMA and isinstance(value, dict):
                value = self._flat(value, entered)
            flat[keyword] = value
        if "$ref" in flat and (target := self._target(flat["$ref"], entered)) is not None:
            del flat["$ref"]
            flat = _merged(flat, target)
        return _with_type(_without_lone_branches(flat))

    def _target(self, reference: object, entered: tuple[str, ...]) -> Schema | None:
        try:
            location = self._references.look_up(str(reference), self._references.root.base, "")
        except ConstraintError:
            return None
        schema, pointer, _ = location
        if self._room > 0 and pointer not in entered and isinstance(schema, dict):
            self._room -= len(json.dumps(schema))
            flat: Schema = self._flat(schema, (*entered, pointer))
            return flat
        self._kept.append(location)
        return None


def _is_uninformative(keyword: str, value: object) -> bool:
    is_usual = (keyword == "default" and value is None) or (keyword == "additionalProperties" and value is False)
    return is_usual or keyword in _UNINFORMATIVE or keyword in _DEFINITIONS


def _merged(outer: Schema, inner: Schema) -> Schema:
    if any(outer[keyword] != inner[keyword] for keyword in outer.keys() & inner.keys() - {"description"}):
        return outer | {"allOf": [*outer.get("allOf", ()), inner]}
    descriptions = dict.fromkeys(str(each["description"]) for each in (outer, inner) if each.get("description"))
    return inner | outer | ({"description": " ".join(descriptions)} if descriptions else {})


def _without_lone_branches(schema: Schema) -> Schema:
    """A branch for null becomes `nullable`. If one branch is then left, it takes the place of its combinator."""
    for keyword in ("allOf", "anyOf", "oneOf"):
        branches = schema.get(keyword)
        others = [each for each in branches if each != {"type": "null"}] if isinstance(branches, list) else []
        if len(others) == 1 and isinstance(others[0], dict):
            nullable = {"nullable": True} if others != branches else {}
            schema = _merged({name: value for name, value in schema.items() if name != keyword} | nullable, others[0])
    return schema


def _with_type(schema: Schema) -> Schema:
    """Templates go by the type, and know `enum` but not `const`."""
    if "const" in schema and "enum" not in schema:
        schema["enum"] = [schema.pop("const")]
    match schema:
        case {"type": [str(kind)]}:
            return schema | {"type": kind}
        case {"type": [str(kind), "null"] | ["null", str(kind)]}:
            return schema | {"type": kind, "nullable": True}
        case {"type": _}:
            return schema
        case {"enum": list(values)} if all(isinstance(each, str) for each in values):
            return schema | {"type": "string"}
        case {"properties": _}:
            return schema | {"type": "object"}
        case {"anyOf": list(branches)} | {"oneOf": list(branches)}:
            kinds = list(dict.fromkeys(_kind(each) if isinstance(each, dict) else "" for each in branches))
            if kinds and set(kinds) <= set(drafts.TYPES):
                return _with_type(schema | {"type": kinds})
    return schema

"""Checks a rule against its schema before any answer exists: its fields, its functions and its types."""

import difflib
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from celpy.celtypes import IntType, UintType
from celpy.evaluation import celstr
from lark import Token

from truecast.constraints.cel.functions import FUNCTIONS, number, pattern
from truecast.constraints.cel.parser import Tree, arguments, token_of
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_RULE_LOOPS
from truecast.constraints.schema.nodes import Node

_MACROS = ("all", "exists", "exists_one", "filter", "map")
_OPERATORS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "in": "in"}
_OPERATORS |= {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%"}
_LITERALS = {"BOOL_LIT": "boolean", "NULL_LIT": "null", "STRING_LIT": "string", "MLSTRING_LIT": "string"}
_JSON = frozenset({"object", "array", "string", "number", "boolean"})
_OTHER_KEYS = ("additionalProperties", "patternProperties", "unevaluatedProperties")


class _Type(NamedTuple):
    kinds: frozenset[str]
    """The types that a value may have, if it is not null."""

    schemas: tuple[Node, ...] = ()
    """For a part of the answer, every subschema that may apply to it."""


_ANYTHING = _Type(_JSON | {"timestamp", "duration"})


def check(rule: Tree, node: Node) -> frozenset[str]:
    """Return the names of the fields that the rule reads. Raises ConstraintError."""
    checker = _Checker()
    checker.require(rule, {"self": _type_of([node])}, "boolean", "the rule")
    return frozenset(checker.fields)


Scope = dict[str, _Type]


class _Checker:
    def __init__(self) -> None:
        self.fields: set[str] = set()
        self._loops = 0

    def require(self, tree: Tree, scope: Scope, kind: str, what: str) -> _Type:
        if kind not in (found := self._type(tree, scope)).kinds:
            raise ConstraintError(f"{what} must be of type {kind}, not {_shown(found)}")
        return found

    def _type(self, tree: Tree, scope: Scope) -> _Type:
        match tree.data, tree.children:
            case "primary", [inner]:
                return self._primary(inner, scope)
            case "expr", [condition, then, otherwise]:
                self.require(condition, scope, "boolean", "a condition")
                return _Type(self._type(then, scope).kinds | self._type(otherwise, scope).kinds)
            case "conditionaland" | "conditionalor", operands:
                for each in operands:
                    self.require(each, scope, "boolean", "an operand of `&&` or `||`")
                return _of_kind("boolean")
            case "relation" | "addition" | "multiplication", [operator, right]:
                return self._call(f"_{_OPERATORS[operator.data.split('_')[1]]}_", [*operator.children, right], scope)
            case "unary", [operator, operand]:
                return self._call("!_" if operator.data == "unary_not" else "-_", [operand], scope)
            case "member_dot", [owner, name]:
                return self._field(owner, name.value, scope)
            case "member_index", [owner, index]:
                if (key := _string_in(index)) is not None:
                    return self._field(owner, key, scope)
                self._type(index, scope)
                return (
                    _item_of(owner_type) if (owner_type := self._type(owner, scope)).kinds == {"array"} else _ANYTHING
                )
            case "member_dot_arg", [owner, name, *_] if name in _MACROS:
                return self._macro(name.value, self._type(owner, scope), arguments(tree), scope)
            case "member_dot_arg", [owner, name, *_]:
                return self._call(name.value, [owner, *arguments(tree)], scope)
        raise ConstraintError("a rule cannot build a Protocol Buffers message")

    def _primary(self, tree: Tree, scope: Scope) -> _Type:
        match tree.data, tree.children:
            case "literal", [token] if token.type != "BYTES_LIT":
                return _of_kind(_LITERALS.get(token.type) or _number_literal(token))
            case "ident", [name] if name in scope:
                return scope[name]
            case "ident", [name]:
                raise ConstraintError(f"`{name}` is not defined", hint=f"For a field, write `self.{name}`.")
            case "ident_arg", ["has", *_]:
                if [each.data for each in arguments(tree)] != ["member_dot"]:
                    raise ConstraintError("`has` takes one field", hint="Write `has(self.name)`.")
                self._type(arguments(tree)[0], scope)
                return _of_kind("boolean")
            case "ident_arg", [name, *_]:
                return self._call(name.value, arguments(tree), scope)
            case "list_lit", parts:
                for item in parts[0].children if parts else ():
                    self._type(item, scope)
                return _of_kind("array")
            case "map_lit", parts:
                entries = parts[0].children if parts else []
                for key, value in zip(entries[::2], entries[1::2], strict=True):
                    if _string_in(key) is None:
                        raise ConstraintError("the keys of a map must be literal strings")
                    self._type(value, scope)
                return _of_kind("object")
        raise ConstraintError("a rule cannot have bytes, or a name that begins with a dot")

    def _field(self, owner: Tree, name: str, scope: Scope) -> _Type:
        self.fields.add(name)
        schemas = self.require(owner, scope, "object", f"what has the field `{name}`").schemas
        maps = [each.keywords["properties"] for each in schemas if "properties" in each.keywords]
        if found := [each[name] for each in maps if name in each]:
            return _type_of(found)
        others = (each.keywords[key] for each in schemas for key in _OTHER_KEYS if key in each.keywords)
        if not maps or any(getattr(each, "written", None) is not False for each in others):
            return _ANYTHING
        meant = difflib.get_close_matches(name, [key for each in maps for key in each][:1000], n=1)
        hint = f"Did you mean `{meant[0]}`?" if meant else "Put the rule on the object that declares it."
        raise ConstraintError(f"the schema has no field `{name}` there", hint=hint)

    def _macro(self, name: str, owner: _Type, parts: list[Tree], scope: Scope) -> _Type:
        if len(parts) != 2 or (variable := token_of(parts[0], "ident")) is None:
            raise ConstraintError(f"`{name}` takes a name and an expression", hint=f"Write `list.{name}(x, x > 0)`.")
        if owner.kinds.isdisjoint({"array", "object"}):
            raise ConstraintError(f"`{name}` is not defined for {_shown(owner)}")
        self._loops += 1
        if self._loops > MAX_RULE_LOOPS:
            raise ConstraintError(
                f"the rule nests more than {MAX_RULE_LOOPS} loops", hint="Put a rule on the schema of the items."
            )
        inner = scope | {variable.value: _item_of(owner) if owner.kinds == {"array"} else _ANYTHING}
        if name == "map":
            self._type(parts[1], inner)
        else:
            self.require(parts[1], inner, "boolean", f"the expression in `{name}`")
        self._loops -= 1
        return {"map": _of_kind("array"), "filter": owner._replace(kinds=frozenset({"array"}))}.get(
            name, _of_kind("boolean")
        )

    def _call(self, name: str, operands: list[Tree], scope: Scope) -> _Type:
        if name not in FUNCTIONS:
            meant = difflib.get_close_matches(name, [*FUNCTIONS, *_MACROS], n=1)
            raise ConstraintError(f"there is no function `{name}`", hint=f"Did you mean `{meant[0]}`?" if meant else "")
        types = [self._type(each, scope) for each in operands]
        signatures = product(*(each.kinds for each in types)) if len(types) <= 2 else ()
        results = frozenset(filter(None, (FUNCTIONS[name].signatures.get(" ".join(each)) for each in signatures)))
        kinds = [each.kinds for each in types]
        is_never_equal = name in ("_==_", "_!=_") and kinds[0].isdisjoint(kinds[1]) and {"null"} not in kinds
        if not results or is_never_equal:
            given = " and ".join(map(_shown, types)) or "no arguments"
            hint = "`double(x)` reads a string as a number, and `timestamp(x)` as a date." * ("string" in given)
            raise ConstraintError(f"`{name.strip('_')}` is not defined for {given}", hint=hint)
        if name == "matches":
            _require_pattern(_string_in(operands[1]))
        if name in ("timestamp", "duration") and (text := _string_in(operands[0])) is not None:
            _require_time(name, text)
        return _Type(results)


def _number_literal(token: Token) -> str:
    try:
        if token.type == "FLOAT_LIT":
            number(token.value)
        else:
            (UintType if token.type == "UINT_LIT" else IntType)(token.value.rstrip("uU"))
    except (ArithmeticError, ValueError):
        raise ConstraintError(f"the number {token} is out of range") from None
    return "number"


def _require_pattern(text: str | None) -> None:
    if text is None:
        raise ConstraintError("the pattern of `matches` must be a literal string")
    try:
        pattern(text)
    except ValueError:
        raise ConstraintError("the pattern of `matches` is too large, or not in the syntax of RE2") from None


def _require_time(name: str, text: str) -> None:
    try:
        FUNCTIONS[name].run(text)
    except (ArithmeticError, ValueError):
        raise ConstraintError(
            f"{text!r} is not a {name}", hint="Try timestamp('2026-01-31') or duration('36h')."
        ) from None


def _string_in(tree: Tree) -> str | None:
    token = token_of(tree, "literal")
    try:
        return str.__str__(celstr(token)) if token and _LITERALS.get(token.type) == "string" else None
    except ValueError:
        raise ConstraintError(f"the string {token} has an invalid escape") from None


def _of_kind(kind: str) -> _Type:
    return _Type(frozenset({kind}))


def _shown(found: _Type) -> str:
    return " or ".join(sorted(found.kinds)) or "null"


def _item_of(array: _Type) -> _Type:
    keywords = [each.keywords for each in array.schemas]
    items = [each["items"] for each in keywords if "items" in each]
    return (
        _type_of([*items, *(node for each in keywords for node in each.get("prefixItems", ()))]) if items else _ANYTHING
    )


def _type_of(alternatives: Iterable[Node]) -> _Type:
    schemas = list(alternatives)
    kinds = frozenset[str]().union(*map(_kinds, schemas))
    seen = set(schemas)
    for node in schemas:  # the list grows
        schemas += (inner := [each for each in node.applied_in_place() if each not in seen])
        seen.update(inner)
    return _Type(kinds, tuple(schemas))


def _kinds(node: Node) -> frozenset[str]:
    keywords = node.keywords
    kinds = _JSON & {"number" if each == "integer" else each for each in keywords.get("type", _JSON)}
    for inner in (*keywords.get("allOf", ()), *filter(None, [keywords.get("$ref")])):
        kinds &= _kinds(inner)
    for branches in filter(None, map(keywords.get, ("anyOf", "oneOf"))):
        kinds &= frozenset[str]().union(*map(_kinds, branches))
    return kinds

"""What a tool's arguments need beyond a schema's grammar: their types, a grammar within a string, and leniency."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from truecast.constraints.automata.expressions import repetition
from truecast.constraints.cfg.notations import parse_grammar
from truecast.constraints.cfg.regular import CountingRepeater
from truecast.constraints.cfg.rules import ROOT, Builder, Star, Symbols
from truecast.constraints.contradictions import unwritable_parts
from truecast.constraints.emit.spelling import spelt
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_DROPPED_KEYWORDS, QUICK, TooComplexError
from truecast.constraints.llguidance.lexer import divide_into_terminals
from truecast.constraints.markup import Markup, escapes_strings, write_arguments
from truecast.constraints.options import Options
from truecast.constraints.schema.cases import ANYTHING, Case, Conjunction, Numbers, Objects, conjunction_of
from truecast.constraints.schema.resolve import resolve
from truecast.constraints.schema.simplify import Simplifier
from truecast.constraints.source import Source
from truecast.constraints.text import compile_regex
from truecast.constraints.translation import Translation, require_an_answer

OTHER_KEYS = ""
"""In the result of `argument_types`, the entry for the keys that the schema does not name."""

_PLACEHOLDER = "\ue000"
_MAPS_OF_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_LISTS_OF_SCHEMAS = {"allOf", "anyOf", "oneOf", "prefixItems"}


class ArgumentType(NamedTuple):
    kinds: tuple[str, ...]
    """The JSON types that the value may have."""

    is_doubtful: bool = False
    """Whether a text that looks like one of the other types may be valid only as a string."""


def argument_types(schema: Source) -> dict[str, ArgumentType]:
    """Map each key of an object to the types that its value may have. It is empty if that is too hard to tell."""
    simplifier = Simplifier(QUICK.branches)
    try:
        objects = [each for each in simplifier.cases(conjunction_of(resolve(schema.text)[0])) if type(each) is Objects]
        keys = dict.fromkeys([OTHER_KEYS, *(key for case in objects for key in case.members)])
        is_exact = not any(case.checked or case.requirements for case in objects)
        return {key: _in_any([*map(simplifier.cases, _schemas_of(key, objects))], is_exact) for key in keys}
    except (TooComplexError, RecursionError):
        return {}


def _schemas_of(key: str, objects: list[Objects]) -> Iterator[Conjunction]:
    for case in objects:
        if key in case.members:
            yield case.members[key]
        elif key == OTHER_KEYS:
            yield from (case.other_member(frozenset(each)) for each in ((), *zip(case.patterns())))
        elif case.writes_other_keys or case.matched_by(key):
            yield case.member(key)


def _in_any(branches: list[list[Case]], is_exact: bool) -> ArgumentType:
    """A type is certain if each branch that allows a string allows all of that type too."""
    kinds = {_type_of(case) for cases in branches for case in cases}
    with_strings = [cases for cases in branches if any(case.kind == "string" for case in cases)]
    whole = ({_type_of(case) for case in cases if is_exact and _is_whole_type(case)} for cases in with_strings)
    return ArgumentType(tuple(sorted(kinds)), any(kinds - each - {"string"} for each in whole))


def _is_whole_type(case: Case) -> bool:
    return not case.checked and case in (*ANYTHING, Numbers(integer=True))


def _type_of(case: Case) -> str:
    return "integer" if isinstance(case, Numbers) and case.integer else case.kind


def compile_text_argument(key: str, source: Source, markup: Markup | None) -> Translation:
    """Compile, for llguidance, arguments that are one string which matches a regex or a grammar."""
    repeater = CountingRepeater()
    try:
        if source.kind == "regex":
            compiled = compile_regex(source.text, Options("llguidance"))
            grammar, checked = compiled.grammar, compiled.checked
        else:
            grammar, checked = parse_grammar(source.text, repeater), ()
        builder, repeats = Builder(grammar), repeater.repeats
        if escapes_strings(markup):
            grammar.terminals = {number: spelt(each) for number, each in grammar.terminals.items()}
            for number in range(len(grammar.rules)):
                grammar.rules[number] = [_escaped(builder, sequence) for sequence in grammar.rules[number]]
            repeats = {number: each._replace(item=_escaped(builder, each.item)) for number, each in repeats.items()}
        before, after = write_arguments(markup, {key: _PLACEHOLDER}).split(_PLACEHOLDER)
        builder.finish((before, grammar.add("text", grammar.rules[ROOT]), after))
        grammar = divide_into_terminals(grammar, repeats).grammar
    except (TooComplexError, RecursionError):
        raise ConstraintError("the constraint needs too large an automaton", hint="Simplify it.") from None
    require_an_answer(grammar)
    return Translation("llguidance", grammar, checked)


def _escaped(builder: Builder, sequence: Symbols) -> Symbols:
    return tuple(
        each
        if isinstance(each, int)
        else builder.terminal("text", spelt(repetition(each.members) if isinstance(each, Star) else each))
        for each in sequence
    )


def require_writable(schema: Source) -> None:
    """Raise ConstraintError if the model could never write one of the arguments, even an optional one."""
    simplifier = Simplifier(QUICK.branches)
    with suppress(TooComplexError, RecursionError):
        for node in resolve(schema.text):
            for part in unwritable_parts(node, simplifier):
                raise ConstraintError("no value satisfies this subschema", part.pointer, "Its keywords contradict.")


def without_faults(schema: Source, check: Callable[[Source], object]) -> tuple[Source, list[str]]:
    """Drop keywords until `check` raises no ConstraintError. Return what is left, and the pointers of what is not."""
    dropped: list[str] = []
    while len(dropped) < MAX_DROPPED_KEYWORDS:
        try:
            check(schema)
        except ConstraintError as error:
            document = json.loads(schema.text)
            if not (pointer := _drop(document, error.pointer)):
                break
            schema = Source.json_schema(document | {"type": "object"})
            dropped.append(pointer)
        else:
            return schema, dropped
    return Source.json_schema({"type": "object"}), [""]


def _drop(document: Any, pointer: str) -> str:
    """Drop the innermost keyword or subschema on the way to `pointer`. Return its pointer, or "" if there is none."""
    steps = pointer.split("/")[1:]
    target: tuple[Any, str | int, bool, int] | None = None
    parent, holds_schemas = document, False
    for depth, step in enumerate(steps, 1):
        key: str | int = step.replace("~1", "/").replace("~0", "~")
        if isinstance(parent, list) and holds_schemas and step.isdigit() and int(step) < len(parent):
            key = int(step)
        elif not isinstance(parent, dict) or key not in parent:
            break
        if parent[key] != {} or not holds_schemas:
            target = parent, key, holds_schemas, depth
        parent, holds_schemas = parent[key], not holds_schemas and key in _MAPS_OF_SCHEMAS | _LISTS_OF_SCHEMAS
    if target is None:
        return ""
    parent, key, is_schema, depth = target
    if is_schema:
        parent[key] = {}  # without its entry, a property could not be written at all
    else:
        del parent[key]
    return "/" + "/".join(steps[:depth])

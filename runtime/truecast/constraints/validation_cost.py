"""An upper bound on the work of validating an answer, for the constraints that have one."""

import math
import re

from truecast.constraints.automata.charset import CharSet
from truecast.constraints.regex.parser import parse_regex
from truecast.constraints.regex.syntax import Anchor, Capture, Concat, Either, Regex, Repeat
from truecast.constraints.schema import drafts
from truecast.constraints.schema.extensions import EXTENSIONS
from truecast.constraints.schema.nodes import Node
from truecast.constraints.schema.resolve import resolve
from truecast.constraints.source import Source

# The work of validating these keywords grows faster than the length of the answer.
_SUPERLINEAR = frozenset({"uniqueItems", "unevaluatedItems", "unevaluatedProperties"})
_NUMBER_STEPS = 20
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
# These keywords need exact decimal arithmetic or a parser, and cost as much as this many simple keywords.
_HEAVY = {"multipleOf": 100, "format": 10} | dict.fromkeys(_BOUNDS, _NUMBER_STEPS)
_LONG_NUMBER = re.compile(r"[0-9](?:[eE][-+]?[0-9]|[0-9]{20})")


def has_long_number(text: str) -> bool:
    """Return whether `text` may hold a number with an exponent or with very many digits.

    Numbers are compared exactly, so 1e-399 costs as much as 399 digits. The bounds in this module do not cover that.
    """
    return _LONG_NUMBER.search(text) is not None


def steps_per_character(source: Source) -> float:
    """Return an upper bound on the validation steps per character, or infinity if the work may be superlinear.

    It also bounds the work of building the validator. Raises ConstraintError for a malformed constraint.
    """
    match source.kind:
        case "choices":
            return 1
        case "regex":
            return _pattern_steps(parse_regex(source.text))
        case "json_schema":
            return math.inf if has_long_number(source.text) else _schema_steps(resolve(source.text)[0], {})
    return math.inf


def _schema_steps(node: Node, known: dict[Node, float]) -> float:
    """Return the size of the schema with every reference expanded. No value is tested against more subschemas."""
    if node not in known:
        known[node] = math.inf  # a recursive reference reads this value
        known[node] = 1 + sum(_keyword_steps(node, keyword, known) for keyword in node.keywords)
    return known[node]


def _keyword_steps(node: Node, keyword: str, known: dict[Node, float]) -> float:
    value = node.keywords[keyword]
    if keyword in EXTENSIONS:
        return EXTENSIONS[keyword].cost(value)
    if keyword in _SUPERLINEAR or (keyword, value) == ("format", "regex"):
        return math.inf
    if keyword in drafts.ONE_SCHEMA or keyword in drafts.REFERENCES:
        return _schema_steps(value, known)
    if keyword in drafts.SCHEMA_LISTS:
        return sum(_schema_steps(inner, known) for inner in value)
    if keyword in drafts.SCHEMA_MAPS:
        patterns = value if keyword == "patternProperties" else ()
        inner = sum(_schema_steps(inner, known) for inner in value.values())
        return inner + sum(_pattern_steps(parse_regex(pattern)) for pattern in patterns)
    if keyword == "pattern":
        return _pattern_steps(parse_regex(value))
    if keyword in ("enum", "const"):
        return _constant_steps(value)
    return len(value) if isinstance(value, list | dict) else _HEAVY.get(keyword, 1)


def _constant_steps(value: object) -> float:
    if isinstance(value, list | dict):
        return 1 + sum(map(_constant_steps, value.values() if isinstance(value, dict) else value))
    return 1 if isinstance(value, str | bool | None) else _NUMBER_STEPS


def _pattern_steps(regex: Regex) -> float:
    """Return the size of the pattern's automaton, or infinity if a lookaround or backreference needs backtracking."""
    match regex:
        case CharSet():
            return 1 + len(regex.ranges)
        case Anchor():
            return 1
        case Concat(parts) | Either(parts):
            return 1 + sum(map(_pattern_steps, parts))
        case Repeat(body, least, most):
            return max(least + 1 if most is None else most, 1) * _pattern_steps(body)
        case Capture(body):
            return _pattern_steps(body)
    return math.inf

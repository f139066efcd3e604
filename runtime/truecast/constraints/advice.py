"""Finds the parts of a schema that are legal, but likely to give worse or slower answers."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from truecast.constraints.contradictions import unwritable_parts
from truecast.constraints.limits import THOROUGH, TooComplexError
from truecast.constraints.mistakes import closest, meant_keyword
from truecast.constraints.options import KeyOrder
from truecast.constraints.schema.cases import QUOTE, Constants, Objects, Strings, conjunction_of
from truecast.constraints.schema.drafts import BOUNDS, COUNTS, KEYWORDS
from truecast.constraints.schema.extensions import EXTENSIONS
from truecast.constraints.schema.formats import FORMATS
from truecast.constraints.schema.nodes import Node, child_pointer
from truecast.constraints.schema.simplify import Simplifier

HUGE_ENUM = 200

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_LEADING_BAR = re.compile(r"^[ \t]*([\w.-]+)[ \t]*::=[ \t\r]*\n[ \t]*\|", re.MULTILINE)
_REASONING = frozenset({"analysis", "explanation", "justification", "rationale", "reasoning", "thinking", "thought"})
_REASONING |= {"thoughts", "steps", "reason", "scratchpad"}
_ANSWERS = frozenset({"answer", "category", "classification", "conclusion", "decision", "grade", "label", "rating"})
_ANSWERS |= {"result", "score", "sentiment", "verdict"}
_FACTS = frozenset({"address", "amount", "birthday", "date", "email", "id", "isbn", "phone", "price", "url", "zip"})
_FACT_FORMATS = frozenset({"date", "date-time", "email", "uri", "uuid"})
_UNLIKELY_FORMATS = {  # what the format asks for, and what a document has
    "date": ("2026-01-31", "31/01/2026"),
    "time": ("14:30:00Z", "2:30 PM"),
    "date-time": ("2026-01-31T14:30:00Z", "31/01/2026 14:30"),
    "duration": ("PT1H30M", "90 minutes"),
    "uri": ("https://example.com", "www.example.com"),
}


class Advice(NamedTuple):
    code: str
    pointer: str
    message: str


class _AdviceContext(NamedTuple):
    simplifier: Simplifier
    checked: Collection[str]
    key_order: KeyOrder
    numbers_as_text: set[Node]


def advise(nodes: list[Node], checked: Collection[str], key_order: KeyOrder) -> list[Advice]:
    """Return the advice for a resolved schema. `checked` lists the keywords that only the validator enforces."""
    context = _AdviceContext(
        Simplifier(THOROUGH.branches), checked, key_order, set(filter(None, map(_decimal_text, nodes)))
    )
    found: list[Advice] = []
    for node in nodes:
        for rule in _RULES if isinstance(node.written, dict) else ():
            try:
                found += rule(node, context)
            except TooComplexError:  # the schema is too complex for this rule, but other rules may still apply
                continue
    return list(dict.fromkeys(found))


def advise_on_regex(pattern: str) -> list[Advice]:
    message = "Every answer must end in this line break. In YAML, write `|-` in place of `|`."
    return [Advice("trailing-newline", "", message)] if pattern.endswith("\n") else []


def advise_on_grammar(text: str) -> list[Advice]:
    message = 'The first `|` of `{}` lets it match the empty text. Remove it, or write `""` before it if that is meant.'
    return [Advice("leading-bar", "", message.format(name)) for name in _LEADING_BAR.findall(text)]


def _ignored_keywords(node: Node, _: _AdviceContext) -> Iterator[Advice]:
    in_force = {node.older_names.get(keyword, keyword) for keyword in node.keywords}
    for key, value in node.written.items():
        pointer = child_pointer(node.pointer, key)
        if meant := meant_keyword(key):
            yield Advice(
                "misspelt-keyword", pointer, f"This is not a keyword, so it has no effect. Did you mean `{meant}`?"
            )
        elif key == "format" and key in in_force and value not in FORMATS and "string" in node.keywords.get("type", ()):
            yield Advice("unknown-format", pointer, "This format is only an annotation. Use a `pattern` to enforce it.")
        elif key in KEYWORDS and key not in in_force and "nullable" not in in_force and not isinstance(value, bool):
            yield Advice("ignored-keyword", pointer, "In the schema's draft, this keyword has no effect here.")


def _misspelt_required(node: Node, _: _AdviceContext) -> Iterator[Advice]:
    declared, required = node.keywords.get("properties", {}), node.keywords.get("required", ())
    unrequired = [name for name in declared if name not in required]
    for name in required:
        if name not in declared and (meant := closest(name, unrequired)):
            message = f"`{name}` is not in `properties`, so it is written with any value. Did you mean `{meant}`?"
            yield Advice("misspelt-property", node.at("required"), message)


def _unwritable(node: Node, context: _AdviceContext) -> Iterator[Advice]:
    for part in unwritable_parts(node, context.simplifier):
        yield Advice("unwritable", part.pointer, "These keywords contradict each other, so no value is ever written.")


def _answer_before_reasoning(node: Node, context: _AdviceContext) -> Iterator[Advice]:
    names = list(node.keywords.get("properties", ()))
    reasoning = next((name for name in names if _words(name) & _REASONING), None)
    answer = next((name for name in names if _words(name) & _ANSWERS and not _words(name) & _REASONING), None)
    if reasoning is None or answer is None:
        return
    is_kept = {"schema": True, "required": {answer, reasoning} <= set(node.keywords.get("required", ())), "any": False}
    remedies = ["Swap them"] * (names.index(answer) < names.index(reasoning))
    if not is_kept[context.key_order]:
        remedies.append("Require both" if context.key_order == "required" else "Set the key order to Required")
    if remedies:
        verb = "writes" if is_kept[context.key_order] else "may write"
        message = f"The model {verb} `{answer}` before `{reasoning}`, so the reasoning cannot inform it."
        pointer = child_pointer(node.at("properties"), answer)
        yield Advice("answer-before-reasoning", pointer, f"{message} {'. '.join(remedies)}.")


def _decimal_text(node: Node) -> Node | None:
    """Return the string branch, if this is a number or a string, as Pydantic describes a Decimal."""
    branches = {tuple(each.keywords.get("type", ())): each for each in node.keywords.get("anyOf", ())}
    branches.pop(("null",), None)
    return branches["string",] if branches.keys() == {("number",), ("string",)} else None


def _number_as_text(node: Node, _: _AdviceContext) -> Iterator[Advice]:
    if (text := _decimal_text(node)) is None or not text.keywords.keys().isdisjoint(("enum", "const")):
        return
    remedy = "If this is a Decimal, allow only the number."
    if "pattern" not in text.keywords:
        yield Advice("number-as-text", text.pointer, f'This allows any text, such as "about 5". {remedy}')
    elif any(keyword in BOUNDS for branch in node.keywords["anyOf"] for keyword in branch.keywords):
        yield Advice("number-as-text", text.pointer, f"The number's bounds do not apply to this string. {remedy}")


def _no_discriminator(node: Node, context: _AdviceContext) -> Iterator[Advice]:
    options = [context.simplifier.cases(conjunction_of(branch)) for branch in node.keywords.get("oneOf", ())]
    objects = [[case for case in cases if isinstance(case, Objects) and case.declared] for cases in options]
    if not context.simplifier.are_discriminated(objects):
        yield Advice(
            "no-discriminator",
            node.at("oneOf"),
            "No required key distinguishes these objects. Begin each with a required key that has its own `const`.",
        )


def _unbounded_string(node: Node, context: _AdviceContext) -> Iterator[Advice]:
    bounds = ("maxLength", "enum", "const", "pattern")
    is_bounded = any(keyword in node.keywords for keyword in bounds) or node.keywords.get("format") in FORMATS
    is_open = not is_bounded and not any(node.applied_in_place()) and node not in context.numbers_as_text
    if "string" in node.keywords.get("type", ()) and is_open:
        message = "Only the token limit ends this string. Consider a `maxLength` well above any real value."
        yield Advice("unbounded-string", node.pointer, message)


def _forced_guess(node: Node, context: _AdviceContext) -> Iterator[Advice]:
    required = set(node.keywords.get("required", ()))
    for name, inner in node.keywords.get("properties", {}).items():
        cases = context.simplifier.cases(conjunction_of(inner)) if name in required else []
        formats = {form.text for case in cases if isinstance(case, Strings) for form in case.forms}
        is_fact = _words(name) & _FACTS or formats & _FACT_FORMATS
        if (
            cases
            and is_fact
            and not any(isinstance(case, Constants) or case.kind in ("object", "array") for case in cases)
        ):
            yield Advice(
                "forced-guess", inner.pointer, f"If the input has no `{name}`, the model must invent one. Allow null."
            )


def _unlikely_format(node: Node, _: _AdviceContext) -> Iterator[Advice]:
    if (forms := _UNLIKELY_FORMATS.get(node.keywords.get("format", ""))) is None:
        return
    if "string" in node.keywords.get("type", ["string"]) and node.keywords.keys().isdisjoint(("enum", "const")):
        needed, usual = forms
        effect = "there is nothing to quote" if QUOTE in node.keywords else "a model that copies it is overridden"
        message = f"This needs {needed}. If the document has {usual}, {effect}."
        yield Advice("unlikely-format", node.at("format"), f"{message} Consider a plain string that you parse.")


def _huge_enum(node: Node, _: _AdviceContext) -> Iterator[Advice]:
    if (count := len(node.keywords.get("enum", ()))) > HUGE_ENUM:
        message = f"A model commits to one of these {count:,} values by its first tokens. Ask for a group first."
        yield Advice("huge-enum", node.at("enum"), message)


def _costly_bound(node: Node, context: _AdviceContext) -> Iterator[Advice]:
    for keyword in filter(COUNTS.__contains__, node.keywords):
        pointer = node.at(keyword)
        if pointer in context.checked:
            message = "This bound is too costly for the grammar. State it in the prompt too, so that few answers fail."
            yield Advice("costly-bound", pointer, message)


def _from_extensions(node: Node, _: _AdviceContext) -> Iterator[Advice]:
    for name in filter(node.keywords.__contains__, EXTENSIONS):
        yield from (Advice(code, node.at(name), message) for code, message in EXTENSIONS[name].advise(node))


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}


_RULES: tuple[Callable[[Node, _AdviceContext], Iterator[Advice]], ...] = (
    _ignored_keywords,
    _misspelt_required,
    _unwritable,
    _answer_before_reasoning,
    _no_discriminator,
    _number_as_text,
    _forced_guess,
    _unlikely_format,
    _huge_enum,
    _costly_bound,
    _unbounded_string,
    _from_extensions,
)

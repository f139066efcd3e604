"""Divides the keys that an object's schema does not name into classes, each with the conjunction for its values."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from truecast.constraints.automata.dfa import EVERYTHING, Dfa
from truecast.constraints.emit.context import EmitContext, ValueWriter
from truecast.constraints.limits import MAX_KEY_CLASSES
from truecast.constraints.schema.cases import ANY_COUNT, IMPOSSIBLE, Conjunction, Constants, Form, Objects, Strings


class KeyClass(NamedTuple):
    rule: int
    """The rule for the text of the key and its closing quote."""
    matched: frozenset[str]
    conjunction: Conjunction


def permits_name(context: EmitContext, case: Objects, name: str) -> bool:
    """Return whether `propertyNames` permits this key."""
    return any(
        name in names.values if isinstance(names, Constants) else names.admits(name) for names in _names(context, case)
    )


def key_classes(context: EmitContext, case: Objects, value: ValueWriter, *, unmatched: bool) -> Iterator[KeyClass]:
    """Yield the classes of keys that match a pattern. With `unmatched`, also yield those that match none."""
    pointers = [others.pointer for others in case.others if others.patterns]
    pointers += [requirement.pointer for requirement in case.requirements] + [others.pointer for others in case.others]
    pointer = next(filter(None, pointers), "")
    for forms in _partition(context, case.patterns(), pointer):
        matched = frozenset(form.text for form in forms if not form.negated)
        conjunction = case.other_member(matched)
        if conjunction is IMPOSSIBLE or not (matched or unmatched):
            continue
        for names in _names(context, case):
            yield KeyClass(_key_rule(context, case, value, names, forms, pointer), matched, conjunction)


def _names(context: EmitContext, case: Objects) -> Iterator[Constants | Strings]:
    for names in context.simplifier.cases(case.names):
        if names.kind == "string" and isinstance(names, Constants | Strings):
            context.checked |= names.checked
            context.checked.update(form.pointer for form in (names.quotes if isinstance(names, Strings) else ()))
            yield names


def _partition(context: EmitContext, patterns: list[str], pointer: str) -> list[tuple[Form, ...]]:
    """Return each combination of matched and unmatched patterns that is possible for a key."""
    languages = context.languages
    parts: list[tuple[Dfa, tuple[Form, ...]]] = [(EVERYTHING, ())]
    for pattern in patterns:
        sides = [Form("pattern", pattern, pointer, negated) for negated in (False, True)]
        parts = [
            (narrower, (*forms, side))
            for dfa, forms in parts
            for side in sides
            if not (narrower := languages.intersection(dfa, languages.of_form(side).dfa) or dfa).is_empty()
        ]
        if len(parts) > MAX_KEY_CLASSES:
            context.checked.add(pointer)
            return [(), *((Form("pattern", pattern, pointer),) for pattern in patterns)]
    return [forms for _, forms in parts]


def _key_rule(
    context: EmitContext,
    case: Objects,
    value: ValueWriter,
    names: Constants | Strings,
    forms: tuple[Form, ...],
    pointer: str,
) -> int:
    if isinstance(names, Constants):
        keys = sorted(str(name) for name in names.values if name not in case.members)
        return context.builder.choice("key", *[value.key(key) for key in keys if Strings(forms=forms).admits(key)])
    key_strings = replace(names, forms=names.forms + forms)
    taken = (*filter(key_strings.admits, case.members), *names.excluded)
    at = names.excluded_at or pointer or next((each.node.pointer for each in case.names), "")
    context.needs_llguidance |= bool(taken) and not key_strings.forms and key_strings.length == ANY_COUNT
    return value.other_key(replace(key_strings, excluded=taken, excluded_at=at))

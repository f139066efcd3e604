"""`x-quote`: a string must be a span of the user's text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from truecast.constraints.errors import ConstraintError
from truecast.constraints.schema.assertions import expect
from truecast.constraints.schema.cases import QUOTE, Case, Conjunction, Form, Strings
from truecast.constraints.schema.extensions.extension import Extension, Weakening
from truecast.constraints.schema.nodes import Node
from truecast.constraints.spans import exact_spans

_quotable: ContextVar[Sequence[str] | None] = ContextVar("quotable", default=None)


@contextmanager
def quoting_from(texts: Sequence[str]) -> Iterator[None]:
    """Within this block, a quote must be a span of one of the texts. Outside it, any string will do.

    The texts are not an argument, because one validator serves many requests and its library calls back without them.
    """
    token = _quotable.set(texts)
    try:
        yield
    finally:
        _quotable.reset(token)


class Quote(Extension):
    name = QUOTE
    kinds = ("string",)
    instruction = f'Copy each string that has "{QUOTE}" exactly from the user\'s text.'

    def resembles(self, value: Any) -> bool:
        return value is True

    def check(self, value: Any, node: Node) -> bool | None:
        expect(isinstance(value, bool), self.name, "true or false")
        if value and not _may_be_a_string(node):
            raise ConstraintError("only a string can be a quote", hint="For a list of quotes, put it in `items`.")
        return True if value else None

    def compile(self, case: Case, node: Node) -> Case:
        assert isinstance(case, Strings)
        return replace(case, forms=(Form(QUOTE, "", node.at(QUOTE)), *case.forms))

    def compile_negated(self, anything: Case, node: Node, cause: str) -> Case:
        return Strings(forms=(Form(QUOTE, "", cause, negated=True),))

    def validate(self, value: Any, instance: Any) -> str | None:
        texts = _quotable.get()
        if texts is None or not instance or any(any(exact_spans(instance, text)) for text in texts):
            return None
        return "is not copied from the prompt in whole words and numbers"

    def compare(self, old: Node, new: Conjunction, cases: list[Case]) -> Weakening | None:
        if all(_is_quote(case) for case in cases if case.kind == "string"):
            return None
        # Only the empty string is a quote of every text. Whether another one is depends on the request.
        return Weakening("it need no longer be a quote", Node("", {"maxLength": 0}), validator_confirms=False)


def _may_be_a_string(node: Node) -> bool:
    keywords = node.keywords
    binding = [*keywords.get("allOf", ()), *filter(None, [keywords.get("$ref")])]
    unions = [keywords[name] for name in ("anyOf", "oneOf") if name in keywords]
    return (
        "string" in keywords.get("type", ["string"])
        and all(map(_may_be_a_string, binding))
        and all(any(map(_may_be_a_string, branches)) for branches in unions)
    )


def _is_quote(case: Case) -> bool:
    if isinstance(case, Strings):
        return any(not form.negated for form in case.quotes)
    return any(pointer.endswith(f"/{QUOTE}") for pointer in case.checked)

"""Validates an answer whose schema has quotes, and finds each of them in the user's text."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from truecast.constraints.schema.extensions.quote import quoting_from
from truecast.constraints.source import Source
from truecast.constraints.spans import exact_spans
from truecast.constraints.validation import Fault
from truecast.generation.constraint.restoring import latest_first
from truecast.generation.constraint.spec import OutputSpec
from truecast.generation.constraint.validation import find_fault
from truecast.generation.constraint.validator_cache import quotes
from truecast.generation.events import QuotedSpan
from truecast.generation.request import Call, UserText

_COMPARED_OCCURRENCES = 100


class Verdict(NamedTuple):
    violation: str | None = None
    """How the content or the calls violate the constraint."""

    quotes: dict[str, QuotedSpan] | None = None
    """The span of each quote that is not empty."""

    fields: tuple[str, ...] = ()
    """The pointers of the fields at fault, in the order in which they were written."""

    @classmethod
    def of(cls, fault: Fault | None) -> "Verdict":
        return cls(fault.message, fields=fault.fields) if fault else cls()


def validate_with_quotes(output: OutputSpec, content: str, calls: Sequence[Call], texts: Sequence[UserText]) -> Verdict:
    with quoting_from([each.text for each in texts]):
        if fault := find_fault(output, content, [(call.name, call.arguments) for call in calls]):
            return Verdict.of(fault)
        found = {}
        if output.format and isinstance(output.format.source, Source) and not calls:
            found = quotes(output.format.source, content)
        parameters = {tool.name: tool.parameters for tool in (output.calls.tools if output.calls else ())}
        for call in calls:
            found |= {f"{call.id}#{at}": quote for at, quote in quotes(parameters[call.name], call.arguments).items()}
    return Verdict(quotes={at: span for at, quote in found.items() if quote and (span := _span_of(quote, texts))})


def _span_of(quote: str, texts: Sequence[UserText]) -> QuotedSpan | None:
    """It prefers a place where the quote stands alone, so that `5` does not point into `A5`."""
    occurrences = list(itertools.islice(_occurrences(quote, texts), _COMPARED_OCCURRENCES))
    alone = (
        span
        for span, text in occurrences
        if not text[span.start - 1 : span.start].isalnum() and not text[span.end : span.end + 1].isalnum()
    )
    return next(alone, occurrences[0][0] if occurrences else None)


def _occurrences(quote: str, texts: Sequence[UserText]) -> Iterator[tuple[QuotedSpan, str]]:
    for message, part, text, _ in latest_first(texts):
        for start, end in exact_spans(quote, text):
            yield QuotedSpan(message, part, start, end), text

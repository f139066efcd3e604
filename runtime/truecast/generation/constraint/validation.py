"""Validates a finished answer against its OutputSpec, without using the grammar that guided it."""

import json
import math
from collections.abc import Sequence

from truecast.constraints.errors import ConstraintError
from truecast.constraints.source import Source
from truecast.constraints.validation import Fault
from truecast.constraints.validation_cost import steps_per_character
from truecast.generation import limits
from truecast.generation.constraint.spec import TEXT_ARGUMENT, Calls, Format, OutputSpec, StructuralTag
from truecast.generation.constraint.structural_tags import parse_structural_tag
from truecast.generation.constraint.validator_cache import fault, violation


def find_fault(output: OutputSpec, content: str, calls: Sequence[tuple[str, str]]) -> Fault | None:
    """Describes how the content or the (name, arguments) calls violate `output`, without quoting them.

    A pointer into a call's arguments starts with the call's position and #.
    """
    if output.calls is not None and (calls or output.calls.required):
        return _fault_in_calls(output.calls, calls)
    return None if output.format is None else _fault_in_content(output.format, content)


def inline_answer_length(output: OutputSpec) -> int:
    """The answer length below which `find_fault` is sure to be quick, even if it must build its validators."""
    sources: list[Source | StructuralTag] = [
        each
        for tool in (output.calls.tools if output.calls else ())
        for each in (tool.parameters, tool.text_format)
        if each
    ]
    sources += [output.format.source] if output.format else []
    if sum(len(source.text) for source in sources) > limits.INLINE_CONSTRAINT_CHARACTERS:
        return 0
    try:
        steps = 1 + sum(steps_per_character(each) if isinstance(each, Source) else math.inf for each in sources)
    except (ConstraintError, RecursionError):
        return 0
    if steps > limits.INLINE_STEPS_PER_CHARACTER:
        return 0
    return min(int(limits.INLINE_VALIDATION_STEPS / steps), limits.INLINE_ANSWER_CHARACTERS)


def _fault_in_content(expected: Format, content: str) -> Fault | None:
    if isinstance(expected.source, StructuralTag):
        matches = len(content) in parse_structural_tag(expected.source).ends(content, {0}, follow=())
        return None if matches else Fault("the answer does not match the structural tag")
    return fault(expected.source, content)


def _fault_in_calls(expected: Calls, calls: Sequence[tuple[str, str]]) -> Fault | None:
    if not calls:
        return Fault("the answer calls no tool")
    if len(calls) > 1 and not expected.parallel:
        return Fault("the answer has more than one call")
    tools = {tool.name: tool for tool in expected.tools}
    for position, (name, arguments) in enumerate(calls):
        if (tool := tools.get(name)) is None:
            return Fault("the answer calls an unknown tool")
        found = fault(tool.parameters, arguments)
        if (
            not found
            and tool.text_format
            and (why := violation(tool.text_format, json.loads(arguments)[TEXT_ARGUMENT]))
        ):
            found = Fault(why, (f"/{TEXT_ARGUMENT}",))
        if found:
            fields = tuple(f"{position}#{each}" for each in found.fields)
            return Fault(f"in the arguments of {name}, {found.message}", fields)
    return None

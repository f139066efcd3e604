"""Builds a request's Guide, with one grammar for all that the model writes: its thinking, then its content or calls.

With a single grammar, the engine never has to switch from one to another in the middle of an answer.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from truecast.constraints.arguments import ArgumentType, argument_types, require_writable, without_faults
from truecast.constraints.broken_rules import fields_of_rules
from truecast.constraints.cfg.recognizer import Recognizer
from truecast.constraints.cfg.rules import Symbols
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import QUICK, TooComplexError
from truecast.constraints.llguidance.writer import has_quotes
from truecast.constraints.markup import Tags
from truecast.constraints.options import Backend, Options
from truecast.constraints.outline import UNKNOWN, Outline, outline_of
from truecast.constraints.shapes import Shapes
from truecast.constraints.source import Source
from truecast.constraints.translation import Translation
from truecast.constraints.xgrammar.cost import Cost
from truecast.generation.constraint.calls import CallWriter, argument_options
from truecast.generation.constraint.composition import (
    Composition,
    TerminalComposition,
    part_for,
    text_argument_part,
)
from truecast.generation.constraint.frame import frame_of
from truecast.generation.constraint.spec import Format, OutputSpec, StructuralTag, Tool
from truecast.generation.constraint.structural_tags import parse_structural_tag
from truecast.generation.constraint.turn import preambles, with_thinking
from truecast.generation.constraint.validation import inline_answer_length
from truecast.protocol.errors import RefusedConstraintError

_TYPES_BYTES = 200


@dataclass(frozen=True, slots=True)
class Guide:
    """What the server needs to steer and check the answers to one OutputSpec. It depends on no vocabulary."""

    backend: Backend
    text: str
    """The grammar, as its backend takes it."""

    rules: bytes
    """The same grammar, packed for finding an answer's shortest ending."""

    answer_rules: bytes
    """Those rules without the thinking."""

    has_quotes: bool
    """Whether the grammar must be narrowed to each request's text."""

    checked: tuple[str, ...]
    """The JSON pointers of the keywords that only the validator enforces. A tool's pointers start with NAME#."""

    inline_answer_length: int
    """An answer with fewer characters than this is quick to validate, so it needs no worker process."""

    argument_types: dict[str, dict[str, ArgumentType]] = field(default_factory=dict)
    """For each tool, the keys and the types of its arguments, if they are written between tags."""

    ignored: tuple[str, ...] = ()
    """The pointers, like those in `checked`, of the keywords that nothing enforces because they are faulty."""

    repaired: dict[str, str] = field(default_factory=dict)
    """The schemas of the tools that have such keywords, without them."""

    outlines: dict[str, Outline] = field(default_factory=dict)
    """That of each tool's arguments, and under "" that of the content."""

    rule_fields: frozenset[str] = frozenset()
    """The keys that the `x-rules` of the content or of a tool depend on."""

    shapes: dict[str, Shapes] = field(default_factory=dict)
    """How to get the plain form of each tool's arguments, and under "" of the content."""

    has_leading_space: bool = False
    """Whether the grammar allows one space before the answer."""

    @property
    def size(self) -> int:
        texts = {self.text, self.rules, self.answer_rules, *self.checked, *self.ignored, *self.repaired.values()}
        places = sum(each.size for each in self.shapes.values()) + sum(each.size for each in self.outlines.values())
        return sum(map(len, texts)) + places + _TYPES_BYTES * sum(map(len, self.argument_types.values()))


def build_guide(output: OutputSpec) -> Guide:
    """Raises RefusedConstraintError."""
    try:
        return _build_largest(output)
    except RefusedConstraintError as error:
        lenient = [tool for tool in output.calls.tools if not tool.strict] if output.calls else []
        if all(tool.param != error.param for tool in lenient):
            raise
    options = argument_options(output, "llguidance" if output.settings.has_llguidance else "xgrammar")

    def check(parameters: Source) -> None:
        part_for(parameters, options)
        require_writable(parameters)

    results = {tool.name: without_faults(tool.parameters, check) for tool in lenient}
    repaired = {name: source.text for name, (source, dropped) in results.items() if dropped}
    ignored = tuple(f"{name}#{pointer}" for name, (_, dropped) in results.items() for pointer in dropped)
    return replace(_build_largest(output.with_parameters(repaired)), ignored=ignored, repaired=repaired)


def _build_largest(output: OutputSpec) -> Guide:
    """If the tools together are too large for one grammar, the arguments of the largest are left to the validator."""
    kind = TerminalComposition if choose_backend(output) == "llguidance" else Composition
    options = argument_options(output, kind.backend)
    tools = output.calls.tools if output.calls else ()
    for tool in tools:
        if tool.text_format and output.calls:
            with _as_request_error(tool.param):
                _ = text_argument_part(tool.text_format, output.calls.syntax.markup).text
    enforced = sorted(tools, key=lambda tool: len(_part(tool.parameters, options, tool.param).text))
    for tool in tools:
        with _as_request_error(tool.param):
            require_writable(tool.parameters)
    while enforced:
        try:
            return _build(output, frozenset(enforced), kind(output.settings.content))
        except ConstraintError:
            del enforced[len(enforced) * 3 // 4 :]
    with _as_request_error(None):
        return _build(output, frozenset(), kind(output.settings.content))


def choose_backend(output: OutputSpec) -> Backend:
    """XGrammar gets the grammar if it would get each part, and the tools together are quick enough to compile."""
    content, settings = output.format, output.settings
    if not settings.has_llguidance:
        return "xgrammar"
    if content is not None:
        # In these, llguidance's lexer could take the beginning of one part for more of another.
        if isinstance(content.source, StructuralTag) or (output.calls and not content.is_json):
            return "xgrammar"
        options = Options("auto", settings.content, thorough=content.declared)
        if _part(content.source, options, content.param).backend == "llguidance":
            return "llguidance"
    frame, cost = frame_of(output), Cost()
    if frame.at_start or frame.in_prose or frame.in_thinking:  # only llguidance can tell a cue from the same text
        return "llguidance"
    for tool in output.calls.tools if output.calls else ():
        if tool.text_format or (output.calls and output.calls.syntax.markup):
            return "llguidance"
        part = _part(tool.parameters, Options("auto", settings.arguments, embedded=True), tool.param)
        cost += part.cost
        if part.backend == "llguidance" or cost.share_of(QUICK.preferred) > 1:
            return "llguidance"
    return "xgrammar"


def _part(source: Source, options: Options, param: str) -> Translation:
    with _as_request_error(param):
        return part_for(source, options)


def _build(output: OutputSpec, enforced: frozenset[Tool], composition: Composition) -> Guide:
    """Raises ConstraintError if the combined grammar is too large."""
    alternatives, calls, writer = [], output.calls, None
    opening = composition.texts(output.turn.answer_openings or [""])
    if output.format is not None:
        alternatives.append(opening + _content(output.format, composition))
    if calls is not None:
        writer = CallWriter(output, calls, enforced, composition)
        if output.allows_prose or not calls.tools:
            ends = ["", *filter(None, [output.turn.preamble and output.turn.answer_closing])]
            alternatives.append(opening + composition.one_of(map(writer.prose, ends)))
        if calls.tools:
            alternatives.append(writer.all_calls())
    root = (preambles(output, composition, writer) if writer else ()) + composition.one_of(alternatives)
    whole = composition.finish(root)
    # If the answer itself may begin with a space, the model is not hindered, and the two could not be told apart.
    has_leading_space = (
        output.settings.leading_space and not output.allows_prose and not _may_begin_with_space(output, whole)
    )
    if has_leading_space:
        root = composition.texts(["", " "]) + root
        whole = composition.finish(root)
    rules = answer_rules = whole.grammar.pack()
    if output.thinking:
        whole = composition.finish(with_thinking(root, output, composition, writer))
        rules = whole.grammar.pack()
    quotes, checked = has_quotes(whole.grammar), tuple(dict.fromkeys(composition.checked))
    inline_length = inline_answer_length(output)
    return Guide(
        whole.backend,
        whole.text,
        rules,
        answer_rules,
        quotes,
        checked,
        inline_length,
        _types(output),
        shapes=composition.shapes,
        has_leading_space=has_leading_space,
        outlines=_outlines(output),
        rule_fields=_rule_fields(output),
    )


def _may_begin_with_space(output: OutputSpec, whole: Translation) -> bool:
    if output.calls is None and output.format and output.format.is_json:
        return False
    try:
        recognizer = Recognizer(whole.grammar)
        return bool(recognizer.read(recognizer.start, " "))
    except TooComplexError:
        return True


def _outlines(output: OutputSpec) -> dict[str, Outline]:
    outlines = {tool.name: outline_of(tool.parameters) for tool in (output.calls.tools if output.calls else ())}
    if output.format:
        outlines[""] = outline_of(output.format.source) if isinstance(output.format.source, Source) else UNKNOWN
    return outlines


def _rule_fields(output: OutputSpec) -> frozenset[str]:
    sources = [tool.parameters for tool in output.calls.tools] if output.calls else []
    sources += [output.format.source] if output.format and isinstance(output.format.source, Source) else []
    return frozenset[str]().union(*map(fields_of_rules, sources))


def _types(output: OutputSpec) -> dict[str, dict[str, ArgumentType]]:
    if output.calls and isinstance(output.calls.syntax.markup, Tags):
        return {tool.name: argument_types(tool.parameters) for tool in output.calls.tools}
    return {}


def _content(content: Format, composition: Composition) -> Symbols:
    with _as_request_error(content.param):
        if isinstance(content.source, StructuralTag):
            return parse_structural_tag(content.source).symbols(composition)
        return composition.constraint(content.source, thorough=content.declared, embedded=False)


@contextmanager
def _as_request_error(param: str | None) -> Iterator[None]:
    try:
        yield
    except ConstraintError as error:
        raise RefusedConstraintError(f"{param or 'the constraint'}: {error}", param, error.pointer) from None

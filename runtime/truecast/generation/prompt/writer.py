"""Writes a chat prompt."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from truecast.generation.constraint.spec import OutputSpec, Tool
from truecast.generation.family.probes import USER, Probe, Render, thinking_switch
from truecast.generation.family.syntax import Family
from truecast.generation.prompt import history
from truecast.generation.prompt.capabilities import TemplateCapabilities, find_capabilities, find_message_limit
from truecast.generation.prompt.instructions import ask_to_think, describe_format, describe_tools, function_of
from truecast.generation.prompt.tools import ToolFitter
from truecast.generation.request import Conversation, PromptOptions, Thinking
from truecast.protocol.errors import ContextLengthError, RequestError
from truecast.spec.serving import ReasoningMode

_MAX_MESSAGE_LENGTH = 300


class PromptSettings(NamedTuple):
    tools: tuple[Tool, ...] = ()
    thinking: Thinking = Thinking()
    shows_format: bool = True
    options: PromptOptions = PromptOptions()


class Prompt(NamedTuple):
    text: str
    output: OutputSpec
    """What may follow the text. Whether thinking may come depends on where the template has left off."""


class PromptWriter:
    def __init__(self, render: Render, family: Family, mode: ReasoningMode, escape: Callable[[str], str]) -> None:
        """`escape` is applied to every string that came from the client."""
        probe = Probe(render)
        self.family = family
        self._render = render
        self._no_tools = probe.no_tools
        self._escape = escape
        self._template = template = find_capabilities(probe, family)
        self._tools = ToolFitter(probe)
        self._max_messages = find_message_limit(probe, template.call_style)
        self._default = None if mode is ReasoningMode.AUTO else mode is ReasoningMode.ENABLED
        self.thinks_by_default = template.thinks_by_default if self._default is None else self._default
        self._usual_prompt = probe.render([USER], **({} if self._default is None else thinking_switch(self._default)))
        # A template may fail on one tool's schema or on one order of roles, so each of these asks less of it.
        plainest = TemplateCapabilities(template.has_system_role, needs_reasoning=template.needs_reasoning)
        self._attempts = tuple(dict.fromkeys((template, replace(template, lists_tools=False), plainest)))

    def wants_thinking(self, output: OutputSpec, requested: Thinking) -> bool | None:
        """None leaves it to the template, and then to the model."""
        wanted = self._default if requested.enabled is None else requested.enabled
        return self.thinks_by_default if wanted is None and not output.tells_thinking_apart else wanted

    def usual_output(self, output: OutputSpec) -> OutputSpec:
        """What `write` would make of `output` for a request with no other settings."""
        return self._with_thinking(self._usual_prompt, output, self.wants_thinking(output, Thinking())).output

    def write(self, messages: Conversation, output: OutputSpec, settings: PromptSettings) -> Prompt:
        if len(messages) > self._max_messages:
            raise ContextLengthError(f"This model's chat template is too slow for over {self._max_messages} messages.")
        wanted = False if settings.options.continues else self.wants_thinking(output, settings.thinking)
        switch = {} if wanted is None else thinking_switch(wanted)
        effort = {"reasoning_effort": settings.thinking.level} if self.family.takes_effort else {}
        variables = effort | self._escape_strings(dict(settings.options.variables)) | switch
        variables |= {"add_generation_prompt": settings.options.opens_turn}
        messages = history.escaped(messages, self._escape_strings)
        text = self._rendered(
            messages[:-1] if settings.options.continues else messages, output, settings, wanted, variables
        )
        prompt = self._with_thinking(text, output, wanted) if settings.options.opens_turn else Prompt(text, output)
        if not settings.options.continues:
            return prompt
        turn = self.family.turn
        output = replace(output, turn=replace(turn, answer_openings=()), is_continued=True)
        return Prompt(prompt.text + "".join(turn.answer_openings[:1]) + messages[-1].content, output)

    def _rendered(
        self,
        messages: Conversation,
        output: OutputSpec,
        settings: PromptSettings,
        thinks: bool | None,
        variables: Mapping[str, Any],
    ) -> str:
        calls, escape = self.family.calls, self._escape_strings
        instructions = [
            ask_to_think(self.family.turn) if thinks and not self._template.can_think else "",
            escape(describe_format(output.format)) if output.format and settings.shows_format else "",
        ]
        functions = [function_of(tool) for tool in settings.tools]
        failures = []
        for template in self._attempts:
            described = describe_tools(escape(functions), calls) if functions and not template.lists_tools else ""
            named = history.with_names(messages, template)
            instructed = history.with_instructions(named, list(filter(None, (described, *instructions))))
            try:
                fitted = map(self._tools.fit, functions if template.lists_tools else ())
                listed = [{"type": "function", "function": escape(each)} for each in fitted]
                turns = history.template_messages(instructed, template, calls, escape)
                return self._render(turns, tools=listed or self._no_tools, **variables)
            except Exception as error:  # a template is a program, and may fail in any way
                failures.append(str(error)[:_MAX_MESSAGE_LENGTH])
        raise RequestError(f"the model's chat template rejected these messages: {failures[-1]}", "messages")

    def _with_thinking(self, prompt: str, output: OutputSpec, wanted: bool | None) -> Prompt:
        turn = self.family.turn
        if wanted and turn.is_closed(prompt):
            prompt = prompt.rstrip().removesuffix(turn.thinking_end)
        if wanted or (wanted is None and turn.is_open(prompt)):
            opened = prompt if turn.is_open(prompt) else prompt + turn.thinking_start
            return Prompt(opened, replace(output, turn=turn, thinking=True))
        if turn.is_open(prompt):
            prompt += turn.forced_end
        # Even where thinking is off, a model that begins to think must not have that taken for its answer.
        may_think = turn.is_native and output.tells_thinking_apart and not turn.is_closed(prompt)
        if not may_think and output.turn == turn:
            return Prompt(prompt, output)
        return Prompt(prompt, replace(output, turn=turn, thinking=may_think, thinking_is_optional=may_think))

    def _escape_strings(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._escape(value)
        if isinstance(value, dict):
            return {self._escape(key): self._escape_strings(member) for key, member in value.items()}
        return list(map(self._escape_strings, value)) if isinstance(value, list) else value

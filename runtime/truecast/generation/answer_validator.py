"""Checks finished answers against their constraint."""

from collections.abc import Sequence
from dataclasses import replace

from truecast.constraints.validation_cost import has_long_number
from truecast.generation.constraint.guide import Guide
from truecast.generation.constraint.quotes import Verdict, validate_with_quotes
from truecast.generation.constraint.spec import OutputSpec
from truecast.generation.constraint.validation import find_violation
from truecast.generation.request import Call, UserText
from truecast.generation.workers import request_errors
from truecast.isolation.pool import WorkerPool
from truecast.protocol.errors import InvalidAnswerError


class AnswerValidator:
    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool

    async def validate(
        self, output: OutputSpec, guide: Guide, content: str, called: Sequence[Call], texts: Sequence[UserText]
    ) -> Verdict:
        output = output.with_parameters(guide.repaired)
        calls = [(call.name, call.arguments) for call in called]
        text = content + "".join(arguments for _, arguments in calls)
        if len(text) < guide.inline_answer_length and not has_long_number(text):  # never with quotes
            return Verdict(find_violation(output, content, calls))
        may_quote, names = output.may_quote, {call.name for call in called}
        if output.calls:  # sending an agent's whole list of tools would cost more than the validation
            tools = tuple(tool for tool in output.calls.tools if tool.name in names)
            output = replace(output, calls=replace(output.calls, tools=tools))
        with request_errors("validating the answer", InvalidAnswerError):
            if not may_quote:
                return Verdict(await self._pool.run(find_violation, output, content, calls))
            return await self._pool.run(validate_with_quotes, output, content, called, texts)

"""Decides whether an argument without quotes, such as `90210`, is a string, where the rest of its call may matter."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, combinations, islice

from truecast.constraints.schema.nodes import child_pointer
from truecast.generation.answer_validator import AnswerValidator
from truecast.generation.limits import MAX_TRIED_READINGS
from truecast.generation.output.reader import Doubt, Reader
from truecast.generation.output.rewriting import plain_form
from truecast.generation.plan import Plan
from truecast.generation.request import Call


async def settled_calls(reader: Reader, plan: Plan, validator: AnswerValidator) -> tuple[Call, ...]:
    """The reader's calls, with a string in the place of each doubtful value that the schema allows only so."""
    calls = list(reader.calls)
    for position in dict.fromkeys(each.position for each in reader.doubts):
        doubts = [each for each in reader.doubts if each.position == position]
        calls[position] = await _settled(calls[position], doubts, plan, validator)
    return tuple(calls)


async def _settled(call: Call, doubts: list[Doubt], plan: Plan, validator: AnswerValidator) -> Call:
    """It takes the values that the validator names first. A fault in a union names none, so it then tries others."""
    assert plan.guide
    strings: set[Doubt] = set()
    # Few strings come first, since a value that is valid either way is not one.
    subsets = (each for size in range(1, len(doubts)) for each in combinations(doubts, size))
    guesses = chain(islice(subsets, MAX_TRIED_READINGS), [doubts])
    named: set[Doubt] = set()
    while True:
        tried = _with_strings(call, strings)
        _, plain = await asyncio.to_thread(plain_form, plan.guide, "", [tried])
        verdict = await validator.validate(plan.output, plan.guide, "", plain, plan.request.user_texts)
        if verdict.violation is None:
            return tried
        at_fault = {"/".join(each.split("/")[:2]) for each in verdict.fields}
        if new := {each for each in doubts if child_pointer("0#", each.key) in at_fault} - strings - named:
            named |= new
            strings |= new
        elif guess := next(guesses, None):
            strings = set(guess)
        else:
            return call


def _with_strings(call: Call, doubts: Iterable[Doubt]) -> Call:
    text = call.arguments
    for each in sorted(doubts, key=lambda each: -each.start):
        text = text[: each.start] + each.as_string + text[each.end :]
    return replace(call, arguments=text)

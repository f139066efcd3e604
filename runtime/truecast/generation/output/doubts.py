"""Decides whether an argument without quotes, such as `90210`, is a string, where the rest of its call may matter."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, combinations, count, groupby, islice

from truecast.constraints.schema.nodes import child_pointer
from truecast.generation.answer_validator import AnswerValidator
from truecast.generation.limits import MAX_TRIED_READING_CHARACTERS, MAX_TRIED_READINGS
from truecast.generation.output.reader import Doubt, Reader
from truecast.generation.output.rewriting import plain_form
from truecast.generation.plan import Plan
from truecast.generation.request import Call


async def settled_calls(reader: Reader, plan: Plan, validator: AnswerValidator) -> tuple[Call, ...]:
    """The reader's calls, with a string in the place of each doubtful value that the schema allows only so."""
    calls = list(reader.calls)
    for position, doubts in groupby(reader.doubts, lambda each: each.position):
        if not (valid := await _valid_reading(calls[position], list(doubts), plan, validator)):
            break  # the answer is invalid or cut off, whatever its later calls are
        calls[position] = valid
    return tuple(calls)


async def _valid_reading(call: Call, doubts: list[Doubt], plan: Plan, validator: AnswerValidator) -> Call | None:
    """It makes strings of the values that the validator names. A fault in a union names none, so it then guesses."""
    assert plan.guide
    # Few strings come first, since a value that is valid either way is not one.
    subsets = (each for size in range(1, len(doubts)) for each in combinations(doubts, size))
    guesses = chain(islice(subsets, MAX_TRIED_READINGS), [doubts])
    unnamed = {child_pointer("0#", each.key): each for each in doubts}
    strings: set[Doubt] = set()
    most_tries = max(MAX_TRIED_READINGS, MAX_TRIED_READING_CHARACTERS // len(call.arguments))
    for tries in count(1):
        tried = _with_strings(call, strings)
        _, plain = await asyncio.to_thread(plain_form, plan.guide, "", [tried])
        verdict = await validator.validate(plan.output, plan.guide, "", plain, plan.request.user_texts)
        if verdict.violation is None:
            return tried
        at_fault = unnamed.keys() & {"/".join(each.split("/")[:2]) for each in verdict.fields}
        if at_fault and tries < most_tries:
            strings.update(map(unnamed.pop, at_fault))
        elif guess := next(guesses, None):
            strings = set(guess)
        else:
            break
    return None


def _with_strings(call: Call, doubts: Iterable[Doubt]) -> Call:
    pieces, end = [], 0
    for each in sorted(doubts, key=lambda each: each.start):
        pieces += [call.arguments[end : each.start], each.as_string]
        end = each.end
    return replace(call, arguments="".join(pieces) + call.arguments[end:])

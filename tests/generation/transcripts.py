"""Builds the transcript of an answer from its tokens.

A token is its text, or a tuple of that, the probabilities of the allowed tokens, and perhaps those of forbidden ones.
The empty text is the end token.
"""

import math
from array import array

from truecast.constraints.outline import outline_of
from truecast.constraints.source import Source
from truecast.engines.interface import Finish, Sampling
from truecast.engines.mask_report import MaskReport
from truecast.generation.constraint.guide import Guide
from truecast.generation.constraint.spec import Format, OutputSpec
from truecast.generation.events import Chunk
from truecast.generation.output.fields.transcript import Transcript
from truecast.generation.output.reader import ReaderSettings
from truecast.generation.plan import Plan
from truecast.generation.request import Request

ANY_TEXT = Source("regex", ".*")


def plan_for(output, guide):
    sampling, reading = Sampling(100), ReaderSettings(argument_types=guide.argument_types)
    return Plan(Request((), sampling), array("I"), None, sampling, output, reading, guide)


def transcript(*tokens, constraint=True, ending=None):
    """`constraint` is a schema or a Source. `ending` is what a forced close has added."""
    source = constraint if isinstance(constraint, Source) else Source.json_schema(constraint)
    spellings, chunks = [], []

    def scores(weights):
        spellings.extend(each.encode() for each in weights if each.encode() not in spellings)
        ranked = sorted(weights, key=weights.get, reverse=True)
        return {spellings.index(each.encode()): math.log(weights[each]) for each in ranked}

    for token in (*tokens, "") if ending is None and tokens[-1][:1] != ("",) else tokens:
        text, allowed, refused = (*token, {})[:3] if isinstance(token, tuple) else (token, {token: 1}, {})
        kept = math.log(1 - sum(refused.values()))
        report = MaskReport(kept, math.log(allowed[text]), scores(allowed | refused), scores(allowed))
        ids = [spellings.index(text.encode())] if text else []
        chunks.append(Chunk(text, ids, None if text else Finish.END, (), [report]))
    if ending is not None:
        chunks += [Chunk(ending, (0,)), Chunk("", (), Finish.END)]
    guide = Guide("llguidance", "", b"", b"", False, (), 0, outlines={"": outline_of(source)})
    return Transcript(plan_for(OutputSpec(Format(source, "")), guide), spellings, chunks)

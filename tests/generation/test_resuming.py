"""An answer can be resumed from any of its tokens. The engine's contract checks the same of each real engine."""

import json
from array import array

import pytest
from transformers import AutoTokenizer

from tests.support.model import model_folder
from truecast.engines.interface import Finish, Sampling, Step
from truecast.generation.constraint.spec import OutputSpec
from truecast.generation.events import Answer
from truecast.generation.family.known import FAMILIES
from truecast.generation.family.syntax import BLANK_LINE
from truecast.generation.output.decoding import Decoder
from truecast.generation.output.reader import ReaderSettings
from truecast.generation.plan import Plan
from truecast.generation.request import Request

TEXT = json.dumps({"note": "Grüße aus 東京 🦜"}, ensure_ascii=False)
LIMIT = 100


@pytest.mark.parametrize("step_size", [1, 3])
async def test_the_chunks_after_any_token_complete_the_text_even_within_a_character(server, step_size):
    tokenizer = server._server._state.loaded().planner.tokenizer
    tokens, asked = AutoTokenizer.from_pretrained(model_folder()).encode(TEXT), []

    async def generate(request):
        asked.append(request)
        for start in range(len(request.resume), len(tokens), step_size):
            yield Step(tokens[start : start + step_size])
        yield Step((), Finish.END)

    sampling = Sampling(LIMIT)
    plan = Plan(Request((), sampling), array("I", [7]), None, sampling, OutputSpec(), ReaderSettings())
    decoder, cut_characters = Decoder(plan, Answer(), generate, tokenizer, None), 0
    for count in range(len(tokens) + 1):
        chunks = [chunk async for chunk in decoder.resume(tokens[:count])]
        before = tokenizer.decode(tokens[:count])
        cut_characters += before.endswith("\ufffd")
        assert before.rstrip("\ufffd") + "".join(chunk.text for chunk in chunks) == TEXT
        assert [token for chunk in chunks for token in chunk.tokens] == tokens[count:]
        assert asked[-1][:2] == ([7], Sampling(LIMIT - count)) and list(asked[-1].resume) == tokens[:count]
    assert cut_characters


def test_the_grammar_of_every_family_allows_the_gap_that_the_server_writes_after_the_thinking():
    assert all(BLANK_LINE.startswith(family.turn.after_end) for family in FAMILIES.values())

import random

import pytest

from truecast.constraints import spans


@pytest.mark.parametrize(
    "divided",
    [
        "TOTAL| |1,234.50|.",
        "-45.00| |−3| |+7| |-$5| |-RM5.00| |$|-5| |4.50-| |RM|-4.50| |.5| |1e-6| |合|計|-45",
        "INV|-|1234| |2025|-|01|-|31| |RM|45.00| |No|.|5| |-|-|5",
        "1\u202f234,50| |1'000| |٣٫١٤",
        "Zoe\u0308|,| |Ελλάδα| |Հայաստան| |שלום| |مرحبا| |नमस्ते| |안녕하세요",
        "東|京|の|請|求|書|ก|า|ร",
        "a|\r|\n| | |“|b|”|👩\u200d💻",
    ],
)
def test_a_text_is_divided_only_between_words_and_numbers(divided):
    assert "|".join(spans.pieces(divided.replace("|", ""))) == divided


def test_the_validator_allows_just_the_spans_that_the_grammar_is_made_of():
    rng = random.Random(0)
    for _ in range(2000):
        text = "".join(rng.choices("ae東RM$10-+.,' \n\xa0\u0301\u200d", k=8))
        cuts, at = {0}, 0
        for piece in spans.pieces(text):
            cuts.add(at := at + len(piece))
        assert at == len(text)
        assert {end for end in range(1, 9) if (0, end) in spans.exact_spans(text[:end], text)} == cuts - {0}, text


def test_a_loose_span_differs_only_in_whitespace_and_quotation_marks():
    text = "xa “b”, a\r\n  “b”."
    assert list(spans.loose_spans('a "b"', text)) == [(8, 16)]
    assert not list(spans.loose_spans("a 'b'", text))

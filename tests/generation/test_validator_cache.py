"""A validator is built once in a process, however large its schema is."""

import pytest

from truecast.constraints.limits import MAX_SOURCE_CHARACTERS
from truecast.constraints.source import Source
from truecast.generation.constraint import validator_cache


@pytest.mark.parametrize("size", [100, 64 << 10, 600_000, MAX_SOURCE_CHARACTERS])
def test_the_validators_of_a_request_stay_built_and_leave_the_small_ones_in_place(monkeypatch, size):
    built, build = [], validator_cache.validator_for
    monkeypatch.setattr(validator_cache, "validator_for", lambda source: built.append(source) or build(source))
    sources = [Source("json_schema", f'{{"const": {number}}}'.ljust(size)) for number in range(4)]
    sources.append(Source.json_schema({"const": 4, "title": str(size)}))
    for _ in range(3):
        assert [validator_cache.violation(source, str(number)) for number, source in enumerate(sources)] == [None] * 5
    assert built == sources

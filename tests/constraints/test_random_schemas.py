"""Compares the compiler with jsonschema-rs, which gets each random schema exactly as it was written."""

import json
import os
from decimal import Decimal
from random import Random

import jsonschema_rs
import pytest

from tests.constraints.enforcer import BACKENDS, Enforcer, repeats_a_key
from tests.constraints.random_schemas import assert_unsatisfiable, random_schema, random_value
from truecast import Constraint, ConstraintError

SEEDS = range(int(os.environ.get("TRUECAST_TEST_SEEDS", "300")))


def shuffled(value, random):
    if isinstance(value, dict):
        return {key: shuffled(value[key], random) for key in random.sample(list(value), len(value))}
    return [shuffled(item, random) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.slow
def test_the_grammar_writes_all_that_is_valid_and_nothing_else(backend, seed):
    random = Random(seed)
    schema, extra_keys = random_schema(random), seed % 3 > 0
    key_order = ("schema", "any", "required", "any")[seed % 4]
    is_valid = jsonschema_rs.Draft202012Validator(schema).is_valid
    values = [random_value(random) for _ in range(60)]
    try:
        constraint = Constraint.from_json_schema(schema, extra_keys=extra_keys, backend=backend, key_order=key_order)
    except ConstraintError as error:
        assert_unsatisfiable(schema, error)
        return
    enforcer = Enforcer(constraint.grammar)
    for value in values:
        assert constraint.accepts(json.dumps(value)) == is_valid(value), (schema, value)
        if is_valid(value) and extra_keys:
            assert enforcer.writes_value(value), (schema, value)
            if (backend, key_order) == ("llguidance", "any"):
                assert enforcer.writes_value(shuffled(value, random)), (schema, value)
        if not is_valid(value) and not constraint.checked:
            assert not enforcer.writes_value(value), (schema, value)
    for turn in range(8):
        text = enforcer.walk(random, audit=turn == 0 and seed % 5 == 0)
        if text is not None:
            value = json.loads(text, parse_float=Decimal)
            assert constraint.checked or is_valid(value), (schema, text)
            assert constraint.accepts(text) == (is_valid(value) and not repeats_a_key(text)), (schema, text)

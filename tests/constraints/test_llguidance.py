"""Compares llguidance, whose lexer is greedy, with the Earley recognizer on the same constraints."""

import itertools
import os
import pickle
import re
from random import Random

import pytest

from tests.constraints.enforcer import Enforcer
from tests.constraints.random_schemas import assert_unsatisfiable, random_schema
from truecast import Constraint, ConstraintError
from truecast.constraints.automata.expressions import NOTHING
from truecast.constraints.cfg.recognizer import shortest_ending
from truecast.constraints.cfg.rules import unpack
from truecast.constraints.constraint import compile_source
from truecast.constraints.options import JsonStyle, Options
from truecast.constraints.source import Source
from truecast.constraints.validation import validator_for

SEEDS = range(int(os.environ.get("TRUECAST_TEST_SEEDS", "300")))
TEXTS = ["".join(letters) for length in range(6) for letters in itertools.product("abé", repeat=length)]

JSON_GRAMMAR = r"""
root   ::= object
value  ::= object | array | string | number | ("true" | "false" | "null") gap
object ::= "{" gap (string ":" gap value ("," gap string ":" gap value)*)? "}" gap
array  ::= "[" gap (value ("," gap value)*)? "]" gap
string ::= "\"" ([^"\\\x7F\x00-\x1F] | [\\] (["\\bfnrt] | "u" [0-9a-fA-F]{4}))COUNT "\"" gap
number ::= "-"? ([0-9] | [1-9] [0-9]{0,15}) ("." [0-9]+)? gap
gap    ::= | " " | "\n" [ \t]{0,20}
"""


def random_grammar(random):
    def item(depth):
        atom = random.choice(['"a"', '"ab"', '"é"', '"ba"', "[ab]", "[^a]", "x", "y", "root"])
        atom = f"({alternatives(depth - 1)})" if depth and random.random() < 0.2 else atom
        return atom + random.choice(["", "", "", "*", "+", "?", "{2}", "{1,7}"])

    def alternatives(depth):
        sequences = (" ".join(item(depth) for _ in range(random.randint(0, 3))) for _ in range(random.randint(1, 3)))
        return " | ".join(sequences)

    return "".join(f"{name} ::= {alternatives(1)}\n" for name in ("root", "x", "y"))


def random_pattern(random, depth=2):
    def item():
        if random.random() < 0.15:
            return random.choice(["^", "$", "(?=a)", "(?!ab)", "(?<=a)", "(?!.*é)"])
        atom = f"({random_pattern(random, depth - 1)})" if depth and random.random() < 0.3 else random.choice("abé.")
        return atom + random.choice(["", "", "*", "+", "?", "{2}", "{1,3}"])

    return "|".join("".join(item() for _ in range(random.randint(0, 4))) for _ in range(random.randint(1, 2)))


def compiled_or_none(source, texts, backend):
    """It may be refused only if no text matches, and then the validator must reject all of these."""
    try:
        return Constraint.from_source(source, backend=backend)
    except ConstraintError as error:
        assert re.search("no (text|value)", error.reason), source
        assert all(map(validator_for(source).violation, texts)), source
        return None


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["llguidance", "xgrammar"])
def test_random_grammars(backend):
    for seed in SEEDS[::2]:
        random = Random(seed)
        if constraint := compiled_or_none(Source("ebnf", random_grammar(random)), TEXTS, backend):
            enforcer = Enforcer(constraint.grammar)
            for text in TEXTS[:40] + random.sample(TEXTS[40:], 20):
                assert enforcer.writes(text) == constraint.accepts(text), (constraint.source.text, text)


@pytest.mark.slow
def test_random_patterns():
    for seed in SEEDS:
        random = Random(seed)
        pattern, least = random_pattern(random), random.choice([0, 0, 2])
        schema = {"type": "string", "pattern": pattern, "minLength": least, "maxLength": random.choice([3, 9])}
        for source, form in ((Source("regex", pattern), "{}"), (Source.json_schema(schema), '"{}"')):
            if constraint := compiled_or_none(source, map(form.format, TEXTS), "llguidance"):
                enforcer = Enforcer(constraint.grammar)
                for text in map(form.format, TEXTS[:121]):
                    is_written = enforcer.writes(text)
                    assert is_written == constraint.accepts(text) or (is_written and constraint.checked), (source, text)


@pytest.mark.slow
def test_every_beginning_of_an_answer_has_an_ending_that_llguidance_accepts():
    for seed in SEEDS:
        random = Random(seed)
        options = Options("llguidance", JsonStyle(random.choice(["schema", "required", "any"])), seed % 2 == 0)
        schema = random_schema(random)
        try:
            translation = compile_source(Source.json_schema(schema), options)
        except ConstraintError as error:
            assert_unsatisfiable(schema, error)
            continue
        enforcer, packed = Enforcer(translation.text), translation.grammar.pack()
        for text in filter(None, (enforcer.walk(random) for _ in range(3))):
            assert shortest_ending(packed, text).text == "", (seed, text)
            for cut in random.sample(range(len(text)), min(len(text), 3)):
                assert enforcer.writes(text[:cut] + shortest_ending(packed, text[:cut]).text), (seed, text[:cut])


@pytest.mark.parametrize(("count", "backend"), [("*", "xgrammar"), ("{0,500}", "llguidance")])
def test_a_grammar_for_json_gets_the_backend_that_is_fast_for_its_strings(count, backend):
    constraint = Constraint.from_ebnf(JSON_GRAMMAR.replace("COUNT", count), backend="auto")
    assert (constraint.backend, constraint.checked) == (backend, ())
    assert Enforcer(constraint.grammar).writes_value({"a b": [1, -2.5, {"": "c\n"}, None]})


def test_a_grammar_that_llguidance_could_only_read_letter_by_letter_stays_with_xgrammar():
    grammar = 'root ::= "(" root ")" | [^(]{0,300} "end" root | ""'
    assert Constraint.from_ebnf(grammar, backend="auto").backend == "xgrammar"
    assert Enforcer(Constraint.from_ebnf(grammar, backend="llguidance").grammar).writes("(the bend ends at the end)")


@pytest.mark.parametrize(
    ("pattern", "is_enforced"),
    [
        ("(.{1,80} ?){1,40}", False),
        (".{0,1000} .{0,1000}", False),
        (r"(\S+\s+){0,499}\S*", True),
        ("[^<>]{0,2000}", True),
    ],
)
def test_large_counts_are_enforced_unless_a_text_could_match_them_in_many_ways(pattern, is_enforced):
    assert Constraint.from_regex(pattern, backend="auto").checked == (() if is_enforced else ("/regex",))


def ending_of(schema, text=""):
    return shortest_ending(compile_source(Source.json_schema(schema), Options("llguidance")).grammar.pack(), text).text


def at_least(count, *required, others=False, **properties):
    keywords = {"required": list(required), "additionalProperties": others, "minProperties": count}
    return {"type": "object", "properties": properties, **keywords}


def test_the_shortest_ending_fills_a_minimum_with_the_shortest_members():
    assert ending_of(at_least(1, no={"$ref": "#"}, equals={"type": "string"})) == '{"equals":""}'
    long = {"type": "string", "minLength": 2000}
    assert ending_of(at_least(2, "id", others={"const": 1}, id={"const": 1}, big=long)) == '{"id":1,"":1}'


def test_an_object_whose_minimum_only_recursion_could_fill_is_refused():
    with pytest.raises(ConstraintError, match=r"no (finite )?value"):
        ending_of(at_least(1, a={"$ref": "#"}, b={"$ref": "#"}))


def test_all_of_64_constants_can_be_ranked():
    schema = {"type": "array", "items": {"enum": list(range(64))}, "uniqueItems": True, "minItems": 64}
    enforcer = Enforcer(Constraint.from_json_schema(schema, backend="auto").grammar)
    assert enforcer.writes_value(list(range(63, -1, -1))) and not enforcer.writes_value(list(range(63)))


def test_a_packed_grammar_is_read_back_as_the_same_and_can_name_nothing_else():
    schema = {"type": "string", "pattern": "^[a-z]+@[a-z]+$", "maxLength": 500}
    grammar = compile_source(Source.json_schema(schema), Options("llguidance")).grammar
    assert pickle.loads(pickle.dumps(NOTHING)) is NOTHING
    assert unpack(grammar.pack()).terminals == grammar.terminals
    with pytest.raises(pickle.UnpicklingError, match="no part of a grammar"):
        unpack(pickle.dumps(print))


@pytest.mark.parametrize("rule", ['"(" R ")" | "[" R "]"', 'text | "[" (R ("," R)*)? "]"'])
@pytest.mark.slow
def test_rules_that_each_use_the_next_several_times_are_not_written_out(rule):
    rules = "".join(f"r{n + 1} ::= {rule.replace('R', f'r{n}')}\n" for n in range(25))
    grammar = f'root ::= r25\nr0 ::= text\ntext ::= "<" [^>]{{0,200}} ">"\n{rules}'
    assert Enforcer(Constraint.from_ebnf(grammar, backend="auto").grammar).writes("[" * 25 + "<a>" + "]" * 25)


def test_a_pattern_that_llguidance_cannot_take_falls_back_to_xgrammar():
    constraint = Constraint.from_regex("".join(f"(?=.*{each})" for each in "abcdefghijklm") + ".{8,64}", backend="auto")
    assert (constraint.backend, constraint.checked) == ("xgrammar", ("/regex",))


@pytest.mark.parametrize("count", ["+", "{1,200}"])
def test_an_ambiguous_grammar_of_words_is_served_and_validated(count):
    constraint = Constraint.from_ebnf(f'root ::= (word " "?){count} "."\nword ::= [a-zA-Z]+', backend="auto")
    text = "hello there world " * 20
    assert constraint.backend == "llguidance"
    assert constraint.accepts(text + ".") and not constraint.accepts(text)

"""Tests of choices, users' grammars, free text, and the composition of grammars."""

import itertools
from random import Random

import pytest

from tests.constraints.enforcer import BACKENDS, Enforcer
from truecast import Constraint, ConstraintError
from truecast.constraints.cfg.recognizer import shortest_ending
from truecast.constraints.constraint import compile_source
from truecast.constraints.options import JsonStyle, Options
from truecast.constraints.source import Source
from truecast.constraints.text import text_through, text_without
from truecast.constraints.validation import validator_for
from truecast.constraints.xgrammar.writer import write_ebnf
from truecast.generation.constraint.composition import Composition


def texts(alphabet, longest):
    return ["".join(letters) for length in range(longest + 1) for letters in itertools.product(alphabet, repeat=length)]


def random_grammar(random):
    def item(depth):
        if depth and random.random() < 0.3:
            return f"({choice(depth - 1)}){random.choice(['', '?', '*', '+', '{2}', '{1,3}'])}"
        return random.choice(['"a"', '"b"', '"é"', '"ab"', '""', "[ab]", "[a-é]", "[^b]", "[ab]*", "x", "y", "root"])

    def choice(depth):
        return " | ".join(
            " ".join(item(depth) for _ in range(random.randint(1, 3))) for _ in range(random.randint(1, 4))
        )

    return "\n".join(f"{name} ::= {choice(1)}" for name in ("root", "x", "y"))


@pytest.mark.parametrize("seed", range(60))
def test_overlapping_choices_accept_no_other_text(seed):
    """XGrammar 0.1.32 by itself lets `"pqz" | "rqz" | "rqw"` write `pqw`."""
    random = Random(seed)
    candidates = texts(random.choice(["abc", "aéè"]), 5)
    choices = random.sample(candidates, random.choice([3, 8, 30, 150]))
    constraint = Constraint.from_choices(choices)
    assert set(filter(Enforcer(constraint.ebnf).writes, candidates)) == set(choices)
    assert set(filter(constraint.accepts, candidates)) == set(choices)


@pytest.mark.parametrize("seed", range(60))
def test_the_engine_and_the_validator_read_a_grammar_alike(seed):
    random = Random(seed)
    grammar = random_grammar(random)
    try:
        constraint = Constraint.from_ebnf(grammar)
    except ConstraintError as error:
        assert "no text satisfies" in error.reason
        assert all(map(validator_for(Source("ebnf", grammar)).violation, texts("abé", 4))), grammar
        return
    enforcer = Enforcer(constraint.ebnf)
    for text in texts("abé", 4):
        assert enforcer.writes(text) == constraint.accepts(text), (grammar, text)
    text = enforcer.walk(random, steps=8, audit=seed % 4 == 0)
    assert text is None or constraint.accepts(text), (grammar, text)


@pytest.mark.parametrize(
    ("grammar", "valid", "invalid"),
    [
        ('root ::= root "+" n | n\nn ::= [0-9]+', "1+22+3", "1+"),
        ('root ::= "(" root ")" root | ""', "(()())", "(()"),
        ('# GBNF\nroot ::= my-item{2,3} # comment\nmy-item ::= "\\x41" | [\\u00e9]', "Aé", "A"),
        ('root ::=\n  | "a"\n  | "b"', "", "ab"),
        ('root ::= "a" | endless\nendless ::= "b" endless', "a", "b"),
        ('root ::= word "!"\nword ::= [a-z]+ (= "?")', "hi!", "hi?"),
        ("root ::= [^а-я]", "é", "я"),
    ],
)
def test_a_grammar_accepts_valid_text_and_rejects_invalid_text(grammar, valid, invalid):
    constraint = Constraint.from_ebnf(grammar)
    enforcer = Enforcer(constraint.ebnf)
    assert (enforcer.writes(valid), constraint.accepts(valid)) == (True, True)
    assert (enforcer.writes(invalid), constraint.accepts(invalid)) == (False, False)
    assert constraint.accepts(enforcer.walk(Random(0), audit=True))


def test_a_count_too_long_to_unroll_is_checked():
    constraint = Constraint.from_ebnf("root ::= [^x]{1,4000}")
    assert constraint.checked == ("/grammar",)
    assert [constraint.accepts("a" * length) for length in (4000, 4001)] == [True, False]


@pytest.mark.parametrize(
    ("grammar", "reason"),
    [
        ('start ::= "a"', "no rule `root`"),
        ('root ::= "a"\nroot ::= "b"', "defined twice, at line 2"),
        ('root ::= "a', "unexpected"),
        ('root ::= ("a"', r"expected `\)`"),
        ('root ::= "a"{3,2}', "in order"),
        ('root ::= "\\q"', "not a known escape"),
        ('root ::= "a" root', "no text satisfies"),
        ("root ::= " + "(" * 200 + ")" * 200, "nested"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_grammar_is_refused(grammar, reason):
    with pytest.raises(ConstraintError, match=reason):
        Constraint.from_ebnf(grammar)


@pytest.mark.parametrize("choices", [[], "yes", [1], ["\ud800"], [str(number) for number in range(10_001)]], ids=len)
def test_bad_choices_are_refused(choices):
    with pytest.raises(ConstraintError):
        Constraint.from_choices(choices)


@pytest.mark.parametrize("text", ["", 'say "hi"\\', "\x00\n\x7f", "日本😀\u2028", "] | [ #"])
def test_a_literal_is_escaped(text):
    composition = Composition(JsonStyle())
    enforcer = Enforcer(composition.finish(composition.literal(f"<{text}>")).text)
    assert enforcer.writes(f"<{text}>")
    assert not enforcer.writes(f"<{text}x>")


@pytest.mark.parametrize("delimiters", [[], ["a"], ["aab"], ["ab", "bé"]])
def test_text_without_its_delimiters(delimiters):
    enforcer = Enforcer(write_ebnf(text_without(tuple(delimiters))))
    for text in texts("abé", 5):
        assert enforcer.writes(text) == (not any(delimiter in text for delimiter in delimiters)), text


def test_text_through_ends_at_the_first_delimiter():
    enforcer = Enforcer(write_ebnf(text_through("aba")))
    for text in texts("abé", 6):
        assert enforcer.writes(text) == (text.endswith("aba") and "aba" not in text[:-1]), text


@pytest.mark.parametrize("data", [b"\xff", b"\xc0\x80", b"\xed\xa0\x80", b"\xe0\x80\x80", b"\xf4\x90\x80\x80"])
def test_free_text_is_valid_utf8(data):
    assert not Enforcer(write_ebnf(text_without(()))).writes(data)


def test_a_composed_grammar_has_correct_masks():
    composition = Composition(JsonStyle())
    numbers = composition.constraint(Source.json_schema({"type": "array", "items": {"type": "number"}}))
    word = composition.constraint(Source.json_schema({"type": "string", "maxLength": 2}))
    enforcer = Enforcer(composition.finish((*numbers, "a", *word, *composition.one_of([(), ("b", *word)]))).text)
    assert enforcer.writes('[1.5]a"x"b"yz"')
    assert not enforcer.writes('[1.5]a"xyz"')
    for seed in range(4):
        enforcer.walk(Random(seed), audit=True)


@pytest.mark.parametrize(
    ("prefix", "ending"),
    [
        ('{"note": "half a sen', '","tags":[0]}'),
        ('{"note": "a\\', '"","tags":[0]}'),
        ('{"note": "", "tags": [1, -', "1]}"),
        ('{"note":"","tags":[0]}', ""),
        ('{"tags"', None),
    ],
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_shortest_ending(backend, prefix, ending):
    tags = {"type": "array", "items": {"type": "integer"}, "minItems": 1}
    schema = {"type": "object", "properties": {"note": {"type": "string"}, "tags": tags}, "required": ["note", "tags"]}
    grammar = compile_source(Source.json_schema(schema), Options(backend)).grammar.pack()
    at_once = shortest_ending(grammar, prefix)
    in_two_steps = shortest_ending(grammar, prefix[2:], after=shortest_ending(grammar, prefix[:2]).progress)
    assert (at_once and at_once.text) == (in_two_steps and in_two_steps.text) == ending


def test_the_search_for_an_ending_continues_at_any_depth():
    grammar = compile_source(Source("ebnf", 'root ::= "(" root ")" | "x"'), Options()).grammar.pack()
    assert shortest_ending(grammar, "(x", after=shortest_ending(grammar, "(" * 5000).progress).text == ")" * 5001


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["2digits", "24", "-pair", "1-2_3"])
def test_a_rule_may_have_any_name_that_llama_cpp_allows(backend, name):
    grammar = f'{name} ::= [0-9] [0-9] | "(" {name} ")"\nroot ::= {name} ":" {name}{{1}}'
    constraint = Constraint.from_ebnf(grammar, backend=backend)
    for accepts in (constraint.accepts, Enforcer(constraint.grammar).writes):
        assert accepts("09:(30)") and not accepts("9:30")

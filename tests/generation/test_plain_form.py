"""The server's grammars let the model write more than the schema allows, and the plain form of all of it is valid."""

import json
import os
from decimal import Decimal
from fractions import Fraction
from random import Random

import jsonschema_rs
import pytest

from tests.constraints.enforcer import BACKENDS, Enforcer, repeats_a_key
from tests.constraints.random_schemas import random_schema, random_value
from tests.generation.test_markup import Turn, each_family, tool
from truecast import ConstraintError
from truecast.constraints.cfg.recognizer import shortest_ending
from truecast.constraints.constraint import compile_source
from truecast.constraints.limits import (
    MAX_UNDECLARED_ENTRIES,
    MAX_UNDECLARED_IN_A_ROW,
    MAX_UNDECLARED_LENGTH,
    MAX_UNDECLARED_MEMBERS,
)
from truecast.constraints.options import JsonStyle, Options
from truecast.constraints.source import Source
from truecast.generation.constraint.guide import build_guide
from truecast.generation.constraint.spec import Format, GrammarSettings, OutputSpec
from truecast.generation.constraint.validation import find_fault
from truecast.generation.output.misspellings import meant_key
from truecast.generation.output.plain_json import PlainJson

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": [*required], "additionalProperties": False}


def exactly(text):
    return json.loads(text, parse_float=Decimal)


class Served:
    def __init__(self, schema, backend, key_order="required", rewritten=True):
        options = Options(backend, JsonStyle(key_order, rewritten=rewritten), thorough=True)
        self.translation = compile_source(Source.json_schema(schema), options)
        self.enforcer = Enforcer(self.translation.text)

    def plain(self, text):
        """The plain form and the dropped keys, which do not depend on how the text is divided."""
        assert self.enforcer.writes(text), text
        if self.translation.shapes is None:
            return text, []
        whole, by_character = PlainJson(self.translation.shapes), PlainJson(self.translation.shapes)
        plain = whole.feed(text, is_last=True)
        assert "".join(map(by_character.feed, text)) + by_character.feed("", is_last=True) == plain
        assert whole.dropped == by_character.dropped
        assert not any(map(self.translation.shapes.declares, whole.dropped))
        return plain, list(whole.dropped)


@pytest.fixture(params=BACKENDS)
def served(request):
    return lambda schema, *arguments: Served(schema, request.param, *arguments)


class TestUndeclaredKeys:
    @pytest.mark.parametrize("key_order", ["schema", "required", "any"])
    def test_they_are_dropped_with_their_commas(self, served, key_order):
        server = served(record("total", tax_rate=INTEGER, note=TEXT, total=INTEGER, tip=INTEGER), key_order)
        for text, expected in {
            '{"tax_amount": 20, "total": 5}': ('{"total": 5}', ["/tax_amount"]),
            '{"tax_rate":1,"t":"}\\"","total":5}': ('{"tax_rate":1,"total":5}', ["/t"]),
            '{"total": 5, "a/b": {"total": 1}, "": null}': ('{"total": 5}', ["/a~1b", "/"]),
            '{\n  "taxi": 1,\n  "x": 2,\n  "total": 5,\n  "y": []\n}': ('{\n  "total": 5\n}', ["/taxi", "/x", "/y"]),
        }.items():
            assert server.plain(text) == expected

    def test_a_model_cannot_copy_the_schema_or_add_keys_where_it_must_give_every_value(self, served):
        assert not served(record(tax_rate=INTEGER, total=INTEGER)).enforcer.writes('{"type": "object"}')
        assert not served(record("a", a=INTEGER)).enforcer.writes('{"a": 1, "b": 2}')
        assert served(record("a", a={"type": ["integer", "null"]})).plain('{"ab": 2, "a": null}')[1] == ["/ab"]

    def test_a_declared_key_never_passes_for_one(self, served):
        enforcer = served(record("b", a=INTEGER, b=INTEGER)).enforcer
        texts = ('{"a": "x", "b": 1}', '{"b": 1, "b": 2}', '{"b": 1, "\\u0061": "x"}', '{"ab": 1}')
        assert not any(map(enforcer.writes, texts))

    @pytest.mark.parametrize("key_order", ["schema", "required"])
    def test_they_cannot_go_on_for_ever(self, served, key_order):
        server = served(record(a=INTEGER, b=INTEGER), key_order)
        most, members = MAX_UNDECLARED_IN_A_ROW, lambda count: json.dumps({f"a{n}": n for n in range(count)})
        assert server.plain(members(most))[0] == "{}"
        texts = (members(most + 1), json.dumps({"a1": [0] * (MAX_UNDECLARED_ENTRIES + 1)}), '{"a1": [[0]]}')
        assert not any(map(server.enforcer.writes, texts))

    def test_one_is_short_unless_its_value_suits_a_declared_key(self):
        long = "x" * (MAX_UNDECLARED_LENGTH + 1)
        writes = Served(record(a=INTEGER, b={"type": "string", "pattern": "^y+$"}), "llguidance").enforcer.writes_value
        assert writes({"a1": long[1:]}) and writes({"b1": "y" * 500})
        assert not any(map(writes, ({"a1": long}, {"a" + long: 1}, {"a": 1, long: 1}, {"a1": {long: 1}})))

    def test_they_are_counted_over_the_whole_object_and_end_with_its_last_key(self, served):
        server, most = served(record(a=INTEGER, b=INTEGER, c=INTEGER)), MAX_UNDECLARED_MEMBERS
        spread = {"b": 0, "x": 0, "a": 0} | {f"y{n}": 0 for n in range(most - 1)}
        assert len(server.plain(json.dumps(spread))[1]) == most
        assert shortest_ending(server.translation.grammar.pack(), json.dumps(spread)[:-1]).text == "}"
        assert not any(map(server.enforcer.writes_value, (spread | {"z": 0}, dict.fromkeys("abcx", 0))))

    def test_they_are_dropped_at_any_depth_but_kept_where_the_schema_asks_for_them(self, served):
        item = record(n=INTEGER, o=TEXT)
        schema = record(items={"type": "array", "items": item}, map={"type": "object", "additionalProperties": item})
        plain, dropped = served(schema).plain('{"items": [{"n": 1}, {"n": 2, "m": 3}], "map": {"m": {"n": 4, "m": 0}}}')
        assert plain == '{"items": [{"n": 1}, {"n": 2}], "map": {"m": {"n": 4}}}'
        assert dropped == ["/items/1/m", "/map/m/m"]

    def test_a_key_of_another_branch_is_neither_dropped_nor_allowed(self, served):
        server = served(
            {
                "oneOf": [
                    record("is", **{"is": {"const": name}, name: INTEGER, "age": INTEGER}) for name in ("cat", "dog")
                ]
            }
        )
        assert server.plain('{"is": "dog", "dog": 1, "cow": 2}') == ('{"is": "dog", "dog": 1}', ["/cow"])
        assert not server.enforcer.writes('{"is": "cat", "dog": 1}')


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *((each, "tax_rate") for each in ("taxRate", "TAX_RATE", "Tax Rate", "taxrate", "tax_rte", "tax_rates")),
        *{"adress": "address", "addrses": "address", "desciption": "description", "Größe": "größe"}.items(),
        *((each, None) for each in ("tax_amount", "tax_date", "tax", "county", "contact_id", "line2", "rate", "%")),
    ],
)
def test_only_a_slip_is_taken_for_a_declared_key(written, meant):
    declared = ("tax_rate", "address", "description", "größe", "country", "contract_id", "line1", "date", "#")
    assert meant_key(written, declared) == meant


class TestNumbers:
    @pytest.mark.parametrize(
        ("schema", "spellings"),
        [
            (INTEGER, {"1e6": "1000000", "-2.5E+03": "-2500", "25e2": "2500", "5.00": "5", "-0": "0", "1.0e0": "1"}),
            ({"multipleOf": 0.01}, {"5e-2": "0.05", "1.25e1": "12.5", "5.0e-02": "0.050", "7.50": "7.50"}),
            ({"multipleOf": 0.25}, {"2.5e-1": "0.25", "1e3": "1000"}),
            ({"enum": [1, 1000]}, {"1e3": "1000", "1.0E+03": "1000"}),
            ({"enum": [0.05, 5]}, {"5e-2": "0.05"}),
            ({"type": "number"}, {"1e6": "1e6", "5.0": "5.0", '"7.60"': "7.60", '"-1e6"': "-1e6"}),
            ({"type": ["integer", "boolean", "null"]}, {'"1e3"': "1000", '"true"': "true", '"null"': "null"}),
            ({"type": "array", "items": {"enum": [1, 2]}}, {'["2", 1, "1"]': "[2, 1, 1]"}),
            ({"type": ["number", "string"]}, {'"7.60"': '"7.60"'}),
        ],
    )
    def test_each_spelling_comes_out_plain(self, served, schema, spellings):
        server = served(schema)
        assert {text: server.plain(text)[0] for text in spellings} == spellings

    def test_quotation_marks_hold_only_a_valid_value_and_only_where_no_string_may_come(self, served):
        writes = served(record(a=INTEGER | {"minimum": 0})).enforcer.writes_value
        assert writes({"a": "5"}) and not any(writes({"a": each}) for each in ("-5", "", "5 kg", "1,234", "007"))
        either = served({"anyOf": [record("a", a=INTEGER), record("a", a={"const": "x"})]})
        assert not either.enforcer.writes_value({"a": "5"})

    @pytest.mark.parametrize("seed", range(25))
    @pytest.mark.slow
    def test_an_exponent_is_written_exactly_if_the_number_is_valid(self, served, seed):
        random = Random(seed)
        step = Decimal(random.choice(["1", "1", "0.01", "100", "0.25", "3"]))
        low, high = sorted(random.randrange(-(10 ** random.randrange(5)), 10 ** random.randrange(1, 7)) for _ in "ab")
        bounds = random.choice([{"minimum": low}, {"maximum": high}, {"minimum": low, "maximum": high + 200}])
        server = served({"type": "integer" if step == 1 else "number", "multipleOf": float(step)} | bounds)

        def is_valid(value):
            return bounds.get("minimum", value) <= value <= bounds.get("maximum", value) and not Fraction(
                value
            ) % Fraction(step)

        values = [Decimal(random.randrange(-99, 100)).scaleb(random.randrange(-4, 7)) for _ in range(150)]
        if step.normalize().as_tuple().digits == (1,):
            values += [bound + offset * step / 2 for bound in bounds.values() for offset in range(-3, 4)]
        for value in filter(None, values):
            if len(value.normalize().as_tuple().digits) < 8:
                assert server.enforcer.writes(f"{value.normalize():e}") == is_valid(value), (bounds, step, value)
        for _ in range(40):
            text = server.enforcer.walk(random, prefer=random.sample(b"1234567890.e-", 6))
            assert is_valid(Decimal(text)) and Decimal(server.plain(text)[0]) == Decimal(text), (bounds, step, text)


@pytest.mark.parametrize(
    "schema", [TEXT, TEXT | {"format": "uri"}, TEXT | {"pattern": "^[a-z:/?]+=1&b$"}, {"const": "http://x/?a=1&b"}]
)
def test_an_escape_for_html_comes_out_plain(served, schema):
    server = served(schema)
    for text in (r'"http://x/?a=1\u0026b"', r'"http://x/?a\u003d1\u0026b"', r'"http://x/?a\u003D1\u0026b"'):
        assert server.plain(text)[0] == '"http://x/?a=1&b"'


def test_other_escapes_keep_their_meaning(served):
    assert served(TEXT).plain(r'"\\u0026 \u0022\u005c \u00e9\u000a"')[0] == r'"\\u0026 \"\\ \u00e9\u000a"'


@pytest.mark.parametrize("has_llguidance", [False, True])
@pytest.mark.parametrize(
    ("source", "text", "is_added"),
    [
        (Source.json_schema(record(a=TEXT, b=TEXT)), "{}", True),
        (Source.choices(["yes", "no"]), "yes", True),
        (Source("regex", "[a-z ]{2}"), "no", False),
    ],
)
def test_a_leading_space_is_allowed_unless_it_could_be_the_answers_own(source, text, is_added, has_llguidance):
    settings = GrammarSettings(has_llguidance=has_llguidance, leading_space=True)
    guide = build_guide(OutputSpec(Format(source, "format"), settings=settings))
    writes = Enforcer(guide.text).writes
    assert (guide.has_leading_space, writes(f" {text}"), writes(text)) == (is_added, is_added, True)
    assert not writes(f"  {text}")


@each_family
@pytest.mark.slow
def test_arguments_in_every_markup_have_a_plain_form(syntax):
    schema = record("n", n=INTEGER, point=record(x=INTEGER, z=TEXT), tax_rate={"type": "number"})
    turn, random = Turn(syntax, (tool("do", schema),), arguments=JsonStyle("any", rewritten=True)), Random(0)

    def plain(text):
        assert turn.enforcer.writes(text), text
        return [
            (name, PlainJson(turn.guide.shapes[name]).feed(each, is_last=True)) for name, each in turn.read(text)[1]
        ]

    written = {"tax_amount": 20, "n": 1e22, "point": {"x": "2.0", "y": [1]}, "note": "a, b"}
    assert plain(syntax.write([("do", written)])) == [("do", f'{{"n": {10**22}, "point": {{"x": 2}}}}')]
    for _ in range(6):
        text = turn.enforcer.walk(random, steps=80, keeps_unfinished=True)
        text += shortest_ending(turn.guide.answer_rules, text).text
        assert find_fault(turn.output, "", plain(text)) is None, text


@pytest.mark.parametrize("seed", range(int(os.environ.get("TRUECAST_TEST_SEEDS", "60"))))
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.slow
def test_the_plain_form_is_valid_and_has_the_texts_own_value_if_that_was_valid(backend, seed):
    random = Random(seed)
    schema, key_order = random_schema(random), ("schema", "any", "required")[seed % 3]
    is_valid = jsonschema_rs.Draft202012Validator(schema).is_valid
    try:
        strict, server = (Served(schema, backend, key_order, rewritten) for rewritten in (False, True))
    except ConstraintError:
        return
    texts = [json.dumps(random_value(random)) for _ in range(30)] + [strict.enforcer.walk(random) for _ in range(5)]
    for text in texts:
        if text and strict.enforcer.writes(text) and is_valid(exactly(text)):
            assert exactly(server.plain(text)[0]) == exactly(text), (schema, text)
    for text in filter(None, (server.enforcer.walk(random) for _ in range(8))):
        plain = server.plain(text)[0]
        assert server.translation.checked or repeats_a_key(plain) or is_valid(exactly(plain)), (schema, text)

import json
import random
import subprocess
import sys

import celpy
import pytest

from truecast import Constraint, ConstraintError
from truecast.constraints.broken_rules import fields_of_rules
from truecast.constraints.changes import compare
from truecast.constraints.source import Source
from truecast.constraints.validation import validator_for

NUMBER, STRING = {"type": "number"}, {"type": "string"}
LINE = {"type": "object", "properties": {"price": NUMBER, "count": {"type": "integer"}}}
INVOICE = {
    "type": "object",
    "properties": {
        "lines": {"type": "array", "items": LINE},
        "tax": {"type": ["number", "null"]},
        "total": NUMBER,
        "start": STRING,
        "end": STRING,
        "paid": {"type": "boolean"},
        "other": {},
    },
}
ADDS_UP = "sum(self.lines.map(l, l.price * l.count)) == self.total"


def ruled(*rules, schema=INVOICE):
    return schema | {"x-rules": [{"rule": each} if isinstance(each, str) else each for each in rules]}


def violation(schema, answer):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return validator_for(Source.json_schema(schema)).violation(text)


def refusal(schema):
    with pytest.raises(ConstraintError) as caught:
        Constraint.from_json_schema(schema)
    return caught.value


def test_a_rule_is_listed_as_checked_and_a_broken_one_gives_its_message():
    constraint = Constraint.from_json_schema(ruled({"rule": ADDS_UP, "message": "the lines do not add up"}))
    lines = '{"lines": [{"price": 0.1, "count": 1}, {"price": 0.1, "count": 2}], "total": %s}'
    assert constraint.checked == ("/x-rules",)
    assert constraint.accepts(lines % "0.30")
    assert (
        constraint.violation(lines % "0.30000000000000004")
        == "the answer breaks the rule at /x-rules/0: the lines do not add up"
    )


@pytest.mark.parametrize(
    "rule",
    [
        "0.1 + 0.2 == 0.3",
        "self.total * 2 == 39.98 && self.total - 20 == -0.01 && -self.total < 0",
        "12345678901234567890.123456789 + 1e-9 > 12345678901234567890.123456789",
        "7 / 2 == 3.5 && -7 % 2 == -1 && int(-3.9) == -3 && 0x10 == 16u",
        "round(2.675, 2) == 2.68 && round(-2.5) == -3 && abs(-1) == 1",
        "double('19.99') == self.total && string(self.total) == '19.99'",
        "sum([]) == 0 && [1, 2.5].sum() == 3.5 && min([2, 1]) == 1 && [2, 1].max() == 2",
        "size(self.lines) == 2 && self.lines[1].count == 3 && self['total'] > 1",
        "self.lines.exists_one(l, l.count > 2) && self.lines.filter(l, l.count > 5).size() == 0",
        "self.lines.all(a, self.lines.exists(b, b.count >= a.count))",
        "self.end > self.start && timestamp(self.end) - timestamp(self.start) == duration('48h')",
        "timestamp('2026-01-01T01:00:00+02:00') < timestamp('2026-01-01t00:00:00z')",
        "timestamp(self.end).getFullYear() == 2026 && (timestamp(self.end) + duration('24h')).getDate() == 3",
        r"self.end.matches(r'^\d{4}-') && self.end.startsWith('20') && (self.end + 'x').contains('2x')",
        "' É a '.trim().upperAscii() == 'É A' // it's a comment",
        "self.other != 1 && self.other == true && [1, [2.0]] == [1.0, [2]] && !(true in [1])",
        "{'a': 1}['a'] == 1 && 'total' in self && self.lines[0] != self.lines[1]",
        "!has(self.tax) && self.tax == null && null == self.paid && self.lines != null && has(self.total)",
        "self.total > 5 ? true : 1 / 0 > 0",
        "1 / 0 > 0 || true",
    ],
)
def test_what_a_rule_means(rule):
    answer = {"lines": [{"price": 1, "count": 1}, {"price": 2, "count": 3}], "total": 19.99, "tax": None}
    answer |= {"start": "2026-01-31", "end": "2026-02-02", "other": True}
    assert violation(ruled(rule), answer) is None
    assert "breaks the rule" in violation(ruled(f"!({rule}\n)"), answer)


def test_rules_on_integers_agree_with_the_librarys_own_evaluator():
    rng, environment = random.Random(0), celpy.Environment()

    def number(depth):
        if not depth:
            return rng.choice(["self.a", "self.b", "size(self.c)", str(rng.randint(-3, 3))])
        left, right = number(depth - 1), number(depth - 1)
        return rng.choice([f"{left} + {right}", f"{left} - {right}", f"({left}) * {right}", f"-({left})", left])

    def condition(depth):
        if not depth:
            return f"{number(2)} {rng.choice(['<', '<=', '==', '!=', '>', '>='])} {number(1)}"
        left, right, macro = condition(depth - 1), condition(depth - 1), rng.choice(["all", "exists", "exists_one"])
        choices = [f"{left} && {right}", f"{left} || {right}", f"!({left})", f"({number(1)}) in self.c"]
        return rng.choice([*choices, f"(({left}) ? ({right}) : false)", f"self.c.{macro}(x, x > {number(0)})"])

    verdicts = []
    for _ in range(60):
        rule = condition(2)
        answer = {"a": rng.randint(-3, 3), "b": rng.randint(-3, 3), "c": rng.sample(range(-3, 4), 3)}
        expected = environment.program(environment.compile(rule)).evaluate({"self": celpy.json_to_cel(answer)})
        verdicts.append(violation(ruled(rule, schema={}), answer) is None)
        assert verdicts[-1] == bool(expected), (rule, answer)
    assert set(verdicts) == {True, False}


@pytest.mark.parametrize("answer", [{}, {"total": 1}, {"total": 1, "tax": None}])
@pytest.mark.parametrize("rule", ["self.tax < self.total", "self.tax == self.total", "!(self.tax + 1 > 0)"])
def test_a_rule_says_nothing_about_a_field_that_is_absent_or_null(rule, answer):
    assert violation(ruled(rule), answer) is None


def test_an_absent_field_does_not_excuse_the_others():
    assert violation(ruled("self.tax > 0 && self.total > 0"), {"total": -1})
    assert violation(ruled("self.lines.all(l, l.price > 0)"), {"lines": [{}] * 200 + [{"price": 0}]})
    assert violation(ruled("!self.paid || has(self.total)"), {"paid": True})


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("1 / self.total > 0", "`/` is not defined for these values"),
        ("self.other > 0", "`>` is not defined for string and number"),
        ("self.other % self.other == 0", "`%` is not defined for string and string"),
        ("double(self.other) > 0", "`double` is not defined for these values"),
        ("timestamp(self.end).getHours() >= 0", "`timestamp` is not defined for these values"),
        ("duration(self.other) > duration('1s')", "`duration` is not defined for these values"),
        ("self.other.all(x, true)", "`all` is not defined for a string"),
        ("self.other.x > 0", "a value of type string has no member with that string"),
        ("self.other", "a value of type string is neither true nor false"),
        ("1e900 * 1e900 > 0", "`*` is not defined for these values"),
    ],
)
def test_a_rule_that_cannot_be_evaluated_is_broken_and_does_not_quote_the_answer(rule, cause):
    found = violation(ruled({"rule": rule, "message": "no"}), {"total": 0, "other": "secret" * 9 + "!", "end": "now"})
    assert found == f"the answer breaks the rule at /x-rules/0: no (the rule cannot be evaluated: {cause})"


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("self.total = 1", "the rule is not CEL from line 1, column 12 on"),
        ("", "the rule is not CEL"),
        ('self.end == "' + r"\n" * 100, "a string has no closing quotation mark"),
        ('self.end == """' + r"\n" * 100 + '"', "a string has no closing quotation mark"),
        ("self.totl > 0", "Did you mean `total`?"),
        ("self.lines.filter(l, true).all(l, l.prize > 0)", "Did you mean `price`?"),
        ("has(self.lines[0].total)", "the schema has no field `total` there"),
        ("total > 0", "For a field, write `self.total`."),
        ("summ(self.lines) > 0", "Did you mean `sum`?"),
        ("sum(self.total) > 0", "`sum` is not defined for number"),
        ("size() > 0", "`size` is not defined for no arguments"),
        ("self.total + 1", "the rule must be of type boolean, not number"),
        ("self.end > 5", "`>` is not defined for string and number"),
        ("self.total == '5'", "`==` is not defined for number and string"),
        ("self.total && true", "must be of type boolean, not number"),
        ("self.total.all(x, true)", "`all` is not defined for number"),
        ("self.lines.all(true)", "`all` takes a name and an expression"),
        ("has(self)", "`has` takes one field"),
        ("self.end.matches('(')", "not in the syntax of RE2"),
        ("self.end.matches(self.start)", "must be a literal string"),
        ("duration('3 days') > duration('1s')", "'3 days' is not a duration"),
        ("self.total < 1e99999", "out of range"),
        ("self.total < 99999999999999999999", "out of range"),
        ("[1].all(a, [1].all(b, [1].all(c, [1].all(d, true))))", "nests more than 3 loops"),
        ("!" * 5000 + "true", "nested more than 64 deep"),
    ],
    ids=lambda value: value[:40],
)
def test_a_faulty_rule_is_refused_with_its_pointer(rule, reason):
    error = refusal({"properties": {"invoice": ruled("true", rule)}})
    assert error.pointer == "/properties/invoice/x-rules/1" and reason in str(error)


@pytest.mark.parametrize("value", ["self > 0", ["self > 0"], [{}], [{"rule": "true", "mesage": ""}], [{"rule": 1}]])
def test_a_malformed_list_of_rules_is_refused(value):
    assert refusal({"x-rules": value}).pointer.startswith("/x-rules")


def test_the_length_of_all_rules_together_is_limited():
    schema = {"properties": {f"p{n}": ruled("self > 0" + " " * 100, schema=NUMBER) for n in range(200)}}
    assert "more than 20,000 characters" in refusal(schema).reason


@pytest.mark.slow
@pytest.mark.parametrize(
    "schema",
    [
        ruled("self.all(a, self.all(b, self.all(c, true)))", schema={}),
        {"not": ruled("self.all(a, self.all(b, self.all(c, true)))", schema={})},
        {"items": ruled("[1,2,3,4,5,6,7,8].all(a, [1,2,3,4,5,6,7,8].all(b, a + b > 0))", schema={})},
        ruled("size([self]" + ".map(a, a + a)" * 25 + "[0]) > 0", schema={}),
        ruled("size(['x']" + ".map(a, a + a + a)" * 25 + "[0]) > 0", schema={}),
        ruled("[self]" + ".map(a, [a, a])" * 25 + ".all(a, a == a)", schema={}),
    ],
)
def test_all_rules_of_an_answer_share_one_limit_on_their_work(schema):
    assert violation(schema, [0] * 1000) == "the schema's rules take more than 30,000 steps on this answer"


def test_a_sum_over_thousands_of_lines_is_within_the_limit():
    assert violation(ruled(ADDS_UP), {"lines": [{"price": 0.1, "count": 1}] * 2000, "total": 200}) is None


@pytest.mark.parametrize(
    "wrap",
    [
        lambda schema: {"anyOf": [schema, {"type": "null"}]},
        lambda schema: {"$ref": "#/$defs/a", "nullable": True, "$defs": {"a": schema}},
        lambda schema: {"if": {"required": ["total"]}, "then": schema},
        lambda schema: {"oneOf": [{"properties": {"end": {"const": "b"}}, "required": ["end"]}, schema]},
    ],
)
def test_the_message_is_found_inside_a_combinator(wrap):
    schema = wrap(ruled({"rule": "self.total > 0", "message": "it is free"}))
    assert violation(schema, {"end": "a", "total": 1}) is None
    assert violation(schema, {"end": "a", "total": 0}).endswith(": it is free")


class TestFieldsAtFault:
    @staticmethod
    def validator(schema):
        return validator_for(Source.json_schema(schema))

    def test_they_are_in_the_order_of_the_answer(self):
        fault = self.validator(ruled("self.end > self.start")).fault('{"start": "b", "total": 1, "end": "a"}')
        assert fault.fields == ("/start", "/end")

    def test_only_the_operand_or_item_that_is_false_counts(self):
        validator = self.validator(ruled("self.total > 0 && self.lines.all(l, l.price > 0)"))
        fault = validator.fault('{"lines": [{"price": 1}, {"price": -0.5}, {"price": 1}], "total": 1}')
        assert fault.fields == ("/lines/1/price",)

    def test_a_standard_keyword_has_one_too(self):
        assert self.validator(INVOICE).fault('{"lines": [{"price": "1"}]}').fields == ("/lines/0/price",)

    @pytest.mark.parametrize(
        ("schema", "answer", "fields"),
        [
            (
                ruled("self.total > 0 && self.end > self.start"),
                '{"start": "b", "end": "a",| "total": 1}',
                ("/start", "/end"),
            ),
            (ruled("self.total > 5"), '{"end": "\\",]}", "total": 1,| "tax": 1}', ("/total",)),
            (
                ruled("self.lines.all(l, l.price > 0)"),
                '{"lines": [{"price": 1}, {"price": 0,| "count": 1}]}',
                ("/lines/1/price",),
            ),
            (ruled("has(self.total)"), '{"tax": 1, "lines": []}|', ("",)),
            (ruled("size(self.lines) > 2"), '{"lines": [{}, {"price": 1}]|, "tax": 1}', ("/lines",)),
            (
                {"items": {"anyOf": [ruled("self.tax > 0"), STRING]}},
                '["a", {"tax": 1}, {"tax": 0}|, {"tax"',
                ("/2/tax",),
            ),
        ],
    )
    def test_a_rule_is_broken_as_soon_as_its_fields_are_written_and_no_sooner(self, schema, answer, fields):
        validator, text, end = self.validator(schema), answer.replace("|", ""), answer.index("|")
        found = [validator.early_fault(text[:length]) for length in range(len(text) + 1)]
        assert not any(found[:end])
        assert {each.fields for each in found[end:]} == {fields}

    def test_no_beginning_of_a_valid_answer_is_at_fault(self):
        rules = [ADDS_UP, "size(self) == 3", "self.total >= 10", "self.tax != null", "self.lines[1].count == 3"]
        validator = self.validator(ruled(*rules, "'tax' in self", "self.lines.exists(l, l.price == 2.5)"))
        text = '{"lines": [{"price": 4.5, "count": 1}, {"price": 2.5, "count": 3}], "total": 12, "tax": 0}'
        assert not any(validator.early_fault(text[:length]) for length in range(len(text) + 1))
        assert validator.fault(text) is None

    def test_a_costly_rule_waits_for_the_whole_answer(self):
        validator, text = (
            self.validator(ruled(ADDS_UP)),
            json.dumps({"lines": [{"price": 1, "count": 1}] * 200, "total": 1}),
        )
        assert validator.early_fault(text) is None and validator.fault(text).fields[-1] == "/total"

    def test_the_keys_that_rules_depend_on(self):
        schema = ruled(ADDS_UP) | {"properties": INVOICE["properties"] | {"tax": ruled("self > 0", schema=NUMBER)}}
        assert fields_of_rules(Source.json_schema(schema)) == {"lines", "price", "count", "total", "tax"}
        assert not fields_of_rules(Source.json_schema(INVOICE))


class TestAgainstAnOlderVersion:
    @staticmethod
    def breaking(new, old):
        return [each[:2] for each in compare(Source.json_schema(new), Source.json_schema(old)).breaking]

    @staticmethod
    def optional(schema):
        return {"anyOf": [schema, {"type": "null"}]}

    def test_a_dropped_or_changed_rule_is_breaking(self):
        old = ruled("self.total > 0", "self.end > self.start")
        lost = [("/x-rules", "an answer may now break `self.total > 0`")]
        assert self.breaking(ruled("self.end > self.start"), old) == lost
        assert self.breaking(ruled("self.total >= 0", "self.end > self.start"), old) == lost

    @pytest.mark.parametrize(
        ("new", "old"),
        [
            ("true", ADDS_UP),
            ("true", "self.end >= self.start"),
            ("self.tax <= 200", "self.tax <= 100"),
            ("true", "!self.paid"),
        ],
    )
    def test_it_comes_with_an_answer_that_only_the_new_version_allows(self, new, old):
        [change] = compare(Source.json_schema(ruled(new)), Source.json_schema(ruled(old))).breaking
        assert violation(ruled(new), change.example) is None and violation(ruled(old), change.example)

    def test_a_new_rule_a_new_message_and_new_whitespace_are_not(self):
        new = ruled("self.end > self.start", {"rule": "(self.total>0)", "message": "it is free"})
        assert self.breaking(new, ruled("self.total > 0")) == []
        assert self.breaking(self.optional(new), self.optional(ruled("self.total > 0"))) == []

    def test_a_rule_that_only_one_branch_keeps_is_breaking(self):
        old = ruled("self.total > 0")
        assert self.breaking({"anyOf": [old, INVOICE | {"required": ["end"]}]}, old)


@pytest.mark.parametrize(
    ("key", "value", "meant"),
    [
        ("x-rule", [{"rule": "self > 0"}], "x-rules"),
        ("x-rule", "self > 0", "x-rules"),
        ("x_rules", [{"rule": "true"}], "x-rules"),
        ("X-Rules", {"rule": "self > 0"}, "x-rules"),
        ("x-qoute", True, "x-quote"),
        ("x-quotes", True, "x-quote"),
    ],
)
def test_a_misspelt_keyword_of_ours_is_refused(key, value, meant):
    error = refusal({"items": {key: value}})
    assert (error.pointer, error.hint) == (f"/items/{key}", f"Did you mean `{meant}`?")


def test_other_peoples_keywords_stay_annotations():
    theirs = {"x-roles": ["admin", "self"], "x-quota": 5, "x-note": True, "x-nullable": True, "x-routes": ["/self"]}
    theirs["x-kubernetes-validations"] = [{"rule": "self > 0"}]
    constraint = Constraint.from_json_schema({"properties": {"x-quotes": True, "a": NUMBER | theirs}})
    assert constraint.checked == () and constraint.accepts('{"a": -1}')


@pytest.mark.slow
def test_a_schema_without_rules_does_not_load_the_library():
    program = (
        "import sys, truecast; truecast.Constraint.from_json_schema({}).accepts('1'); exit('celpy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)

"""Compares what the installed XGrammar admits with the grammar structure that its EBNF was written from.

TRUECAST_TEST_SEEDS raises the number of generated cases. TRUECAST_TEST_CORPUS names a file of further schemas, in the
format of `benchmarks.schemas`.
"""

import itertools
import json
import lzma
import os
from pathlib import Path
from random import Random

import pytest

from tests.constraints.enforcer import Enforcer
from tests.constraints.random_schemas import assert_unsatisfiable, random_schema
from truecast import ConstraintError
from truecast.constraints.automata.charset import between, chars
from truecast.constraints.cfg.recognizer import Recognizer
from truecast.constraints.cfg.rules import Grammar, Star, one_of
from truecast.constraints.constraint import compile_source
from truecast.constraints.options import Options
from truecast.constraints.source import Source
from truecast.constraints.xgrammar.writer import write_ebnf

SEEDS = int(os.environ.get("TRUECAST_TEST_SEEDS", "300"))
CORPUS = os.environ.get("TRUECAST_TEST_CORPUS")
GROUPS = 4


def seeds(group):
    return range(group, SEEDS, GROUPS)


class Comparison:
    def __init__(self, grammar):
        self.ebnf = write_ebnf(grammar)
        self._enforcer = Enforcer(self.ebnf)
        self._recognizer = Recognizer(grammar)

    def derives(self, text):
        return self._recognizer.is_complete(self._recognizer.read(self._recognizer.start, text))

    def walk(self, random, times):
        """Return whether any walk reached the end, and so was compared."""
        texts = {self._enforcer.walk(random) for _ in range(times)} - {None}
        for text in texts:
            assert self.derives(text), f"the masks admit {text!r} for\n{self.ebnf}"
        return bool(texts)

    def agree_on(self, texts):
        for text in texts:
            assert self._enforcer.writes(text) == self.derives(text), f"they disagree on {text!r} for\n{self.ebnf}"


def compare(source, **options):
    return Comparison(compile_source(source, Options("xgrammar", **options)).grammar)


@pytest.mark.parametrize(
    ("source", "invalid"),
    [
        (Source.json_schema({"enum": ["1.0.1", "1.1"]}), '"1.0.0.1"'),
        (Source("ebnf", 'root ::= [A-F]* [A-F] "!"'), "!"),
        (Source("ebnf", "root ::= [\U00040002\U00042002\U00042082]"), "\U00040082"),
        (Source("ebnf", 'root ::= "©" [éa]* "ê"'), "ª"),
        (Source("ebnf", 'root ::= "©" [éë]*'), "«"),
        (Source("ebnf", 'root ::= [à-éĠ-ĩ] "x" | "Ī" "y"'), "êy"),
    ],
    ids=lambda value: getattr(value, "text", value),
)
def test_a_shape_that_xgrammar_merges_wrongly_is_written_so_that_it_does_not(source, invalid):
    comparison = compare(source)
    assert not comparison.derives(invalid)
    comparison.agree_on([invalid])
    comparison.walk(Random(0), 20)


@pytest.mark.parametrize("following", [between("\u1000", "\u3fff"), Star(between("\u1000", "\u3fff"))])
def test_a_set_beyond_ascii_after_a_rule_lets_no_ascii_into_the_mask(following):
    enforcer = Enforcer(write_ebnf(Grammar([[(1, following, "k")], [(), ("é",), ("b",)]], ["root", "x"])))
    enforcer.walk(Random(0), audit=True)


@pytest.mark.slow
def test_an_enum_that_is_too_long_for_one_rule_is_split_and_stays_exact():
    comparison = compare(
        Source.json_schema({"type": "array", "items": {"enum": [f"value_{n}" for n in range(10_000)]}})
    )
    assert max(line.count("|") for line in comparison.ebnf.splitlines()) < 2_500
    comparison.agree_on(f'["value_{n}"]' for n in (0, 999, 5_000, 9_999, 10_000, "00"))
    assert comparison.walk(Random(0), 5)


def test_an_enum_that_no_engine_could_load_is_refused_without_compiling_it():
    random = Random(0)
    with pytest.raises(ConstraintError, match="an enum or a list of choices needs more than"):
        compile_source(Source.choices([f"{random.getrandbits(64):x}" for _ in range(10_000)]), Options("xgrammar"))


# Each alphabet's characters have first or last bytes in common.
ALPHABETS = ["abc", "ace", "a©é", "éêĩĪ", "aéĩ", "あいぁ゠", "é\u3069\u30a9\u4069", "😀😁🙀\U0001e600\U0005f600"]


def random_rules(random, alphabet):
    def members():
        first, last = sorted(random.sample(alphabet, 2))
        return between(first, last) if random.random() < 0.15 else chars("".join(random.sample(alphabet, 2)))

    symbols = [*alphabet, *(one_of(members()) for _ in range(2)), Star(members()), Star(chars(alphabet[0]))]

    def rule(others):
        used = random.sample([*symbols, *others], random.randint(2, 4))
        sequences = (tuple(random.choices(used, k=random.randint(0, 5))) for _ in range(random.randint(1, 5)))
        return list(dict.fromkeys(sequences))

    return Grammar([rule([1, 2]), rule([2]), rule([])], ["root", "x", "y"])


@pytest.mark.slow
@pytest.mark.parametrize("group", range(GROUPS))
def test_random_rules(group):
    for seed in seeds(group):
        random = Random(seed)
        alphabet = random.choice(ALPHABETS)
        comparison = Comparison(random_rules(random, alphabet))
        comparison.agree_on("".join(text) for length in range(4) for text in itertools.product(alphabet, repeat=length))
        comparison.walk(random, 8)


@pytest.mark.parametrize("group", range(GROUPS))
def test_random_sets_of_characters_with_bytes_in_common(group):
    last = (0x80, 0x82)
    encodings = [
        *itertools.product((0xC3, 0xC5), last),
        *itertools.product((0xE3, 0xE5), last, last),
        *itertools.product((0xF1, 0xF3), last, last, last),
    ]
    characters = [bytes(each).decode() for each in encodings]
    for seed in seeds(group):
        random = Random(seed)
        members = chars("".join(random.sample(characters, random.randint(2, 9))))
        forms = [(members,), ("a", members), (members, "a"), ("a", Star(members)), (Star(members), "a")]
        rule = random.sample(forms, random.randint(1, 3))
        texts = [form.format(each) for each in characters for form in ("{}", "a{}", "{}a")]
        Comparison(Grammar([rule])).agree_on(texts)


def test_pairs_of_words_that_overlap():
    words = ["".join(letters) for length in range(1, 6) for letters in itertools.product("ab", repeat=length)]
    texts = [*words, *(first + second for first in words[:6] for second in words[-32:])]
    for pair in Random(0).sample(list(itertools.permutations(words, 2)), min(SEEDS, 3000)):
        Comparison(Grammar([[(word,) for word in pair]])).agree_on(texts)


def random_names(random):
    """Names that repeat their own parts, like versions and dotted paths."""
    return list({".".join(random.choices("01", k=random.randint(1, 4))) for _ in range(random.randint(2, 5))})


@pytest.mark.slow
@pytest.mark.parametrize("group", range(GROUPS))
def test_random_schemas(group):
    walked = []
    for seed in seeds(group):
        random = Random(seed)
        names = random_names(random)
        keys = {"properties": {name: {"const": 1} for name in names}, "required": names[: seed % 2], "type": "object"}
        for schema in (random_schema(random), keys if seed % 3 else {"enum": names}):
            try:
                walked.append(compare(Source.json_schema(schema), extra_keys=seed % 5 == 0).walk(random, 6))
            except ConstraintError as error:
                assert_unsatisfiable(schema, error)
    assert len(walked) > 1.5 * len(seeds(group))  # some of the random schemas have no valid value
    assert sum(walked) > 0.9 * len(walked)


def test_the_schemas_of_reported_bugs():
    reported = map(json.loads, Path(__file__).with_name("reported_cases.jsonl").read_text().splitlines())
    schemas = [case["constraint"] for case in reported if (case["kind"], case["expect"]) == ("json_schema", "serve")]
    walked = [compare(Source.json_schema(schema)).walk(Random(seed), 6) for seed, schema in enumerate(schemas)]
    assert sum(walked) > 0.9 * len(schemas)


@pytest.mark.skipif(not CORPUS, reason="TRUECAST_TEST_CORPUS names no file")
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("group", range(GROUPS))
def test_a_corpus_of_schemas(group):
    """A real corpus has some malformed schemas, and some whose shortest answer is longer than a walk."""
    walked = []
    with (lzma.open if CORPUS.endswith(".xz") else open)(CORPUS, "rb") as lines:
        for seed, line in itertools.islice(enumerate(lines), group, None, GROUPS):
            try:
                walked.append(compare(Source.json_schema(json.loads(line)["schema"])).walk(Random(seed), 6))
            except ConstraintError:
                walked.append(False)
    assert sum(walked) > 0.8 * len(walked)

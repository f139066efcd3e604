"""The drafter with no engine: known answers stand for a model."""

import json
import random

import pytest

from tests.grammars.support import BYTES, compile_here, vocabulary
from truecast import Constraint
from truecast.drafting import answers, memory
from truecast.drafting.answers import Drafting, Hints
from truecast.drafting.budget import CPU_STEP_COST, GPU_STEP_COST, MAX_DRAFT_TOKENS, StepTimes, least_odds
from truecast.drafting.guessers import Guessers
from truecast.drafting.primer import primed_memory
from truecast.drafting.salt import cache_salt
from truecast.drafting.spelling import Speller
from truecast.grammars.backends import new_masks
from truecast.grammars.loading import LoadedGrammars

WORDS = [b"lo", b"Os", b"sl", b" Oslo", b'{"', b'":', b' "', b'",', b'"}']
END = len(BYTES) + len(WORDS)
VOCABULARY = vocabulary(BYTES + WORDS, END)
GRAMMARS = LoadedGrammars(VOCABULARY)
SPELLER = Speller(VOCABULARY)
PRIMED = primed_memory(SPELLER)
RECEIPT = {
    "type": "object",
    "properties": {"shop": {"type": "string"}, "total": {"type": "string"}},
    "required": ["shop", "total"],
}


def encode(text):
    tokens, text = [], text.encode()
    while word := SPELLER.first_word(text):
        tokens += word
        text = text[sum(len(VOCABULARY.tokens[token]) for token in word) :]
    return tokens


def matcher_for(schema, backend="llguidance"):
    return GRAMMARS.matcher(
        compile_here(VOCABULARY, Constraint.from_json_schema(schema, backend=backend).grammar, backend)
    )


def drafts_for(drafting, prompt, answer, matcher=None, salt=None, odds=0.2, **options):
    """Each step's draft, as an engine would get it."""
    drafts, left, made = drafting.start(encode(prompt), salt, matcher, **options), [*encode(answer), END], [[]]
    while True:
        taken = next((n for n, token in enumerate(made[-1]) if token != left[n]), len(made[-1])) + 1
        assert matcher is None or matcher.accept(left[:taken]) == taken
        drafts.extend(left[:taken])
        if not (left := left[taken:]):
            return made
        made.append(drafts.draft(odds))


def receipt(chance):
    shop, total = "".join(chance.choices("ABCDEFGHIJ", k=12)), f"{chance.randint(100, 999)}.{chance.randint(10, 99)}"
    prompt = f"Ticket 4\nShop: {shop}\nCash 1000.00\nTotal due: {total}\nThanks\n"
    return prompt, json.dumps({"shop": shop, "total": total})


@pytest.fixture(autouse=True)
def primed_only_once(monkeypatch):
    monkeypatch.setattr(answers, "primed_memory", lambda _: PRIMED)


@pytest.fixture(autouse=True)
def no_drafter_gives_up(caplog):
    yield
    assert not caplog.get_records("call")


def test_a_word_is_spelt_by_the_order_of_the_merges_and_not_by_the_longest_token():
    assert [VOCABULARY.tokens[token] for token in encode("slo Oslo")] == [b"s", b"lo", b" Oslo"]


@pytest.mark.parametrize("backend", ["xgrammar", "llguidance"])
def test_a_schemas_first_answer_is_drafted_from_its_grammar(backend):
    schema = {"const": "a fixed sentence which the prompt does not have"}
    assert len(drafts_for(Drafting(VOCABULARY), "?", json.dumps(schema["const"]), matcher_for(schema, backend))) <= 5


@pytest.mark.parametrize("backend", ["xgrammar", "llguidance"])
def test_it_learns_where_the_prompt_has_each_value(backend):
    drafting, chance = Drafting(VOCABULARY), random.Random(0)
    steps = [len(drafts_for(drafting, *receipt(chance), matcher_for(RECEIPT, backend))) for _ in range(12)]
    assert steps[0] > 6 and steps[-1] <= 4  # of more than 30 tokens


def test_a_prediction_is_followed_past_a_change():
    text = "The quick brown fox jumps over a lazy dog, while five wizards box."
    answer = text.replace("lazy", "tired")
    with_it = drafts_for(Drafting(VOCABULARY), "Edit it.", answer, hints=Hints(text))
    assert len(with_it) < len(drafts_for(Drafting(VOCABULARY), "Edit it.", answer)) / 2


def test_one_salts_answers_change_nothing_in_anothers_drafts():
    def drafts_of_bob(alice_answers):
        drafting, chance, made = Drafting(VOCABULARY), random.Random(1), []
        for prompt, answer in [receipt(chance) for _ in range(5)]:
            for salt in alice_answers:
                drafts_for(drafting, prompt, answer, matcher_for(RECEIPT), salt)
            made.append(drafts_for(drafting, prompt, answer, matcher_for(RECEIPT), "bob"))
        return made

    assert drafts_of_bob(["alice", None]) == drafts_of_bob([]) != drafts_of_bob(["bob"])


def test_random_text_soon_gets_no_drafts_in_a_full_batch():
    text = "".join(random.Random(0).choices("abcdefgh ", k=600))
    made = drafts_for(Drafting(VOCABULARY), "Write.", text, odds=least_odds(256, GPU_STEP_COST))
    assert sum(map(len, made)) < 0.02 * len(text)


def test_random_text_gets_few_drafts_even_in_an_idle_engine():
    text = "".join(random.Random(0).choices("abcdefgh ", k=200))
    made = drafts_for(Drafting(VOCABULARY), "Write.", text, odds=least_odds(1, GPU_STEP_COST))
    assert sum(map(bool, made)) < 0.15 * len(made)


@pytest.mark.parametrize("indent", [None, 2, 4])
def test_a_salts_first_answer_has_its_punctuation_drafted(indent, monkeypatch):
    answer = json.dumps({"shop": "Bergen Books", "total": "19.90"}, indent=indent)
    prompt = f"{json.dumps(RECEIPT)}\nFrom Bergen Books, for 19.90"
    primed = drafts_for(Drafting(VOCABULARY), prompt, answer, matcher_for(RECEIPT))
    monkeypatch.setattr(answers, "primed_memory", lambda _: memory.Memory())
    assert len(primed) < 0.7 * len(drafts_for(Drafting(VOCABULARY), prompt, answer, matcher_for(RECEIPT)))


def test_the_primer_teaches_no_words():
    assert all(not VOCABULARY.tokens[known[0]].strip(b'{}[]",: \n') for known in PRIMED.followers.values())
    assert 0 < len(PRIMED) * memory.MAX_SALTS < memory.MAX_ENTRIES


def test_a_fuller_batch_and_a_slower_processor_ask_for_better_odds():
    assert least_odds(1, GPU_STEP_COST) < least_odds(1, CPU_STEP_COST) < least_odds(64, CPU_STEP_COST) < 1


@pytest.mark.parametrize("backend", ["xgrammar", "llguidance"])
@pytest.mark.parametrize("seed", range(6))
def test_every_draft_is_legal_and_leaves_the_matcher_as_it_was(backend, seed):
    chance, drafting = random.Random(seed), Drafting(VOCABULARY)

    def value(depth):
        text = "".join(chance.choices(['"', "\\", "{", "]", ":", ",", " ", "é", "7", "name"], k=chance.randint(0, 4)))
        nested = [[value(depth - 1) for _ in range(2)], {text: value(depth - 1), "name": text}] if depth else []
        return chance.choice([text, chance.random(), None, *nested, *nested])

    for _ in range(4):
        answer = json.dumps([value(3)], ensure_ascii=False)
        drafted, plain = (matcher_for({"type": "array"}, backend) for _ in range(2))
        drafts, masks = (
            drafting.start(encode(json.dumps(RECEIPT) + answer[::2]), None, drafted),
            new_masks(VOCABULARY, 2),
        )
        for token in encode(answer):
            draft = drafts.draft(0.01)
            assert END not in draft and len(draft) <= MAX_DRAFT_TOKENS and plain.accept(draft) == len(draft)
            plain.rollback(len(draft))
            assert drafted.fill_mask(masks, 0) is plain.fill_mask(masks, 1) and (masks[0] == masks[1]).all()
            assert drafted.accept([token]) and plain.accept([token])
            drafts.extend([token])


@pytest.mark.parametrize("text", ["[" * 3000, "]}" * 50, '{"' + "\\" * 300, '["7' * 200, '{"name": "' * 80])
def test_text_that_only_looks_like_json_is_drafted_like_any_other(text):
    assert len(drafts_for(Drafting(VOCABULARY), text[:99], text)) < len(encode(text))


def test_memory_is_bounded_for_each_salt_and_in_all(monkeypatch):
    monkeypatch.setattr(memory, "MAX_ENTRIES_PER_SALT", 5000)
    monkeypatch.setattr(memory, "MAX_ENTRIES", 8000)
    memories = memory.Memories(memory.Memory())
    for salt in "abc":
        for start in range(0, 20_000, 100):
            memories.of(salt).note(range(start, start + 100), 1)
            memories.of(salt).trim()
            assert len(memories.of(salt)) <= 5000
        memories.of(salt).note(range(-3000, 0), 1)
    assert len(memories.of("c")) > 0 == len(memories.of("a"))


@pytest.mark.parametrize("entries", [1, 5000])
def test_a_key_with_many_salts_does_not_push_out_what_another_key_has_taught(entries):
    memories = memory.Memories(memory.Memory())
    quiet = memories.of(cache_salt("alice", None))
    quiet.note(range(10_000), 1)
    first = memories.of(cache_salt("bob", "0"))
    for number in range(300):
        memories.of(cache_salt("bob", str(number))).followers.update(dict.fromkeys(range(entries)))
    assert memories.of(cache_salt("alice", None)) is quiet and memories.of(cache_salt("bob", "0")) is not first


def test_a_fault_in_the_drafter_ends_only_that_answers_drafts(monkeypatch, caplog):
    schema = {"const": "some fixed text"}
    monkeypatch.setattr(Guessers, "after", lambda *_: 1 / 0)
    matcher = matcher_for(schema)
    matcher.accept(b'"s')
    assert Drafting(VOCABULARY).start([1], None, matcher).draft(0.1) == []
    assert matcher.accept(b'ome fixed text"') == 15 and "without drafts" in caplog.text
    caplog.clear()


@pytest.mark.parametrize(
    ("odds", "length"),
    [([0.9], 0), ([0.9, 0.8, 0.8, 0.7], 4), ([0.9, 0.9, 0.9, 0.1], 3), ([0.5, 0.4, 0.3, 0.2], 0), ([0.1] * 9, 9)],
)
def test_a_draft_is_cut_to_the_length_that_pays_once_its_steps_have_been_timed(odds, length):
    times = StepTimes()
    for draft_length, seconds in ((0, 10), (0, 90), (1, 30), (3, 33), (4, 38)):
        times.add(draft_length, seconds)
    assert times.best_length(odds) == length


def test_a_length_that_was_slow_is_tried_again_now_and_then():
    times = StepTimes()
    times.add(0, 10)
    times.add(1, 500)
    assert sum(times.best_length([0.9]) for _ in range(100)) == 3

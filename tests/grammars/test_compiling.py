"""The compiler's refusals, compaction, and the cache of loaded grammars."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import xgrammar
import zstandard

from tests.grammars.support import BYTES, VOCABULARY, compile_here, vocabulary
from truecast import Constraint
from truecast.constraints.llguidance.quotes import with_quotes_from
from truecast.generation.limits import MAX_QUOTABLE_CHARACTERS
from truecast.grammars import compaction, limits
from truecast.grammars import matcher as matcher_module
from truecast.grammars.backends import new_masks, tokenizer_info
from truecast.grammars.compiled import CompiledGrammar, GrammarError, Lifetime, TooCostlyError
from truecast.grammars.compiler import Compiler
from truecast.grammars.loading import LoadedGrammars
from truecast.grammars.matcher import MaskFault

WORDS = tokenizer_info(
    vocabulary([*BYTES, b'",', b'":"', b"ab", b"1,", b"12", b"))", b"((", b"}]", "é".encode()], stop=265)
)
MANY_RULES = "root ::= r0\nr200 ::= [0-9]\n" + "".join(f'r{n} ::= "{n}," r{n + 1} | "."\n' for n in range(200))


class TestRefusals:
    @pytest.mark.parametrize(
        ("ebnf", "message"),
        [
            ('root ::= "a', r"^the grammar does not compile: EBNF lexer error at line 1, column 12"),
            ("root ::= b", r'^the grammar does not compile: [^/]*Rule "b" is not defined$'),
            ('root ::= "\ud800"', "lone surrogate"),
            ('root ::= "a" loop\nloop ::= loop "b"', "none of this model's tokens"),
        ],
    )
    def test_the_message_names_the_cause_and_no_source_file(self, ebnf, message):
        with pytest.raises(GrammarError, match=message):
            compile_here(VOCABULARY, ebnf)

    def test_text_that_the_vocabulary_cannot_write(self):
        without_z = vocabulary([byte.replace(b"z", b"y") for byte in BYTES])
        with pytest.raises(GrammarError, match="none of this model's tokens"):
            compile_here(without_z, 'root ::= "xyz"')

    def test_too_large_to_load(self, monkeypatch):
        monkeypatch.setattr(limits, "MAX_SERIALIZED_BYTES", 10_000)
        compiler = Compiler(VOCABULARY)
        assert compiler.compile('root ::= "a"')
        with pytest.raises(TooCostlyError, match=r"would stall other requests; use fewer rules"):
            compiler.compile(MANY_RULES)

    def test_too_slow_to_mask(self, monkeypatch):
        clock = itertools.count(step=0.03).__next__
        monkeypatch.setattr(matcher_module, "time", SimpleNamespace(perf_counter=clock, thread_time=clock))
        with pytest.raises(TooCostlyError, match="20 ms for each token"):
            compile_here(VOCABULARY, "root ::= [a-z]{100}")


class TestCompaction:
    @pytest.fixture(autouse=True)
    def compact_small_grammars_too(self, monkeypatch):
        monkeypatch.setattr(compaction, "_MIN_SAVING_BYTES", 0)

    @pytest.mark.parametrize(
        "ebnf",
        [
            'root ::= ""',
            MANY_RULES,
            str(xgrammar.Grammar.builtin_json_grammar()),
            'root ::= sum\nsum ::= sum "+" term | term\nterm ::= "(" sum ")" | [0-9]+ | ""',
            'root ::= ("ab" | [é-ü]){3,400} "," item{130,140}\nitem ::= [0-9] ","?',
            'root ::= TagDispatch(("a", inner), loop_after_dispatch=true)\ninner ::= [0-9]+ ";"',
        ],
        ids=["empty", "many rules", "JSON", "left recursion", "repetitions", "tags"],
    )
    def test_every_mask_stays_the_same(self, ebnf):
        original = xgrammar.GrammarCompiler(WORDS).compile_grammar(ebnf)
        compacted = xgrammar.CompiledGrammar.deserialize_json(
            compaction.compact(original.serialize_json()).decode(), WORDS
        )
        masks = xgrammar.allocate_token_bitmask(2, WORDS.vocab_size)
        for choices in map(random.Random, range(5)):
            matchers = xgrammar.GrammarMatcher(original), xgrammar.GrammarMatcher(compacted)
            for _ in range(300):
                for row, matcher in enumerate(matchers):
                    matcher.fill_next_token_bitmask(masks, row)
                expected, actual = masks.tolist()
                assert actual == expected
                token = choices.choice([t for t in range(WORDS.vocab_size) if expected[t // 32] >> t % 32 & 1])
                assert all(matcher.accept_token(token) for matcher in matchers)
                if matchers[0].is_terminated():
                    break

    def test_many_rules_shrink_a_lot(self):
        serialized = xgrammar.GrammarCompiler(WORDS).compile_grammar(MANY_RULES).serialize_json()
        assert len(compaction.compact(serialized)) < len(serialized) / 10

    def test_another_format_is_left_alone(self):
        serialized = xgrammar.GrammarCompiler(WORDS).compile_grammar(MANY_RULES).serialize_json()
        newer = serialized.replace('"__VERSION__":"v', '"__VERSION__":"v99')
        assert compaction.compact(newer) == newer.encode()


class TestLoadedGrammars:
    def test_the_most_recently_used_grammars_stay_loaded(self):
        loads = []
        loaded = LoadedGrammars(VOCABULARY, max_bytes=40_000, on_load=loads.append)
        for letter in "abacab":
            assert loaded.matcher(compile_here(VOCABULARY, f'root ::= "{letter}"')).accept(letter.encode())
        assert len(loads) == len("abcb")

    def test_a_grammar_larger_than_the_cache_loads_once_for_threads_that_ask_together(self):
        grammar, loads = compile_here(VOCABULARY, MANY_RULES), []
        loaded = LoadedGrammars(VOCABULARY, max_bytes=1, on_load=loads.append)
        with ThreadPoolExecutor(4) as pool:
            assert all(matcher.accept(b"0,") == 2 for matcher in pool.map(loaded.matcher, [grammar] * 8))
        assert len(loads) == 1


def quoting(text):
    lark = Constraint.from_json_schema({"type": "string", "x-quote": True}, backend="llguidance").grammar
    narrowed = with_quotes_from(lark, [text])
    return CompiledGrammar("key", "llguidance", narrowed, zstandard.compress(narrowed.encode()), Lifetime.REQUEST)


class TestQuotesFromLongTexts:
    @pytest.mark.slow
    def test_the_longest_text_can_be_quoted_although_every_character_is_a_piece(self):
        rows = "".join(f"|{number:>1000}|\n" for number in range(2000))[:MAX_QUOTABLE_CHARACTERS]
        matcher = LoadedGrammars(VOCABULARY).matcher(quoting(rows))
        assert matcher.accept(b'"  1000|\\n| ') == 12 and matcher.fill_mask(new_masks(VOCABULARY)) is None
        assert not matcher.accept(b"|")

    def test_if_llguidance_gives_up_then_every_choice_fails_by_name_after_one_load(self, monkeypatch):
        monkeypatch.setattr(limits, "MAX_LEXER_STEPS", 100)
        monkeypatch.setattr(limits, "QUOTE_LEXER_STEPS", 0)
        grammar, loads = quoting("- " * 1000), []
        loaded = LoadedGrammars(VOCABULARY, on_load=loads.append)
        faults = {loaded.matcher(grammar).fill_mask(new_masks(VOCABULARY)) for _ in range(3)}
        assert (faults, len(loads)) == ({MaskFault.TOO_COMPLEX}, 1)

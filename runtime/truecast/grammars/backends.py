"""XGrammar and llguidance behind one interface. Each loads a compiled grammar, and makes parsers from it."""

import functools
from collections.abc import Callable
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any, NamedTuple

import llguidance
import numpy
import xgrammar

from truecast.constraints.llguidance.quotes import ANSWER_PREFIX, WARM_UP_PREFIX
from truecast.constraints.options import Backend
from truecast.grammars import limits
from truecast.grammars.compiled import GrammarError, Lifetime
from truecast.grammars.matcher import Parser
from truecast.grammars.vocabulary import Vocabulary

# llguidance allows all the tokens of a slice at once if a terminal takes any text of that kind. Its own slices are for
# any text in a string. These leave out the line separators that `.` does not match, and add slices without punctuation.
_TEXT = r'[^"\\\x00-\x1F\x7F\u2028\u2029]'
_WORDS = r"[ 0-9A-Za-z\u00A0-\u2027\u202A-\U0010FFFF]"
_SLICES = [r"[ \n\r\t]+", f"{_WORDS}{{1,10}}", f"{_TEXT}{{1,10}}", f"{_WORDS}{{1,30}}", f"{_TEXT}{{1,30}}", f"{_TEXT}+"]

# llguidance does not report its memory. These were measured.
_LARK_MEMORY_FACTORS = {Lifetime.SHARED: 40, Lifetime.REQUEST: 90}
_LLGUIDANCE_OVERHEAD_BYTES = 256 << 10


class LoadedGrammar(NamedTuple):
    new_parser: Callable[[], Parser]
    memory_bytes: int


def new_masks(vocabulary: Vocabulary, rows: int = 1) -> Any:
    """An array for `Matcher.fill_mask` to write to."""
    return numpy.zeros(xgrammar.get_bitmask_shape(rows, vocabulary.size), dtype=numpy.int32)


def tokenizer_info(vocabulary: Vocabulary) -> xgrammar.TokenizerInfo:
    """The vocabulary in XGrammar's form."""
    return xgrammar.TokenizerInfo(
        list(vocabulary.tokens),
        stop_token_ids=list(vocabulary.end_tokens),
        add_prefix_space=vocabulary.add_prefix_space,
    )


def require_llguidance() -> None:
    """TensorRT-LLM asks for a release that has no rules with parameters, which its image must replace."""
    if llguidance.LLMatcher.validate_grammar('start: a::0\na::_: "a" %if bit_clear(0)'):
        raise ImportError(f"llguidance {version('llguidance')} is too old")


class Backends:
    """Both backends, set up for one vocabulary. That takes about a second, so a process does it once."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.tokenizer_info = tokenizer_info(vocabulary)
        wrapper: Any = SimpleNamespace(
            is_tokenizer_wrapper=True,
            tokens=list(vocabulary.tokens),
            eos_token_id=vocabulary.end_tokens[0],
            bos_token_id=None,
            special_token_ids=list(vocabulary.end_tokens),
        )
        self._tokenizer = llguidance.LLTokenizer(wrapper, slices=_SLICES)

    def load(self, backend: Backend, compiled: str, lifetime: Lifetime = Lifetime.SHARED) -> LoadedGrammar:
        """`compiled` is XGrammar's serialized form, or Lark. Raises GrammarError if llguidance refuses a shared one."""
        if backend == "xgrammar":
            grammar = xgrammar.CompiledGrammar.deserialize_json(compiled, self.tokenizer_info)
            size = grammar.memory_size_bytes + limits.LOADED_OVERHEAD_BYTES
            return LoadedGrammar(functools.partial(XGrammarParser, grammar), size)
        start = self._start_with_quotes(compiled) if lifetime is Lifetime.REQUEST else self._start(compiled)
        size = _LARK_MEMORY_FACTORS[lifetime] * len(compiled) + _LLGUIDANCE_OVERHEAD_BYTES
        return LoadedGrammar(functools.partial(_LLGuidanceParser, start, self.vocabulary.end_tokens), size)

    def _start(self, lark: str) -> llguidance.LLMatcher:
        matcher = self._llguidance_matcher(lark, limits.MAX_LEXER_STEPS)
        if matcher.is_error():
            cause = matcher.get_error().partition("\n")[0][: limits.MAX_MESSAGE_LENGTH]
            raise GrammarError(f"the grammar does not compile: {cause}")
        return matcher

    def _start_with_quotes(self, lark: str) -> llguidance.LLMatcher:
        """If llguidance gives up, the matcher is still kept. Each choice then fails at once, with TOO_COMPLEX."""
        matcher = self._llguidance_matcher(lark, limits.MAX_LEXER_STEPS + limits.QUOTE_LEXER_STEPS * len(lark))
        prefixes = (WARM_UP_PREFIX, '"', ANSWER_PREFIX)
        warm_up, quote, answer = (self.vocabulary.tokens.index(each.encode()) for each in prefixes)
        if matcher.validate_tokens([warm_up, quote]) == 2:
            matcher.consume_tokens([warm_up, quote])
            matcher.compute_bitmask()
            matcher.reset()
        matcher.consume_token(answer)
        return matcher

    def _llguidance_matcher(self, lark: str, lexer_steps: int) -> llguidance.LLMatcher:
        parser_limits = llguidance.LLParserLimits(
            max_items_in_row=limits.MAX_PARSER_ITEMS,
            step_max_items=limits.MAX_PARSER_ITEMS_PER_MASK,
            initial_lexer_fuel=lexer_steps,
            step_lexer_fuel=lexer_steps,
            max_lexer_states=limits.MAX_LEXER_STATES,
            verbose_errors=False,  # they would quote the answer
        )
        return llguidance.LLMatcher(self._tokenizer, lark, log_level=0, limits=parser_limits)


class XGrammarParser:
    def __init__(self, grammar: xgrammar.CompiledGrammar) -> None:
        self._matcher = xgrammar.GrammarMatcher(grammar)

    def fill_mask(self, masks: Any, row: int) -> None:
        self._matcher.fill_next_token_bitmask(masks, row)

    def accept(self, token: int) -> bool:
        return bool(self._matcher.accept_token(token))

    def rollback(self, count: int) -> None:
        self._matcher.rollback(count)

    def forced_bytes(self) -> bytes:
        try:
            return bytes(self._matcher.find_jump_forward_string(), "utf-8")
        except UnicodeDecodeError as error:  # they start or end within a character
            return error.object

    def has_exceeded_a_limit(self) -> bool:
        return False


class _LLGuidanceParser:
    """After it has exceeded one of its limits, its mask is empty, which fails the request on every engine."""

    def __init__(self, start: llguidance.LLMatcher, end_tokens: tuple[int, ...]) -> None:
        self._matcher = start.deep_copy()  # with its own automaton, so that no answer uses up the limits of another
        self._end_tokens = end_tokens
        self._has_ended = False

    def fill_mask(self, masks: Any, row: int) -> None:
        words = masks[row]
        self._matcher.unsafe_compute_mask_ptr(words.ctypes.data, words.nbytes)
        if self._matcher.is_error():  # it would allow the end token
            words[:] = 0
        elif len(self._end_tokens) > 1 and int(words[self._end_tokens[0] // 32]) >> self._end_tokens[0] % 32 & 1:
            for token in self._end_tokens[1:]:  # llguidance is told of only one
                words.view(numpy.uint32)[token // 32] |= 1 << token % 32

    def accept(self, token: int) -> bool:
        if token in self._end_tokens:
            self._has_ended = self._matcher.is_accepting()
            return self._has_ended
        return bool(self._matcher.try_consume_tokens([token])) or self._matcher.is_error()

    def rollback(self, count: int) -> None:
        self._matcher.rollback(count - self._has_ended)
        self._has_ended = False

    def forced_bytes(self) -> bytes:
        return self._matcher.compute_ff_bytes()

    def has_exceeded_a_limit(self) -> bool:
        return self._matcher.is_error() and "NoExtension" not in self._matcher.get_error()

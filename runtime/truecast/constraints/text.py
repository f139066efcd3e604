"""Compiles the constraints on plain text: regular expressions, choices, users' grammars, and free text."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

from truecast.constraints.automata.charset import chars, require_unicode
from truecast.constraints.automata.derivatives import shortest_match
from truecast.constraints.automata.dfa import Dfa, complement
from truecast.constraints.automata.expressions import (
    ANY_TEXT,
    NOTHING,
    Expression,
    alternation,
    concatenation,
    intersection,
)
from truecast.constraints.cfg.notations import parse_grammar
from truecast.constraints.cfg.regular import CountingRepeater
from truecast.constraints.cfg.rules import Builder, Grammar
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_SCHEMA_AUTOMATON_STEPS, Budget, CostCeiling, TooComplexError
from truecast.constraints.llguidance.cost import affordable_expression
from truecast.constraints.llguidance.lexer import divide_into_terminals
from truecast.constraints.options import Options
from truecast.constraints.regex.automaton import approximations, search_automaton
from truecast.constraints.regex.engine import matcher
from truecast.constraints.regex.parser import parse_regex
from truecast.constraints.regex.syntax import Concat, Either, whole
from truecast.constraints.translation import Translation, require_an_answer
from truecast.constraints.xgrammar.cost import estimate
from truecast.constraints.xgrammar.finish import finish
from truecast.constraints.xgrammar.from_dfa import DfaWriter, Spelling
from truecast.constraints.xgrammar.simplify import simplify
from truecast.constraints.xgrammar.user_grammars import has_slow_masks, read_for_xgrammar

# For a regex or a grammar, `checked` lists the name of the resource's field that holds it.
REGEX_POINTER = "/regex"
GRAMMAR_POINTER = "/grammar"


def compile_choices(choices: Sequence[str], options: Options) -> Translation:
    require_unicode("".join(choices))
    return _choose(
        options,
        lambda _: finish(simplify(Builder().finish(*[(choice,) for choice in sorted(choices)]))),
        lambda: _one_terminal(alternation(choices)),
    )


def compile_regex(pattern: str, options: Options) -> Translation:
    matcher(pattern, whole_text=True)  # raises if the validator could not run the pattern
    return _choose(
        options, lambda ceiling: _regex_for_xgrammar(pattern, ceiling), lambda: _regex_for_llguidance(pattern)
    )


def compile_grammar(text: str, options: Options) -> Translation:
    def for_xgrammar(ceiling: CostCeiling) -> Translation:
        grammar, is_exact = read_for_xgrammar(text, ceiling)
        return finish(grammar, () if is_exact else (GRAMMAR_POINTER,))

    def for_llguidance() -> Translation | None:
        repeater = CountingRepeater()
        grammar, is_fast = divide_into_terminals(parse_grammar(text, repeater), repeater.repeats)
        require_an_answer(grammar)
        return Translation("llguidance", grammar, ()) if is_fast or options.backend == "llguidance" else None

    return _choose(options, for_xgrammar, for_llguidance)


def _choose(
    options: Options,
    for_xgrammar: Callable[[CostCeiling], Translation],
    for_llguidance: Callable[[], Translation | None],
) -> Translation:
    """`for_llguidance` returns None if its masks would be slower than XGrammar's."""
    if options.backend == "auto":
        # An error that is not XGrammar's own is raised again below.
        with suppress(ConstraintError, TooComplexError, RecursionError):
            compiled = for_xgrammar(ceiling := options.ceiling.preferred)
            if not compiled.checked and compiled.cost.share_of(ceiling) <= 1 and not has_slow_masks(compiled.grammar):
                return compiled
    with suppress(TooComplexError, RecursionError):
        if options.backend != "xgrammar" and (other := for_llguidance()):
            return other
    with suppress(TooComplexError, RecursionError):
        if options.backend != "llguidance":
            return for_xgrammar(options.ceiling)
    raise ConstraintError("the constraint needs too large an automaton", hint="Simplify it.")


def _regex_for_xgrammar(pattern: str, ceiling: CostCeiling) -> Translation:
    simplest = None
    for dfa, exact in approximations(whole(parse_regex(pattern)), Budget(MAX_SCHEMA_AUTOMATON_STEPS)):
        if dfa.is_empty():
            raise _matches_nothing(pattern)
        simplest = _grammar_of(dfa), () if exact else (REGEX_POINTER,)
        if estimate(simplest[0]).share_of(ceiling) <= 1:
            break
    if simplest is None:
        raise ConstraintError("the pattern needs too large an automaton", hint="Simplify it, or write it as a grammar.")
    return finish(*simplest)


def _regex_for_llguidance(pattern: str) -> Translation:
    expression, exact = affordable_expression(whole(parse_regex(pattern)), Budget(MAX_SCHEMA_AUTOMATON_STEPS))
    if shortest_match(expression) is None:
        raise _matches_nothing(pattern)
    return _one_terminal(expression, () if exact else (REGEX_POINTER,))


def _matches_nothing(pattern: str) -> ConstraintError:
    hint = "Leave out the slashes." if pattern.startswith("/^") else "Check its anchors and classes."
    return ConstraintError("the pattern matches no text", hint=hint)


def _one_terminal(expression: Expression, checked: tuple[str, ...] = ()) -> Translation:
    builder = Builder()
    grammar = builder.finish((builder.terminal("text", expression),))
    require_an_answer(grammar)
    return Translation("llguidance", grammar, checked)


def expression_without(delimiters: tuple[str, ...], start: Expression = NOTHING) -> Expression:
    """Any text, the empty one too, that contains none of the delimiters and does not begin with `start`."""
    containing = concatenation(ANY_TEXT, alternation(delimiters), ANY_TEXT)
    return intersection([ANY_TEXT], alternation((containing, concatenation(start, ANY_TEXT))))


@lru_cache(maxsize=64)
def text_without(delimiters: tuple[str, ...]) -> Grammar:
    """The same as rules, for XGrammar."""
    return finish(_grammar_of(complement(_search_for(delimiters)))).grammar


@lru_cache(maxsize=64)
def text_through(delimiter: str) -> Grammar:
    """Rules for any text up to and including the first occurrence of the delimiter."""
    search = _search_for((delimiter,))
    edges = tuple(() if found else row for row, found in zip(search.edges, search.accepting, strict=True))
    return finish(_grammar_of(Dfa(edges, search.accepting))).grammar


def _search_for(delimiters: tuple[str, ...]) -> Dfa:
    if "" in delimiters:
        raise ConstraintError("a delimiter is empty", hint="Give it at least one character.")
    require_unicode("".join(delimiters))
    regex = Either(tuple(Concat(tuple(map(chars, delimiter))) for delimiter in delimiters))
    dfa = search_automaton(regex, Budget(MAX_SCHEMA_AUTOMATON_STEPS))
    if dfa is None:
        raise ConstraintError("the delimiters need too large an automaton", hint="Use fewer or shorter ones.")
    return dfa


def _grammar_of(dfa: Dfa) -> Grammar:
    builder = Builder()
    return simplify(builder.finish((DfaWriter(dfa, Spelling()).write(builder),)))

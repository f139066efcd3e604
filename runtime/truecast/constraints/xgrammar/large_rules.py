"""Handles rules with thousands of alternatives, such as that of a long `enum`.

XGrammar merges no states in a rule that has more than 100,000. Such a rule compiles slowly, and its matcher follows
every alternative separately.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from truecast.constraints.cfg.rules import Grammar, Rule, Symbols, shared_length
from truecast.constraints.limits import MAX_STATES_OF_A_CHOICE
from truecast.constraints.xgrammar.merge_guard import shared_lengths, spell

_MERGE_LIMIT = 100_000
_STATES_PER_PART = 50_000
_MAX_INLINED_STATES = 10_000
_STATES_FOR_BLANKS = 15  # the most that the merge guard adds to the end of an alternative


def split_large_rules(grammar: Grammar) -> Grammar:
    """Divide the alternatives of each large rule among several rules, and keep XGrammar from inlining them."""
    large = {number for number, rule in enumerate(grammar.rules) if sum(map(_states, rule)) > _MAX_INLINED_STATES}
    if not large:
        return grammar
    split = Grammar([], list(grammar.names))
    # XGrammar inlines a rule only where it begins an alternative.
    blank = len(grammar.rules)
    split.rules = [[(blank, *each) if each and each[0] in large else each for each in rule] for rule in grammar.rules]
    split.add("blank", [()])
    for number in sorted(large):
        if len(parts := list(_parts(split.rules[number]))) > 1:
            split.rules[number] = [(blank, split.add(grammar.names[number], part)) for part in parts]
    return split


def has_oversized_rule(grammar: Grammar) -> bool:
    """Whether a rule that has to be split would even then compile to more than an engine may load."""
    return any(
        sum(map(len, spell(rule))) > _MERGE_LIMIT and sum(map(_merged_states, _parts(rule))) > MAX_STATES_OF_A_CHOICE
        for rule in grammar.rules
        if len(rule) > 1
    )


def _merged_states(rule: Rule) -> int:
    """About how many states remain when the alternatives share their prefixes and their suffixes."""
    words = spell(rule)
    cuts = list(zip(words, shared_lengths(words), strict=True))
    return _trie_size(word[:at] for word, at in cuts) + _trie_size(word[at:][::-1] for word, at in cuts)


def _trie_size(words: Iterable[str]) -> int:
    return sum(len(word) - shared_length(before, word) for before, word in pairwise(["", *sorted(words)]))


def _states(sequence: Symbols) -> int:
    return _STATES_FOR_BLANKS + sum(len(symbol.encode()) if isinstance(symbol, str) else 1 for symbol in sequence)


def _parts(rule: Rule) -> Iterator[Rule]:
    """Neighbours stay together, because the compiler sorts constants so that neighbours share a prefix."""
    part: Rule = []
    states = 0
    for sequence in rule:
        if part and states + _states(sequence) > _STATES_PER_PART:
            yield part
            part, states = [], 0
        part.append(sequence)
        states += _states(sequence)
    yield part

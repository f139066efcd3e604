"""Rewrites rules that XGrammar 0.1.32 would turn into an automaton with too large a language.

XGrammar merges the states of a rule that have the same predecessor (a common prefix) and those that have the same
successor (a common suffix) in one pass. A state that is merged both ways joins the start of one path to the end of
another: `"pqz" | "rqz" | "rqw"` accepts `pqw`. It also forgets that the start state can be entered from outside, so
`[ab]* [ab] "c"` accepts `c`.

States are merged only across equal edges. So the guard inserts blanks, which are references to rules that match the
empty text, where they make two edges differ. The language stays the same.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count, pairwise

from truecast.constraints.automata.charset import ASCII, CharSet, chars
from truecast.constraints.cfg.rules import Grammar, Rule, Star, Symbol, Symbols, references, shared_length
from truecast.constraints.xgrammar.utf8 import has_shared_first_bytes

_MAX_COMPARED_EDGES = 1_000
_SEVERAL_BYTES = chr(0x100)


class _Blanks:
    """Writes numbers in binary, with one blank for 0 and another for 1."""

    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        self._digits: list[int] = []

    def number(self, value: int, largest: int) -> Symbols:
        self._digits = self._digits or [self._grammar.add("blank", [()]) for _ in range(2)]
        return tuple(self._digits[int(bit)] for bit in f"{value:0{largest.bit_length()}b}")


def guard_against_merging(grammar: Grammar) -> Grammar:
    guarded = Grammar(list(grammar.rules), list(grammar.names))
    rules, fences, endings = guarded.rules, _Blanks(guarded), _Blanks(guarded)
    # Before merging, XGrammar inlines a rule that has only terminals if a reference to it begins an alternative.
    leaves = {number for number, rule in enumerate(rules) if () not in rule and not any(True for _ in references(rule))}
    for number in sorted(range(len(rules)), key=lambda number: number not in leaves):
        rule = _as_merged(rules[number], {leaf: rules[leaf] for leaf in _first_references(rules[number]) & leaves})
        safe = _with_distinct_endings(_with_sets_apart(rule, fences), endings)
        if safe != rule:
            rules[number] = safe
            leaves.discard(number)
    return guarded


def is_merged_safely(rule: Rule) -> bool:
    """Whether the rule's alternatives need no distinct endings."""
    return len(rule) < 2 or _are_safe(spell(rule))


def _first_references(rule: Rule) -> set[int]:
    return {sequence[0] for sequence in rule if sequence and isinstance(sequence[0], int)}


def _as_merged(rule: Rule, leaves: dict[int, Rule]) -> Rule:
    expanded: Rule = []
    for sequence in rule:
        first = sequence[0] if sequence else None
        expanded += (
            [head + sequence[1:] for head in leaves[first]]
            if isinstance(first, int) and first in leaves
            else [sequence]
        )
    return list(dict.fromkeys(expanded))


def _with_sets_apart(rule: Rule, blanks: _Blanks) -> Rule:
    """Put blanks beside each set and star that could share some of its states with a different symbol."""
    numbers = _number_confusable_sets(rule)
    largest = max(numbers.values(), default=0)

    def separated(index: int) -> Iterator[Symbol]:
        for place, symbol in enumerate(rule[index]):
            if place and _meet_in_a_loop(rule[index][place - 1], symbol):
                yield from blanks.number(0, 1)
            fence = blanks.number(numbers[index, symbol], largest) if (index, symbol) in numbers else ()
            yield from (*fence, symbol, *fence)

    return [tuple(separated(index)) for index in range(len(rule))]


def _number_confusable_sets(rule: Rule) -> dict[tuple[int, Symbol], int]:
    """Number the sets whose edges could pass for those of other symbols, by the index of their alternative.

    Characters beyond ASCII have bytes in common. In ASCII, `[ac]` has the same edges as `"a"` and `"c"` together.
    """
    uses = [(index, symbol) for index, sequence in enumerate(rule) for symbol in sequence if type(symbol) is CharSet]
    if not uses:
        return {}
    # A set whose own ranges get merged cannot share its first states even with a copy of itself.
    merged = {members for _, members in uses if has_shared_first_bytes(members)}
    starts = Counter(
        (spell([sequence[:place]])[0], symbol)
        for sequence in rule
        for place, symbol in enumerate(sequence)
        if symbol in merged
    )
    twins = {members for (_, members), copies in starts.items() if copies > 1}
    kinds = {(index, members): (members, index * (members in twins)) for index, members in uses}
    distinct = dict.fromkeys(kinds.values())
    text = "".join(symbol for sequence in rule for symbol in sequence if isinstance(symbol, str))
    beyond_ascii = sorted((kind for kind in distinct if kind[0] - ASCII), key=lambda kind: len(kind[0]))
    if beyond_ascii and text.isascii():
        beyond_ascii.pop()  # one set can do without, and blanks cost the most beside the largest
    overlapping = _overlapping_sets(rule) if any(len(members.ranges) > 1 for members, _ in distinct) else set()
    confusable = [*beyond_ascii, *(kind for kind in distinct if kind[0] in overlapping and not kind[0] - ASCII)]
    numbers = dict(zip(confusable, count(1)))
    return {use: numbers[kind] for use, kind in kinds.items() if kind in numbers}


def _overlapping_sets(rule: Rule) -> set[CharSet]:
    """The sets of several ranges that have one in common with another symbol that follows the same prefix."""
    trie: dict[tuple[int, Symbol], int] = {}
    for sequence in rule:
        node = 0
        for symbol in sequence:
            for step in map(chars, symbol) if isinstance(symbol, str) else [symbol]:
                node = trie.setdefault((node, step), len(trie) + 1)
    steps = [(node, step) for node, step in trie if isinstance(step, CharSet)]
    edges = Counter((node, edge) for node, step in steps for edge in step.ranges)
    return {step for node, step in steps if len(step.ranges) > 1 and any(edges[node, edge] > 1 for edge in step.ranges)}


def _meet_in_a_loop(left: Symbol, right: Symbol) -> bool:
    """Whether one of two neighbours is a star whose loop could share a state with the other."""
    if isinstance(left, int) or isinstance(right, int) or isinstance(left, Star) == isinstance(right, Star):
        return False
    ending, beginning = _characters_at(left, -1), _characters_at(right, 0)
    return bool(ending - ASCII and beginning - ASCII) or (isinstance(left, Star) and bool(ending & beginning))


def _characters_at(symbol: str | CharSet | Star, index: int) -> CharSet:
    if isinstance(symbol, str):
        return chars(symbol[index])
    return symbol.members if isinstance(symbol, Star) else symbol


def _with_distinct_endings(rule: Rule, blanks: _Blanks) -> Rule:
    """End each alternative that shares a prefix with one alternative, and all the rest with another, with a number."""
    marks = _marks(spell(rule)) if len(rule) > 1 else {}
    largest = max(marks.values(), default=0)
    return [each + blanks.number(marks[index], largest) if index in marks else each for index, each in enumerate(rule)]


def spell(rule: Rule) -> list[str]:
    """Each alternative as a string with one character for each of its edges."""
    codes: dict[Symbol, str] = {}

    def edges(symbol: Symbol) -> str:
        if isinstance(symbol, str):
            return symbol.encode().decode("latin-1")
        code = codes.setdefault(symbol, chr(0x101 + len(codes)))
        # A character of several bytes has states of its own, in which other words can meet it.
        return code + _SEVERAL_BYTES + code if isinstance(symbol, CharSet) and symbol - ASCII else code

    return ["".join(map(edges, sequence)) for sequence in rule]


def _are_safe(words: list[str]) -> bool:
    # Where one word ends and another goes on, their states differ. So a last edge is never shared.
    heads = shared_lengths([word[:-1] for word in words])
    if not any(heads):
        return True
    cuts = _cuts(words, heads)
    if len(words) == 2 and _SEVERAL_BYTES not in "".join(words):
        # With two plain words, a pass merges one more edge from the front and, after the first, one from the back. Only
        # a state that both reach in one pass is at risk. This spares a common rule: a comma with or without a space.
        return not any(2 * place == len(words[index]) + 1 for index, places in cuts.items() for place in places)
    return not cuts or _crossings_are_harmless(words, cuts)


def _cuts(words: list[str], heads: list[int]) -> dict[int, range]:
    """Map the index of each word to the positions where a shared prefix and a shared suffix overlap, if any do."""
    tails = shared_lengths([word[:0:-1] for word in words])
    return {i: places for i, word in enumerate(words) if (places := range(max(1, len(word) - tails[i]), heads[i] + 1))}


def _marks(words: list[str]) -> dict[int, int]:
    """Give each word at risk a positive number that differs from that of every word that it could be joined to."""
    if _are_safe(words):
        return {}
    heads = shared_lengths(words)  # a marked word continues after its last edge, so that edge can be shared
    covered = _cuts(words, heads)
    own_ending = {index: words[index][heads[index] :] for index in covered}
    lengths = sorted({len(ending) for ending in own_ending.values()})
    marks: dict[int, int] = {}
    ending_in: defaultdict[str, set[int]] = defaultdict(set)
    owning: defaultdict[str, set[int]] = defaultdict(set)
    for index in covered:
        word = words[index]
        endings = [word[len(word) - length :] for length in lengths if length <= len(word)]
        taken = ending_in[own_ending[index]].union(*(owning[ending] for ending in endings))
        marks[index] = next(mark for mark in count(1) if mark not in taken)
        owning[own_ending[index]].add(marks[index])
        for ending in endings:
            ending_in[ending].add(marks[index])
    return marks


def shared_lengths(words: list[str]) -> list[int]:
    """Return, for each word, the length of the longest prefix that it shares with another word."""
    lengths = [0] * len(words)
    for left, right in pairwise(sorted(range(len(words)), key=words.__getitem__)):
        shared = shared_length(words[left], words[right])
        lengths[left] = max(lengths[left], shared)
        lengths[right] = shared
    return lengths


def _crossings_are_harmless(words: list[str], cuts: dict[int, range]) -> bool:
    """Return whether every way to join two words at these positions gives a word that the rule has anyway."""
    if sum(map(len, words)) > _MAX_COMPARED_EDGES:
        return False
    halves = [(words[index][:place], words[index][place:]) for index, places in cuts.items() for place in places]
    tails_after: defaultdict[str, set[str]] = defaultdict(set)
    heads_before: defaultdict[str, list[str]] = defaultdict(list)
    for word in words:
        for place in range(1, len(word)):
            tails_after[word[:place]].add(word[place:])
            heads_before[word[place:]].append(word[:place])
    pairs = {(head, other) for head, tail in halves for other in heads_before[tail]}
    return all(tails_after[head] <= tails_after[other] for head, other in pairs)

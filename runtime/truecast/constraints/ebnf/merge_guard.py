"""Keeps XGrammar 0.1.32 from accepting what a rule does not say.

It merges the states of a rule's alternatives from both ends at once, and where the two waves meet it can join the
beginning of one alternative to the end of another: `"pqz" | "rqz" | "rqw"` accepts `pqw`. That needs an alternative
that is covered by what it shares with others: its beginning with one, and the rest with another. Such an alternative
gets a distinct ending, spelt with two rules that match the empty text.
"""

from collections import defaultdict
from itertools import count, pairwise

from truecast.constraints.automata.charset import ASCII, CharSet
from truecast.constraints.ebnf.grammar import Grammar, Rule, Sequence, Symbol, references

_MAX_CROSSING_CHECKS = 20_000


def guard_against_merging(grammar: Grammar) -> Grammar:
    guarded = Grammar(list(grammar.rules), list(grammar.names))
    rules = guarded.rules
    blanks: list[int] = []
    # Before it merges, XGrammar puts a rule of only terminals in the place of a reference that begins an alternative.
    leaves = {number for number, rule in enumerate(rules) if () not in rule and not any(True for _ in references(rule))}
    for number in sorted(range(len(rules)), key=lambda number: number not in leaves):
        rule = _as_merged(rules[number], {leaf: rules[leaf] for leaf in _first_references(rules[number]) & leaves})
        marks = _marks(_spell(rule)) if len(rule) > 2 else {}
        if marks:
            blanks = blanks or [guarded.add("blank", [()]) for _ in range(2)]
            width = max(marks.values()).bit_length()
            endings = {index: tuple(blanks[int(bit)] for bit in f"{mark:0{width}b}") for index, mark in marks.items()}
            rules[number] = [sequence + endings.get(index, ()) for index, sequence in enumerate(rule)]
            leaves.discard(number)
    return guarded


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
    return expanded


def _spell(rule: Rule) -> list[str]:
    """Each alternative as a string with one character for each of its edges."""
    codes: dict[Symbol, str] = {}

    def edges(symbol: Symbol) -> str:
        if isinstance(symbol, str):
            return symbol.encode().decode("latin-1")
        if isinstance(symbol, CharSet) and symbol - ASCII:
            symbol = symbol - ASCII  # sets that differ only in ASCII still share their other states
        return codes.setdefault(symbol, chr(0x100 + len(codes)))

    def word(sequence: Sequence) -> str:
        return "".join(map(edges, sequence))

    return [word(sequence) for sequence in rule]


def _marks(words: list[str]) -> dict[int, int]:
    """A positive number for each endangered word, unlike that of any word that it could be joined to."""
    heads = _shared_lengths(words)
    tails = _shared_lengths([word[::-1] for word in words])
    covered = [i for i, word in enumerate(words) if heads[i] and tails[i] and heads[i] + tails[i] >= len(word) > 1]
    if not covered or _crossings_are_harmless(
        words, {i: range(max(1, len(words[i]) - tails[i]), heads[i] + 1) for i in covered}
    ):
        return {}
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


def _shared_lengths(words: list[str]) -> list[int]:
    """For each word, the length of the longest beginning that another has too."""
    lengths = [0] * len(words)
    for left, right in pairwise(sorted(range(len(words)), key=words.__getitem__)):
        pairs = enumerate(zip(words[left], words[right], strict=False))
        shared = next((place for place, (ours, theirs) in pairs if ours != theirs), len(words[left]))
        lengths[left] = max(lengths[left], shared)
        lengths[right] = shared
    return lengths


def _crossings_are_harmless(words: list[str], cuts: dict[int, range]) -> bool:
    """Whether every way to join two words at these places gives a word of the rule anyway."""
    known = set(words)
    checks = 0
    for index, places in cuts.items():
        for place in places:
            head, tail = words[index][:place], words[index][place:]
            if not tail:
                continue
            other_tails = [word[place:] for word in words if word.startswith(head)]
            other_heads = [word.removesuffix(tail) for word in words if word.endswith(tail) and word != tail]
            checks += len(words) + len(other_heads) * len(other_tails)
            if checks > _MAX_CROSSING_CHECKS or any(a + b not in known for a in other_heads for b in other_tails):
                return False
    return True

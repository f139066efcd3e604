"""Writes an automaton as rules."""

from collections.abc import Iterable
from functools import partial

from truecast.constraints.automata.charset import ANY, NONE, CharSet
from truecast.constraints.automata.dfa import Dfa
from truecast.constraints.cfg.rules import Builder, Star, Symbols, one_of
from truecast.constraints.xgrammar.cost import Cost, is_wide, set_cost, total

_MAX_EXITS_AFTER_STAR = 4  # each exit repeats the character set in the grammar's text
_RULES_PER_BRANCHING_STATE = 0.8  # the rules of the other states are inlined


class Spelling:
    """How the characters that an automaton reads appear in the answer. In this base class, they appear unescaped."""

    ending: Symbols = ()

    def plain(self, members: CharSet) -> CharSet:
        """Return the members that may appear unescaped."""
        return members

    def special(self, members: CharSet) -> list[Symbols]:
        """Return the escape sequences for `members`."""
        return []

    def anything(self) -> int | None:
        """Return a shared rule for any text followed by the ending, or None if there is no such rule."""
        return None


class DfaWriter:
    """Writes a DFA as grammar rules.

    An edge is wide if it accepts much of the vocabulary, which makes it slow to compile. The wide edges into one state
    therefore share one rule. This is cheap because XGrammar computes no mask for a reference to a rule.
    """

    def __init__(self, dfa: Dfa, spelling: Spelling) -> None:
        self.dfa = dfa
        self.spelling = spelling
        entering: dict[int, list[CharSet]] = {}
        for state, row in enumerate(dfa.edges):
            for members, target in row:
                if target != state and is_wide(members):
                    entering.setdefault(target, []).append(members)
        self.common: dict[int, CharSet] = {}
        for target, sets in entering.items():
            common = ANY
            for members in sets:
                common &= members
            if len(sets) > 1 and is_wide(common):
                self.common[target] = common

    def cost(self) -> Cost:
        costs = []
        wide_edges = set()
        for state, row in enumerate(self.dfa.edges):
            costs.append(Cost(rules=_RULES_PER_BRANCHING_STATE * (len(row) + self.dfa.accepting[state] > 1), edges=1))
            for members, target in row:
                for piece in self._pieces(members, state, target):
                    if (piece, target) in wide_edges:
                        costs.append(Cost(edges=1))
                        continue
                    costs.append(set_cost(piece) + Cost(edges=1 + 3 * (self.spelling.plain(piece) != piece)))
                    if is_wide(piece):
                        wide_edges.add((piece, target))
        return total(costs)

    def write(self, builder: Builder, state: int = 0) -> int:
        """The rule for the rest of the text, from `state` on."""
        if self.dfa.accepts_anything_from(state) and (shared := self.spelling.anything()) is not None:
            return shared
        return builder.rule("text", (self, state), partial(self._alternatives, builder, state))

    def _pieces(self, members: CharSet, state: int, target: int) -> list[CharSet]:
        if target != state and target in self.common and is_wide(members):
            return [piece for piece in (self.common[target], members - self.common[target]) if piece]
        return [members]

    def _alternatives(self, builder: Builder, state: int) -> list[Symbols]:
        exits = [self.spelling.ending] if self.dfa.accepting[state] else []
        loop = NONE
        for members, target in self.dfa.edges[state]:
            following = self.write(builder, target)
            if target == state:
                loop = self.spelling.plain(members)
                exits += [(*sequence, following) for sequence in self.spelling.special(members)]
                continue
            for piece in self._pieces(members, state, target):
                sequences = [(*sequence, following) for sequence in self._sequences(piece)]
                exits += [(builder.choice("step", *sequences),)] if is_wide(piece) else sequences
        if not loop:
            return exits
        if len(exits) > _MAX_EXITS_AFTER_STAR:
            return [(loop, self.write(builder, state)), *exits]
        return [(Star(loop), *sequence) for sequence in exits]

    def _sequences(self, members: CharSet) -> Iterable[Symbols]:
        if plain := self.spelling.plain(members):
            yield (one_of(plain),)
        yield from self.spelling.special(members)

"""Rewrites a user's grammar into forms that XGrammar matches quickly."""

from truecast.constraints.automata.charset import NONE, CharSet
from truecast.constraints.cfg.analysis import nullable_rules
from truecast.constraints.cfg.expansion import expand
from truecast.constraints.cfg.notations import parse_grammar
from truecast.constraints.cfg.rules import Builder, Grammar, Rule, Star, Symbols, unrolled
from truecast.constraints.limits import CostCeiling
from truecast.constraints.xgrammar.cost import estimate, is_wide
from truecast.constraints.xgrammar.lookahead import following_characters
from truecast.constraints.xgrammar.simplify import simplify

_UNROLLED_COUNTS = (256, 64, 12, 1)
_MAX_NESTED_CHOICES = 4


def read_for_xgrammar(text: str, ceiling: CostCeiling) -> tuple[Grammar, bool]:
    """Return the simplified grammar, and whether it enforces every count. May raise TooComplexError."""
    for max_count in _UNROLLED_COUNTS:
        repeater = _CappedRepeater(max_count)
        grammar = simplify(_without_terminals(parse_grammar(text, repeater), repeater))
        if estimate(grammar).share_of(ceiling) <= 1 or repeater.largest <= _UNROLLED_COUNTS[-2]:
            break
    return grammar, repeater.largest <= max_count


def has_slow_masks(grammar: Grammar) -> bool:
    """Whether many tokens begin in a rule and go on past its end. XGrammar tests each of those at every step."""
    nullable = nullable_rules(grammar)
    ends = [
        (number, last)
        for number, rule in enumerate(grammar.rules)
        for sequence in rule
        for last in [symbol for symbol in sequence if not (isinstance(symbol, int) and symbol in nullable)][-1:]
    ]
    if any(isinstance(last, CharSet) and is_wide(last) for _, last in ends):
        return True
    runs = [number for number, last in ends if isinstance(last, Star) and is_wide(last.members)]
    return bool(runs) and any(map(is_wide, map(following_characters(grammar).__getitem__, runs)))


def _without_terminals(grammar: Grammar, repeater: "_CappedRepeater") -> Grammar:
    builder = Builder(Grammar(grammar.rules, grammar.names))
    for number, expression in grammar.terminals.items():
        grammar.rules[number] = [expand(builder, expression, repeater)]
    builder.build_pending()
    repeater.speed_up_loops(builder.grammar)
    return builder.grammar


class _CappedRepeater:
    """Unrolls counts up to a limit, and leaves those above it to the validator."""

    def __init__(self, max_count: int) -> None:
        self.max_count = max_count
        self.largest = 0
        self._loops: dict[int, Symbols] = {}

    def __call__(self, builder: Builder, item: Symbols, least: int, most: int | None) -> Symbols:
        self.largest = max(self.largest, least, most or 0)
        if max(least, most or 0) > self.max_count:
            least, most = min(least, 1), None
        if most is not None:
            return unrolled(builder, item, least, most)
        if len(item) == 1 and isinstance(item[0], CharSet):
            return (*item * least, Star(item[0]))
        loop = builder.grammar.add("repeat")
        self._loops[loop] = item
        return (*item * least, loop)

    def speed_up_loops(self, grammar: Grammar) -> None:
        """Write each endless repetition. Items of one character, as in a quoted string, become a run without a rule."""
        for loop, item in self._loops.items():
            alternatives = [item]
            for _ in range(_MAX_NESTED_CHOICES):
                alternatives = [new for old in alternatives for new in self._opened(grammar, old)]
            singles = NONE
            others: Rule = []
            for sequence in alternatives:
                if len(sequence) == 1 and isinstance(sequence[0], CharSet):
                    singles |= sequence[0]
                else:
                    others.append(sequence)
            if is_wide(singles):
                grammar.rules[loop] = [(Star(singles),), (Star(singles), grammar.add("group", others), loop)]
            else:
                grammar.rules[loop] = [(), (*item, loop)]

    def _opened(self, grammar: Grammar, sequence: Symbols) -> Rule:
        is_choice = len(sequence) == 1 and isinstance(sequence[0], int) and sequence[0] not in self._loops
        return grammar.rules[sequence[0]] if is_choice and isinstance(sequence[0], int) else [sequence]

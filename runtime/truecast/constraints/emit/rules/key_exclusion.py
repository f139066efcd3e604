"""Emits the rule for an object key that differs from all the declared keys.

The rule is a trie of the declared keys. Once a key diverges from the trie, any text may follow. Each point of
divergence costs a token mask. If there are too many, a key must diverge within its first few characters, or after a
whole declared key, as `name_en` and `ids` do.
"""

from collections.abc import Hashable

from truecast.constraints.automata.charset import ANY, ASCII, NONE, CharSet, between, chars
from truecast.constraints.cfg.rules import Rule
from truecast.constraints.emit.budget import PartCosts
from truecast.constraints.emit.context import EmitContext
from truecast.constraints.emit.rules.spelling import JsonString
from truecast.constraints.emit.spelling import inside_quotes
from truecast.constraints.xgrammar.cost import Cost

_DEPTHS = (40, 8, 5, 3, 2, 1)
_COST_WEIGHT = 4  # enforcing a keyword matters more than allowing keys that resemble declared ones

# The alphabet is split into blocks. All trie nodes share the rule for a block that has none of their own characters.
_LETTERS = [between(*ends) for ends in ("ad", "el", "mr", "sz", "AZ")]
_DIGITS_AND_PUNCTUATION = between("!", "~") - between("a", "z") - between("A", "Z") - chars('"\\')
_BLOCKS = [*_LETTERS, _DIGITS_AND_PUNCTUATION, ANY - (between("!", "~") - chars('"\\'))]
_PREFIX_COST = Cost(edges=3, large_masks=0.8, walk_ms=0.6)
_DIVERGENCE_COST = Cost(rules=1, edges=10, large_masks=1, walk_ms=3)


def key_exclusion_rule(context: EmitContext, names: tuple[str, ...], stems: tuple[str, ...] = ("",)) -> int:
    """Return the rule for a key that is not in `names`, and its closing quote. Each stem is a prefix of a name."""
    names = tuple(sorted(names))

    def alternatives() -> Rule:
        depths = list(dict.fromkeys(min(depth, max(map(len, names)) + 1) for depth in _DEPTHS))
        chosen = context.budget.choose(
            ("key_exclusion", names), [_part_costs(names, depth) for depth in depths], _COST_WEIGHT
        )
        sequences: Rule = []
        nodes = _trie_nodes(names, depths[chosen]) if chosen < len(depths) else {"": _trie_nodes(names, 1)[""]}
        for prefix, taken in nodes.items():
            if prefix.startswith(stems):
                text = inside_quotes(prefix)
                sequences += [(text + '"',)] if prefix not in names else []
                sequences.append((text, _divergence_rule(context, taken)))
        return sequences

    return context.builder.rule("key", (names, stems), alternatives)


def _trie_nodes(names: tuple[str, ...], depth: int) -> dict[str, CharSet]:
    """Map each name, and each prefix that is shorter than `depth`, to the characters that follow it in `names`."""
    following: dict[str, str] = {}
    whole = frozenset(names)
    for name in names:
        for length in range(len(name) + 1):
            if length < depth or name[:length] in whole:
                following[name[:length]] = following.get(name[:length], "") + name[length : length + 1]
    return {prefix: chars(characters) for prefix, characters in following.items()}


def _part_costs(names: tuple[str, ...], depth: int) -> PartCosts:
    parts: dict[Hashable, Cost] = {}
    for prefix, taken in _trie_nodes(names, depth).items():
        if prefix:
            parts[names, prefix] = _PREFIX_COST + Cost(edges=max(len(prefix) - depth, 0))
            parts["divergence", taken] = _DIVERGENCE_COST
    return parts


def _divergence_rule(context: EmitContext, taken: CharSet) -> int:
    """Return the rule for one character that is not in `taken`, followed by any text."""
    spelling = JsonString(context.builder)

    def alternatives() -> Rule:
        shared: Rule = []
        own = NONE
        for block in _BLOCKS:
            if block & taken:
                own |= block - taken
            else:
                shared.append((context.builder.choice("step", *_sequences(spelling, block)),))
        return shared + _sequences(spelling, own)

    return context.builder.rule("fork", taken, alternatives)


def _sequences(spelling: JsonString, members: CharSet) -> Rule:
    """Return the alternatives for one of `members`, then any text. Only ASCII may be escaped, to keep rules small."""
    sequences = spelling.one(members & ASCII, spelling.anything())
    return [*sequences, (members - ASCII, spelling.anything())] if members - ASCII else sequences

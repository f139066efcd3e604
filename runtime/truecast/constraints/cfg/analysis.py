"""Analyses of a grammar: shortest derivations, recursive groups of rules, FOLLOW sets, and pruning."""

import heapq
from collections.abc import Callable, Hashable, Iterator

from truecast.constraints.automata.charset import CharSet
from truecast.constraints.automata.expressions import Expression, least_length
from truecast.constraints.cfg.rules import ROOT, Grammar, Star, Symbol, Symbols, renumbered
from truecast.constraints.cfg.selection import Selection, State


def shortest_text(symbol: str | CharSet | Star) -> str:
    if isinstance(symbol, CharSet):
        return symbol.example()
    return symbol if isinstance(symbol, str) else ""


def shortest_derivations(grammar: Grammar) -> dict[int, tuple[int, Symbols]]:
    """Map each rule that derives any text to its shortest length in bytes, and the symbols that give it (Knuth).

    For a terminal, the length is a lower bound, and there are no symbols.
    """
    waiting: list[list[int]] = [[] for _ in grammar.rules]
    alternatives: list[tuple[int, Symbols]] = [(number, ()) for number in grammar.terminals]
    lengths = list(map(least_length, grammar.terminals.values()))
    missing = [0] * len(lengths)
    for number, rule in enumerate(grammar.rules):
        for sequence in rule:
            length = unknown = 0
            for symbol in sequence:
                if isinstance(symbol, int):
                    waiting[symbol].append(len(alternatives))
                    unknown += 1
                elif symbol or symbol == "":
                    length += len(shortest_text(symbol).encode())
                else:
                    unknown += 1  # an empty set, which nothing will ever match
            alternatives.append((number, sequence))
            lengths.append(length)
            missing.append(unknown)
    ready = [(lengths[index], index) for index, unknown in enumerate(missing) if not unknown]
    heapq.heapify(ready)
    shortest: dict[int, tuple[int, Symbols]] = {}
    selections = _WaitingSelections(grammar.selections, shortest)
    while ready:
        length, index = heapq.heappop(ready)
        number, sequence = alternatives[index]
        if number in shortest:
            continue
        shortest[number] = (length, sequence)
        for user in waiting[number]:
            lengths[user] += length
            missing[user] -= 1
            if not missing[user]:
                heapq.heappush(ready, (lengths[user], user))
        for user, rules in selections.completed_by(number) if grammar.selections else ():
            heapq.heappush(ready, (sum(shortest[each][0] for each in rules), len(alternatives)))
            alternatives.append((user, tuple(rules)))
    return shortest


class _WaitingSelections:
    """Gives each selection a derivation once enough of its items have one. Those are its shortest items."""

    def __init__(self, selections: dict[int, Selection], known: dict[int, tuple[int, Symbols]]) -> None:
        self._selections = dict(selections)
        self._known = known
        self._lacking = {
            number: {each.separator, each.ending, *each.ordered, *each.required} for number, each in selections.items()
        }
        self._users: dict[int, list[int]] = {}
        for number, each in selections.items():
            for rule in (each.separator, each.ending, *each.items):
                self._users.setdefault(rule, []).append(number)

    def completed_by(self, rule: int) -> Iterator[tuple[int, list[int]]]:
        for number in filter(self._selections.__contains__, self._users.get(rule, ())):
            self._lacking[number].discard(rule)
            if not self._lacking[number] and (usable := self._selections[number].restricted_to(self._known)):
                del self._selections[number]
                yield number, usable.shortest_rest(State(), lambda each: self._known[each][0], is_after_item=False)


def components(grammar: Grammar) -> Iterator[list[int]]:
    """Yield the reachable groups of mutually recursive rules, each after the groups that it uses (Tarjan)."""
    finished = len(grammar.rules)
    lowest = {ROOT: 0}
    open_rules = [ROOT]
    path = [(ROOT, 0, grammar.callees(ROOT))]
    while path:
        number, depth, callees = path[-1]
        for callee in callees:
            if callee not in lowest:
                lowest[callee] = len(open_rules)
                path.append((callee, len(open_rules), grammar.callees(callee)))
                open_rules.append(callee)
                break
            lowest[number] = min(lowest[number], lowest[callee])
        else:
            path.pop()
            if lowest[number] == depth:
                group = open_rules[depth:]
                del open_rules[depth:]
                lowest.update(dict.fromkeys(group, finished))
                yield group
            else:
                lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[number])


def follow_sets(grammar: Grammar, nullable: set[int], bits: Callable[[Symbol], int]) -> tuple[list[int], list[int]]:
    """Return the FIRST and the FOLLOW set of each rule, as bit masks.

    `bits` gives the set that a symbol itself begins with. For most rules that is 0.
    """
    first = [bits(number) for number in range(len(grammar.rules))]
    dependents: list[set[int]] = [set() for _ in grammar.rules]
    for number, rule in enumerate(grammar.rules):
        for sequence in rule:
            for symbol in sequence:
                if isinstance(symbol, int):
                    dependents[symbol].add(number)
                else:
                    first[number] |= bits(symbol)
                if not (isinstance(symbol, Star) or symbol in nullable):
                    break
    _propagate(first, dependents)

    follow = [0] * len(grammar.rules)
    dependents = [set() for _ in grammar.rules]
    for number, rule in enumerate(grammar.rules):
        for sequence in rule:
            coming, may_end = 0, True
            for symbol in reversed(sequence):
                if isinstance(symbol, int):
                    follow[symbol] |= coming
                    if may_end:
                        dependents[number].add(symbol)
                own = first[symbol] if isinstance(symbol, int) else bits(symbol)
                if isinstance(symbol, Star) or symbol in nullable:
                    coming |= own
                else:
                    coming, may_end = own, False
    _propagate(follow, dependents)
    return first, follow


def _propagate(sets: list[int], dependents: list[set[int]]) -> None:
    pending = list(reversed(range(len(sets))))
    while pending:
        number = pending.pop()
        for dependent in dependents[number]:
            if sets[number] & ~sets[dependent]:
                sets[dependent] |= sets[number]
                pending.append(dependent)


def nullable_rules(grammar: Grammar) -> set[int]:
    return {number for number, (length, _) in shortest_derivations(grammar).items() if not length}


def prune(grammar: Grammar) -> Grammar:
    """Drop the alternatives, and the items of selections, that no text can complete."""
    productive = shortest_derivations(grammar)

    def can_match(symbol: Symbol) -> bool:
        return symbol in productive if isinstance(symbol, int) else not isinstance(symbol, CharSet) or bool(symbol)

    rules = [[each for each in rule if all(map(can_match, each))] for rule in grammar.rules]
    selections = {
        number: kept for number, each in grammar.selections.items() if (kept := each.restricted_to(productive))
    }
    return Grammar(rules, grammar.names, grammar.terminals, selections)


def share_identical(grammar: Grammar) -> Grammar:
    """Return the grammar with one copy of each set of equal rules. The others keep their numbers, and are empty."""
    shared = Grammar([[] for _ in grammar.rules], grammar.names)
    representative: dict[int, int] = {}
    known: dict[Hashable, list[int]] = {}

    def definition(number: int) -> tuple[tuple[Symbols, ...], Expression | None, Selection | None]:
        selection = grammar.selections.get(number)
        return (
            tuple(renumbered(grammar.rules[number], representative.__getitem__)),
            grammar.terminals.get(number),
            selection and selection.renumbered(representative.__getitem__),
        )

    for group in components(grammar):
        representative.update({number: -1 - place for place, number in enumerate(group)})
        original = group if ROOT in group else known.setdefault(tuple(map(definition, group)), group)
        representative.update(zip(group, original, strict=True))
        for number in group if original is group else ():
            rule, terminal, selection = definition(number)
            shared.rules[number] = list(dict.fromkeys(rule))
            if terminal is not None:
                shared.terminals[number] = terminal
            if selection:
                shared.selections[number] = selection
    return shared

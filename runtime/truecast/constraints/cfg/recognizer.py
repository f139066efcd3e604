"""An Earley recognizer, which also finds the shortest way to finish a text.

It keeps no chart. An item is a position in the grammar plus the rule call that it belongs to, and each call stores the
items to resume when it ends. A rule at the end of a sequence reuses its caller's call, like a tail call, so right
recursion takes linear time.
"""

import heapq
import pickle
from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple, NewType

from truecast.constraints.automata.charset import CharSet
from truecast.constraints.automata.derivatives import derivative, shortest_match
from truecast.constraints.automata.expressions import NOTHING, Alternation, Expression, matches_empty
from truecast.constraints.cfg.analysis import prune, shortest_derivations, shortest_text
from truecast.constraints.cfg.rules import ROOT, Grammar, Star, Symbol, unpack
from truecast.constraints.cfg.selection import Selection, State
from truecast.constraints.limits import MAX_PARSE_STEPS, PARSE_STEPS_PER_CHARACTER, Budget, TooComplexError

_CACHED_GRAMMARS = 32


class _Call:
    __slots__ = ("returns",)

    def __init__(self) -> None:
        self.returns: list[Item] = []


class _Terminal(NamedTuple):
    expression: Expression


class _InSelection(NamedTuple):
    state: State
    is_after_item: bool


Item = tuple[int, _Call, Any]
"""The third element is None, except in a terminal (its derivative) and in a selection (an _InSelection)."""
Progress = list[Item]
"""The items that expect a character or the end of the text. It is empty after a mismatch, and is never mutated."""
PackedProgress = NewType("PackedProgress", bytes)

_OUTERMOST = _Call()


class Recognizer:
    def __init__(self, grammar: Grammar) -> None:
        grammar = prune(grammar)
        self._shortest = shortest_derivations(grammar)
        self._steps: list[Symbol | _Terminal | Selection | None] = []
        """The symbols of all sequences, concatenated. Literals are split into characters, and None ends a sequence."""
        self._entries: list[list[tuple[int, Any]]] = []
        for rule in grammar.rules:
            self._entries.append([])
            for sequence in rule:
                self._entries[-1].append((len(self._steps), None))
                for symbol in sequence:
                    self._steps += symbol if isinstance(symbol, str) else [symbol]
                self._steps.append(None)
        for number, expression in grammar.terminals.items():
            self._entries[number] = [(len(self._steps), expression)]
            self._steps += (_Terminal(expression), None)
        for number, selection in grammar.selections.items():
            self._entries[number] = [(len(self._steps), _InSelection(State(), is_after_item=False))]
            self._steps += (selection, None)
        self._nullable = {number for number, (length, _) in self._shortest.items() if not length}
        self.start = self._closure(self._begin(ROOT, _OUTERMOST), Budget(MAX_PARSE_STEPS))

    def read(self, progress: Progress, text: str) -> Progress:
        """Raises TooComplexError if the grammar is so ambiguous that this would take far more than linear time."""
        budget = Budget(MAX_PARSE_STEPS + PARSE_STEPS_PER_CHARACTER * len(text))
        steps = self._steps
        for character in text:
            moved = []
            for item in progress:
                step = steps[item[0]]
                if type(step) is Star:
                    if character in step.members:
                        moved.append(item)
                elif type(step) is _Terminal:
                    if (rest := derivative(item[2], character)) is not NOTHING:
                        budget.spend(len(rest.options) if type(rest) is Alternation else 1)
                        moved.append((item[0], item[1], rest))
                elif character in step if type(step) is CharSet else step == character:
                    moved.append((item[0] + 1, item[1], None))
            if not moved:
                return []
            progress = self._closure(moved, budget)
        return progress

    def is_complete(self, progress: Progress) -> bool:
        return any(self._steps[position] is None for position, _, _ in progress)

    def shortest_ending(self, progress: Progress) -> str | None:
        """Return the shortest text that completes `progress`, by Dijkstra's search outward through the open calls.

        Raises TooComplexError.
        """
        tiebreaker = count()
        queue: list[tuple[int, int, list[Symbol], _Call, _Call | None]] = []

        def push(items: list[Item], length: int, inner: _Call | None) -> None:
            for position, call, state in items:
                if (rest := self._rest(position, state)) is not None:
                    heapq.heappush(queue, (length + sum(map(self._bytes, rest)), next(tiebreaker), rest, call, inner))

        push(progress, 0, None)
        ended_by: dict[_Call, tuple[list[Symbol], _Call | None]] = {}
        while queue and _OUTERMOST not in ended_by:
            length, _, rest, call, inner = heapq.heappop(queue)
            if call not in ended_by:
                ended_by[call] = (rest, inner)
                push(call.returns, length, call)
        if _OUTERMOST not in ended_by:
            return None
        pending: list[Symbol] = []
        outer: _Call | None = _OUTERMOST
        while outer is not None:
            rest, outer = ended_by[outer]
            pending += reversed(rest)
        return "".join(self._spell(pending))

    def _begin(self, rule: int, call: _Call) -> list[Item]:
        return [(position, call, state) for position, state in self._entries[rule]]

    def _closure(self, pending: list[Item], budget: Budget) -> Progress:
        """Predict and complete, until every item waits for a character."""
        steps = self._steps
        seen = set()
        calls: dict[int, _Call] = {}
        waiting = []

        def enter(rule: int, resume: Item) -> None:
            if rule not in calls:
                calls[rule] = _Call()
                pending.extend(self._begin(rule, calls[rule]))
            calls[rule].returns.append(resume)
            if rule in self._nullable:
                pending.append(resume)

        for item in pending:
            if item in seen:
                continue
            seen.add(item)
            position, call, state = item
            step = steps[position]
            if type(step) is int and steps[position + 1] is None:
                pending += self._begin(step, call)
            elif type(step) is int:
                enter(step, (position + 1, call, None))
            elif type(step) is Selection:
                for rule, after in _next_in(step, state):
                    enter(rule, (position, call, after) if after else (position + 1, call, None))
            elif step is None and call is not _OUTERMOST:
                pending += call.returns
            else:
                waiting.append(item)
                if type(step) is Star or (type(step) is _Terminal and matches_empty(state)):
                    pending.append((position + 1, call, None))
        budget.spend(len(pending))
        return waiting

    def _rest(self, position: int, state: Any) -> list[Symbol] | None:
        """Return the symbols that complete an item's sequence, or None if nothing can."""
        step = self._steps[position]
        if isinstance(step, _Terminal):
            return None if (text := shortest_match(state)) is None else [text]
        if isinstance(step, Selection):
            return list(step.shortest_rest(state.state, self._bytes, is_after_item=state.is_after_item))
        return self._steps[position : self._steps.index(None, position)]  # type: ignore[return-value]

    def _bytes(self, symbol: Symbol) -> int:
        return self._shortest[symbol][0] if isinstance(symbol, int) else len(shortest_text(symbol).encode())

    def _spell(self, pending: list[Symbol]) -> Iterator[str]:
        while pending:
            symbol = pending.pop()
            if not isinstance(symbol, int):
                yield shortest_text(symbol)
            elif symbol not in self._nullable:
                position, state = self._entries[symbol][0]
                is_terminal = isinstance(self._steps[position], _Terminal)
                pending += reversed(self._rest(position, state) or () if is_terminal else self._shortest[symbol][1])


def _next_in(selection: Selection, place: _InSelection) -> Iterator[tuple[int, _InSelection | None]]:
    """Yield each rule that may come next, with the place after it. That is None after the ending."""
    if not place.is_after_item:
        yield from ((item, _InSelection(state, True)) for item, state in selection.moves(place.state))
        return
    if next(selection.moves(place.state), None):
        yield selection.separator, _InSelection(place.state, False)
    yield from ((aside, _InSelection(state, True)) for aside, state in selection.after_aside(place.state))
    if selection.may_end(place.state):
        yield selection.ending, None


class Ending(NamedTuple):
    text: str
    progress: PackedProgress
    """The state of the parser before the ending. A later call can continue from it, in any process."""


def shortest_ending(rules: bytes, text: str, after: PackedProgress | None = None) -> Ending | None:
    """Find the ending with the fewest bytes that completes `text`, which follows what was read to reach `after`.

    Return None if no sentence begins like that, or if the grammar is too ambiguous to tell.
    """
    recognizer = _recognizer(rules)
    try:
        progress = recognizer.read(recognizer.start if after is None else _unpack_progress(after), text)
        ending = recognizer.shortest_ending(progress)
        return None if ending is None else Ending(ending, _pack_progress(progress))
    except (TooComplexError, RecursionError):
        return None


@lru_cache(maxsize=_CACHED_GRAMMARS)
def _recognizer(rules: bytes) -> Recognizer:
    return Recognizer(unpack(rules))


def _pack_progress(progress: Progress) -> PackedProgress:
    """Calls are numbered, because pickle would overflow the stack on a long chain of them."""
    numbers = {_OUTERMOST: 0}
    lists = [progress]
    for items in lists:
        for _, call, _ in items:
            if call not in numbers:
                numbers[call] = len(lists)
                lists.append(call.returns)
    return PackedProgress(pickle.dumps([[(at, numbers[call], state) for at, call, state in each] for each in lists]))


def _unpack_progress(packed: PackedProgress) -> Progress:
    progress, *returns = pickle.loads(packed)
    calls = [_OUTERMOST, *(_Call() for _ in returns)]
    for call, items in zip(calls[1:], returns, strict=True):
        call.returns = [(position, calls[number], state) for position, number, state in items]
    return [(position, calls[number], state) for position, number, state in progress]

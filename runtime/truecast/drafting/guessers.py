"""The guessers: earlier answers, the text that the grammar forces, and places in the source to copy from.

Each adds features to the tokens that it guesses. A feature is the hash of what may bear on how often such a guess is
right, so the weights learn, for one, that a receipt's `company` ends at a line break and its `address` does not.
"""

from collections import defaultdict
from collections.abc import Sequence

from truecast.drafting import place as places
from truecast.drafting.memory import UNANIMOUS, Memory
from truecast.drafting.place import BETWEEN, KEY, NUMBER, PROSE, STRING, Place
from truecast.drafting.source import Source, shape_of
from truecast.drafting.spelling import Speller
from truecast.grammars.matcher import Matcher

Cursor = tuple[int, int, Sequence[int]]
"""An offset in the source or -1, how many tokens have been copied up to it, and the tokens left of its word."""

State = tuple[Place, tuple[int, int, int, int], Cursor, int, int, bytes]
"""The place, the latest tokens, the cursor, where the source has the latest value and key, and the first value."""

Found = dict[int, list[int]]
Guesses = tuple[Found, dict[int, Cursor], Sequence[int]]
"""The features of each guessed token, the cursor that follows from each, and the contexts that were looked up."""

_LOST: Cursor = (-1, 0, ())
_COPY, _FORCED, _CLOSE, _TYPE, _LABEL, _SHAPE, _NAME, _DIGITS, _CHOICE, _NEXT_KEY, _JOINED, _HABIT = range(-14, -2)
_HABITS = [[hash((_HABIT, mode, each)) for each in range(6)] for mode in range(NUMBER + 1)]
_TRIED_KEYS = 24
_GUESSED_KEYS = 3
_SHORT_STRING = 24
_LONG_FORCED_TEXT = 1024


class Guessers:
    def __init__(self, speller: Speller, source: Source, memory: Memory, matcher: Matcher | None, topic: int) -> None:
        self._speller = speller
        self._texts = speller.texts
        self._source = source
        self._memory = memory
        self._matcher = matcher
        self._topic = topic
        self._asks_the_grammar = matcher is not None
        self.start: State = (places.START, (-1, -1, -1, -1), (source.prediction, 0, ()), source.question, 0, b"")

    def guess(self, state: State, *, trusts_habit: bool = True) -> Guesses:
        """Where earlier answers have all gone on in one way, that is the only guess, which saves most of the work."""
        (mode, _, span, _), _, cursor, _, _, _ = state
        found: Found = defaultdict(list)
        cursors: dict[int, Cursor] = {}
        contexts = self._contexts(state)
        feature = mode << 10
        for known in map(self._memory.followers.get, contexts):
            if known:
                token, grade, rival, _, rivals, _ = known
                if grade == UNANIMOUS and trusts_habit and not found and mode != STRING:
                    return {token: _HABITS[mode]}, cursors, (contexts[feature >> 6 & 15],)
                found[token].append(feature + grade)
                if rivals > 1 or (rivals and mode == BETWEEN):
                    found[rival].append(feature + 32 + grade)
            feature += 64

        if mode == KEY:
            self._next_key(state, found)
        elif cursor[0] >= 0:
            self._copy(state, found, cursors)
        if mode == BETWEEN:
            if span == b'":':
                self._by_type(state, found)
            elif span[-1:] in b" [":
                self._start_number(state, found, cursors)
        elif mode >= STRING:
            if span:
                self._close(state, found)
            else:
                self._start_string(state, found, cursors)
        if self._asks_the_grammar and mode != NUMBER and (mode != STRING or len(span) < _SHORT_STRING):
            self._forced(mode, found)
        return found, cursors, contexts

    def after(self, state: State, token: int, guesses: Guesses | None) -> State:
        """Without guesses nothing is searched for, so that passing over tokens is cheap."""
        place, (_, third, before, last), cursor, value_at, key_at, first = state
        text, source = self._texts[token], self._source
        following = mode, key, span, _ = places.after(place, text)
        if mode != place[0]:
            if place[0] == KEY:
                key_at = source.find_key(key, key_at)
            elif place[0] >= STRING:
                first = first or place[2]
                if key == b"name":
                    key_at = source.find_tool(place[2], key_at)
                if cursor[0] > source.question:
                    value_at = cursor[0]
        if key != place[1] and place[0] != KEY:  # an object has ended
            key_at = source.find_earlier_key(key, key_at)
        if guesses and token in guesses[1]:
            cursor = guesses[1][token]
        elif (
            cursor[0] >= 0
            and mode != KEY
            and (mode == PROSE or source.prediction >= 0 or not guesses)
            and source.text.startswith(text, cursor[0])
        ):
            cursor = (cursor[0] + len(text), cursor[1] + 1, ())
        elif not guesses:
            cursor = _LOST
        elif mode == PROSE or source.prediction >= 0:
            cursor = self._find_text(last, text, max(cursor[0], source.prediction, 0))
        elif mode >= STRING and span:
            at = source.end_of_value(span, value_at) if cursor[0] >= 0 or len(span) < 16 else -1
            cursor = (at, 1, ()) if at >= 0 else self._find_text(last, text, max(cursor[0], 0))
        else:
            cursor = _LOST
        return following, (third, before, last, token), cursor, value_at, key_at, first

    def learn(self, state: State, token: int, following: State, guesses: Guesses) -> None:
        note = self._memory.note
        note(guesses[2], token)
        mode, key, span, _ = state[0]
        if mode >= STRING and following[0][0] != mode:
            if mode == NUMBER or self._texts[token].startswith(b'"'):
                note(self._closing_contexts(state), token)
            if span and (surroundings := self._source.surroundings(span)):
                note((hash((_LABEL, self._topic, key)),), surroundings[0])
                note((hash((_SHAPE, self._topic, key)),), surroundings[1])
        elif mode == BETWEEN and span == b'":':
            note((hash((_TYPE, self._source.property_at(state[4]).kind)),), token)

    def _contexts(self, state: State) -> Sequence[int]:
        """From the most telling to the least. Only those with the topic are particular to it."""
        (mode, key, span, brackets), latest, _, _, key_at, first = state
        topic, last = self._topic, latest[3]
        if mode == BETWEEN:
            sequel, indent = self._source.property_at(key_at).sequel, brackets[4]
            return (
                hash((topic, key, span, brackets)),
                hash((key, span, last, indent)),
                hash((span, brackets[3], sequel, indent)),
                hash((last, brackets[0], sequel, indent)),
            )
        if mode == KEY:
            return (
                hash((topic, key, span, brackets[1], 0)),
                hash((key, span, 0)),
                hash((span, 0)),
                hash((KEY, not span)),
            )
        if mode == PROSE:
            return hash((topic, latest)), hash((topic, latest[2], last)), hash((last,))
        return (
            hash((topic, key, span, first)),
            hash((topic, key, span)),
            hash((key, span)),
            hash((latest[2], last)),
            hash((last,)),
        )

    def _closing_contexts(self, state: State) -> tuple[int, int]:
        mode, key, _, brackets = state[0]
        sequel = self._source.property_at(state[4]).sequel
        return hash((_CLOSE, self._topic, key, mode, brackets[4])), hash((mode, brackets[3:], sequel))

    def _forced(self, mode: int, found: Found) -> None:
        assert self._matcher
        if (text := self._matcher.forced_bytes()) and (word := self._speller.first_word(text)):
            is_whole = len(self._texts[word[0]]) < len(text)  # or it may be the start of a longer token
            found[word[0]] += [hash((_FORCED, mode, is_whole, each)) for each in range(1 + 5 * is_whole)]
            self._asks_the_grammar = len(text) < _LONG_FORCED_TEXT  # the grammar walks all of it each time

    def _by_type(self, state: State, found: Found) -> None:
        kind = self._source.property_at(state[4]).kind
        if known := self._memory.followers.get(hash((_TYPE, kind))):
            found[known[0]] += hash((_TYPE, known[1])), hash((_TYPE, kind, 0)), _TYPE
            if known[4] > 1:
                found[known[2]].append(hash((_TYPE, kind, 1)))

    def _copy(self, state: State, found: Found, cursors: dict[int, Cursor]) -> None:
        (mode, key, _, _), _, (at, copied, word), _, _, _ = state
        source, is_within_a_word = self._source, bool(word)
        if word := word or self._speller.first_word(source.one_line if mode == STRING else source.text, at):
            token = word[0]
            cursors[token] = (at + len(self._texts[token]), copied + 1, word[1:])
            edge = source.shape[at - 1 : at + 2]
            found[token] += (
                hash((_COPY, mode, copied.bit_length(), (at > source.question) + (at >= source.prediction > 0))),
                hash((_COPY, mode, edge)),
                hash((_COPY, is_within_a_word, copied > 1)),
                hash((_COPY, self._topic, key, edge[1:2])),
            )

    def _close(self, state: State, found: Found) -> None:
        (mode, key, span, _), latest, (at, copied, word), _, _, _ = state
        if word:
            return
        own, any_grammar = map(self._memory.followers.get, self._closing_contexts(state))
        if not (known := own or any_grammar):
            return
        source = self._source
        edge = source.shape[at : at + 3] if at >= 0 else b""
        features = (
            hash((_CLOSE, mode, edge, copied > 0)),
            hash((_CLOSE, latest[3])),
            hash((_CLOSE, mode, shape_of(span[-3:]), min(span.count(b" "), 2), copied > 0)),
            hash((_CLOSE, self._topic, key, edge[:1])),
            hash((_CLOSE, key, len(span) >> 2, edge[:1])),
            hash((_CLOSE, mode, source.text[at : at + 4] if at >= 0 else len(span) >> 1)),
        )
        found[known[0]] += (*features, hash((_CLOSE, known[1], known is own)))
        if known[2] is not None:
            found[known[2]] += (*features, hash((_CLOSE, known[1], known is own, 0)))
        is_before_a_stop = mode == STRING and edge and edge[0] in b".)!?"
        if is_before_a_stop and (token := self._speller.ids.get(edge[:1] + self._texts[known[0]])) is not None:
            found[token] += hash((_JOINED, edge[:2])), hash((_JOINED, self._topic, key))

    def _next_key(self, state: State, found: Found) -> None:
        """The first few properties after the latest one, of those that the grammar allows here."""
        (_, key, span, brackets), source, matcher = state[0], self._source, self._matcher
        is_first = key == brackets[1]
        guessed: list[int] = []
        for at in (source.keys_within if is_first else source.keys_beside)(state[4])[:_TRIED_KEYS]:
            if not source.text.startswith(span, at):
                continue
            if not (word := self._speller.first_word(source.text, at + len(span))) or word[0] in guessed:
                continue
            if matcher and not span:
                if not matcher.accept(word[:1]):
                    continue
                matcher.rollback(1)
            kind = (_NEXT_KEY, len(guessed), bool(span), is_first)
            found[word[0]] += hash(kind), hash((kind, source.is_required(at))), hash((_NEXT_KEY, not guessed))
            guessed.append(word[0])
            if len(guessed) == _GUESSED_KEYS - bool(span):
                break

    def _start_string(self, state: State, found: Found, cursors: dict[int, Cursor]) -> None:
        source, (_, key, _, _), value_at, key_at = self._source, state[0], state[3], state[4]
        self._start_as_before(key, found, cursors)
        is_a_tool = key == b"name" and source.tools
        choices = source.likely_tools(key_at) if is_a_tool else source.choices_after(key_at)
        for rank, (at, is_asked) in enumerate(choices):
            if is_asked or not rank:
                kind = (_CHOICE, is_asked, bool(is_a_tool))
                self._start(at, (hash(kind), hash((kind, not rank, len(choices) == 1))), found, cursors)
        at = source.next_name(value_at)
        self._start(at, (hash((_NAME, source.shape[at - 1 : at + 1])), hash((_NAME, key))), found, cursors)

    def _start_number(self, state: State, found: Found, cursors: dict[int, Cursor]) -> None:
        _, key, span, _ = state[0]
        self._start_as_before(key, found, cursors)
        features = (hash((_DIGITS, span, state[3] > self._source.question)), _DIGITS)
        self._start(self._source.next_number(state[3]), features, found, cursors)

    def _start_as_before(self, key: bytes, found: Found, cursors: dict[int, Cursor]) -> None:
        """Look for this key's value by the labels and shapes that its earlier values had."""
        for guesser, find in ((_LABEL, self._source.after_label), (_SHAPE, self._source.with_shape)):
            if known := self._memory.followers.get(hash((guesser, self._topic, key))):
                for rank, mark in enumerate((known[0], known[2])):
                    if mark and (at := find(mark)) >= 0:
                        self._start(at, (hash((guesser, rank)), hash((guesser, key, mark))), found, cursors)
                        break

    def _start(self, at: int, features: Sequence[int], found: Found, cursors: dict[int, Cursor]) -> None:
        if at >= 0 and (word := self._speller.first_word(self._source.one_line, at)):
            found[word[0]] += features
            cursors.setdefault(word[0], (at + len(self._texts[word[0]]), 1, word[1:]))

    def _find_text(self, last: int, text: bytes, since: int) -> Cursor:
        if last >= 0 and (at := self._source.end_of(self._texts[last] + text, since)) >= 0:
            return at, 0, ()
        return (self._source.end_of(text, since), 0, ()) if len(text) > 3 else _LOST

"""Builds one grammar from parts: constraints, free text and literals."""

import re
from collections.abc import Iterable
from functools import lru_cache

from cachetools import LRUCache

from truecast.constraints.arguments import compile_text_argument
from truecast.constraints.automata.charset import between, chars, require_unicode
from truecast.constraints.automata.expressions import NOTHING, Expression, alternation, concatenation, repetition
from truecast.constraints.cfg.analysis import share_identical
from truecast.constraints.cfg.rules import Builder, Grammar, Symbols, doubled, left_recursive, unrolled
from truecast.constraints.constraint import compile_source
from truecast.constraints.emit.terminals.markup import ANY_GAP
from truecast.constraints.limits import MAX_GAP_LENGTH
from truecast.constraints.markup import GAP, GAP_CHARACTERS, Markup
from truecast.constraints.options import Backend, JsonStyle, Options
from truecast.constraints.shapes import Shapes
from truecast.constraints.source import Source, require_size
from truecast.constraints.text import expression_without, text_through, text_without
from truecast.constraints.translation import Translation
from truecast.constraints.xgrammar.finish import finish
from truecast.constraints.xgrammar.simplify import simplify
from truecast.generation.constraint.spec import TEXT_ARGUMENT
from truecast.generation.family.syntax import CALL_ID, MAX_CALL_ID_LENGTH
from truecast.generation.limits import WORKER_GRAMMAR_CACHE_BYTES

# A part takes about this many bytes of memory for each character of its text.
_BYTES_PER_CHARACTER = 12
_JSON_TERMINAL = re.compile(r'[{,] ?"|: |"?[^"]*"')
_PIECES = re.compile(f"{CALL_ID}|{GAP}|[^{CALL_ID}{GAP}]+")
_IN_CALL_ID = between("a", "z") | between("A", "Z") | between("0", "9") | chars("_-")
_PLACEHOLDERS = {CALL_ID: repetition(_IN_CALL_ID, 1, MAX_CALL_ID_LENGTH), GAP: ANY_GAP}


def expression_of(texts: Iterable[str]) -> Expression:
    """Any one of these texts of a family's syntax."""
    return alternation(
        concatenation(*(_PLACEHOLDERS.get(piece, piece) for piece in _PIECES.findall(text))) for text in texts
    )


class Composition:
    """Each method returns a sequence of symbols. Join sequences with +, and pass the result to `finish`.

    This class writes for XGrammar, which reads any grammar correctly.
    """

    backend: Backend = "xgrammar"

    def __init__(self, style: JsonStyle) -> None:
        self.checked: list[str] = []
        self.shapes: dict[str, Shapes] = {}
        self._style = style
        self._builder = Builder()
        self._parts: dict[Symbols, Translation] = {}
        self._roots: dict[str, Symbols] = {}

    def literal(self, text: str) -> Symbols:
        require_unicode(text)
        return (text,) if text else ()

    def json_literal(self, text: str) -> Symbols:
        """The beginning of a JSON object, where the content, which is JSON too, may come in its place."""
        return self.literal(text)

    def constraint(
        self,
        source: Source,
        *,
        thorough: bool = False,
        embedded: bool = True,
        label: str = "",
    ) -> Symbols:
        """`label` is prepended to the pointer of each keyword that only the validator enforces."""
        options = Options(self.backend, self._style, thorough=thorough, embedded=embedded)
        return self.include(part_for(source, options), label)

    def include(self, part: Translation, label: str) -> Symbols:
        self.checked += [label + pointer for pointer in part.checked]
        if part.shapes:
            self.shapes[label.removesuffix("#")] = part.shapes
        # Equal parts are included once, such as the schemas of tools that differ only in their descriptions.
        if part.text not in self._roots:
            self._roots[part.text] = root = (self._builder.include(part.grammar),)
            self._parts[root] = part
        return self._roots[part.text]

    def texts(self, texts: Iterable[str]) -> Symbols:
        """Any one of these texts of a family's syntax."""
        return self.one_of(
            tuple(symbol for piece in _PIECES.findall(text) for symbol in self._piece(piece)) for text in texts
        )

    def text_without(self, delimiters: tuple[str, ...], then: str = "", start: Expression = NOTHING) -> Symbols:
        """Any text that has none of the delimiters, followed by `then`, which is one of them.

        `start` is how another part in the same place begins. Only llguidance must keep the text from beginning so.
        """
        is_search = delimiters == (then,)
        key = repr((delimiters, is_search))
        if key not in self._roots:
            self._roots[key] = (self._builder.include(text_through(then) if is_search else text_without(delimiters)),)
        return self._roots[key] + self.literal("" if is_search else then)

    def enclosed(self, starts: Iterable[str], delimiters: tuple[str, ...], then: str) -> Symbols:
        """One of the starts, and then what `text_without` allows."""
        return self.texts(starts) + self.text_without(delimiters, then)

    def one_of(self, alternatives: Iterable[Symbols]) -> Symbols:
        rule = list(alternatives)
        return rule[0] if len(rule) == 1 else (self._builder.choice("group", *rule),)

    def separated(self, item: Symbols, separator: Symbols) -> Symbols:
        """One or more of `item`, with `separator` between them."""
        item = (self._builder.choice("item", item),)
        return item + self.any_number_of(separator + item)

    def any_number_of(self, item: Symbols) -> Symbols:
        return doubled(self._builder, item, 0, None)

    def finish(self, root: Symbols) -> Translation:
        """Raises ConstraintError if the combined grammar is too large, and so does the `text` of the result."""
        if root in self._parts:  # a single constraint keeps the exact grammar that `truecast check` shows
            return self._parts[root]
        return self._finished(self._builder.finish(root))

    def _finished(self, grammar: Grammar) -> Translation:
        return finish(simplify(grammar))

    def _piece(self, piece: str) -> Symbols:
        if piece == GAP:
            return unrolled(self._builder, (chars(GAP_CHARACTERS),), 0, MAX_GAP_LENGTH)
        return unrolled(self._builder, (_IN_CALL_ID,), 1, MAX_CALL_ID_LENGTH) if piece == CALL_ID else (piece,)


class TerminalComposition(Composition):
    """Writes for llguidance, whose greedy lexer must be able to tell where each part ends.

    That holds for thinking, prose and calls around JSON. It does not hold for every structural tag.
    """

    backend = "llguidance"

    def json_literal(self, text: str) -> Symbols:
        """It is divided where the content's terminals end."""
        return tuple(_JSON_TERMINAL.findall(text))

    def texts(self, texts: Iterable[str]) -> Symbols:
        texts = tuple(texts)
        if not any(mark in text for text in texts for mark in _PLACEHOLDERS):
            return super().texts(texts)
        return (self._builder.terminal("text", expression_of(texts)),)

    def text_without(self, delimiters: tuple[str, ...], then: str = "", start: Expression = NOTHING) -> Symbols:
        """It is one terminal, since the text alone would take in all but the last character of `then`."""
        text = expression_without(delimiters, start)
        return (self._builder.terminal("text", concatenation(text, then)),)

    def enclosed(self, starts: Iterable[str], delimiters: tuple[str, ...], then: str) -> Symbols:
        """It is one terminal, since prose would otherwise take in the start."""
        text = concatenation(alternation(starts), expression_without(delimiters), then)
        return (self._builder.terminal("text", text),)

    def any_number_of(self, item: Symbols) -> Symbols:
        return left_recursive(self._builder, item, 0, None)

    def _finished(self, grammar: Grammar) -> Translation:
        """Each tool brings the same rules for undeclared keys, and llguidance has room for only so many."""
        return Translation(self.backend, share_identical(grammar), ())


# Parts are cached because an agent sends the same tools repeatedly, in different combinations.
_PARTS: LRUCache[tuple[Source, Options], tuple[Translation, int]] = LRUCache(
    WORKER_GRAMMAR_CACHE_BYTES, lambda entry: entry[1]
)


@lru_cache(maxsize=16)
def text_argument_part(source: Source, markup: Markup | None) -> Translation:
    """Raises ConstraintError."""
    require_size(source)
    return compile_text_argument(TEXT_ARGUMENT, source, markup)


def part_for(source: Source, options: Options) -> Translation:
    """Raises ConstraintError."""
    if entry := _PARTS.get((source, options)):
        return entry[0]
    part = compile_source(source, options)
    size = 1024 + len(source.text) + _BYTES_PER_CHARACTER * len(part.text)
    if size <= _PARTS.maxsize // 2:
        _PARTS[source, options] = part, size
        if part.backend == "llguidance":  # "auto" has a lower ceiling for XGrammar, but no other for this
            _PARTS[source, options._replace(backend="llguidance")] = part, size
    return part

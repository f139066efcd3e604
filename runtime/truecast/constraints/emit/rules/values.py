"""JSON values for XGrammar."""

import math
from collections import Counter

from truecast.constraints.cfg.expansion import expand_selection
from truecast.constraints.cfg.rules import Rule, Symbols, at_most, doubled
from truecast.constraints.cfg.selection import Selection
from truecast.constraints.emit.context import EmitContext
from truecast.constraints.emit.rules.key_exclusion import key_exclusion_rule
from truecast.constraints.emit.rules.numbers import write_number
from truecast.constraints.emit.rules.spelling import JsonString
from truecast.constraints.emit.rules.strings import string_rule
from truecast.constraints.emit.spelling import key_spellings
from truecast.constraints.emit.values import Values
from truecast.constraints.limits import MAX_INDENT_SPACES, MAX_INDENT_TABS, MAX_LINE_BREAKS
from truecast.constraints.schema.cases import ANY_COUNT, ANY_OF_KIND, Conjunction, Numbers, Scalar, Strings
from truecast.constraints.xgrammar.cost import Cost

_ANY_STRING = ANY_OF_KIND["string"]
_MOST_COMMON = [[_ANY_STRING], [ANY_OF_KIND["boolean"]]]
_FEW_RULES = 200
_MAX_CONSTANTS_WITH_ESCAPES = 200


class RuleValues(Values):
    def __init__(self, context: EmitContext) -> None:
        super().__init__(context)
        self._selections: Counter[Cost] = Counter()

    @property
    def tracked_items(self) -> int:
        return self.context.ceiling.tracked_items

    @property
    def longest_undeclared(self) -> None:
        return None

    def constants(self, values: tuple[Scalar, ...]) -> Rule:
        texts = [self.spellings(value) for value in values]
        if isinstance(values[0], str) and sum(len(each) > 1 for each in texts) > _MAX_CONSTANTS_WITH_ESCAPES:
            self.context.needs_llguidance = True
            texts = [each[:1] for each in texts]
        return [(text,) for text in sorted(text for each in texts for text in each)]

    def number(self, case: Numbers) -> Rule:
        return write_number(self.context, case)

    def string(self, case: Strings) -> Rule:
        return [('"', string_rule(self.context, case))]

    def mark(self, mark: str) -> Symbols:
        return (mark, *self._whitespace()) if mark == "[" else (*self._whitespace(), mark, self._space())

    def value_after(self, mark: str, conjunction: Conjunction, then: Symbols = ()) -> Symbols:
        """At every decoding step, XGrammar tests each token that extends past the end of a rule.

        Many tokens extend past a space, or past a string's closing quote. So while the grammar is small, a value gets a
        rule that includes the space before it, and a string one that includes the punctuation after it.
        """
        cases, builder = self._cases(conjunction), self.context.builder
        is_small = len(builder.grammar.rules) < _FEW_RULES
        if (mark == "[" and not self.context.style.indentation) or not (is_small or cases in _MOST_COMMON):
            return super().value_after(mark, conjunction, then)
        if _ANY_STRING in cases and then in (self.next_key(), self.spaced("", "}")):
            others = [case for case in cases if case != _ANY_STRING]
            rule, then = (
                builder.choice("value", ('"', JsonString(builder).anything(then)), (self._rule_of(others), *then)),
                (),
            )
        else:
            rule = self.rule(conjunction)
        spaced = builder.choice("spaced", (rule,), *((*gap, rule) for gap in self._gaps()))
        return (*self.mark(mark)[: 1 if mark == "[" else -1], spaced, *then)

    def any_number_of(self, conjunction: Conjunction) -> Symbols:
        if self._cases(conjunction) != [_ANY_STRING]:
            return super().any_number_of(conjunction)
        text = JsonString(self.context.builder).anything
        return (*self.spaced("[", '"'), *self.repeat((text(self.next_key()),), 0, None), text(self.spaced("", "]")))

    def spaced(self, left: str, right: str) -> Symbols:
        if not self.context.style.indentation:
            return (left + right,)
        first = (left,) if left else ()
        return (
            self.context.builder.choice("bracket", (left + right,), *((*first, *gap, right) for gap in self._gaps())),
        )

    def next_key(self) -> Symbols:
        usual: Rule = [(',"',), *((",", *gap, '"') for gap in self._gaps())]
        rare: Rule = [(*gap, ",", self._space(), '"') for gap in self._gaps() if self.context.style.indentation]
        return (self.context.builder.choice("comma", *usual, *rare),)

    def key(self, name: str) -> Symbols:
        texts = key_spellings(name)
        return texts if len(texts) == 1 else (self.context.builder.choice("key", *((text,) for text in texts)),)

    def other_key(self, case: Strings) -> int:
        if case.excluded and not case.forms and case.length == ANY_COUNT:
            return key_exclusion_rule(self.context, case.excluded)
        return string_rule(self.context, case)

    def undeclared_key(self, names: tuple[str, ...], stems: tuple[str, ...] = ("",)) -> int:
        return key_exclusion_rule(self.context, names, stems)

    def repeat(self, item: Symbols, least: int, most: int | None) -> Symbols:
        return doubled(self.context.builder, item, least, most)

    def selection(self, selection: Selection) -> int | None:
        tracked = len(selection.required) + len(selection.optional) + len(selection.repeated) * bool(selection.needs)
        counts = 1 + selection.counted_extras * bool(selection.repeated)
        states = (len(selection.ordered) + 1) * (selection.most_asides + 1) * math.ldexp(counts, min(tracked, 64))
        cost = Cost(rules=states, edges=states * 3 * (len(selection.items) - len(selection.ordered) + 1))
        # Rules are numbered anew when the budget is planned again, so a selection is known by its size and its turn.
        self._selections[cost] += 1
        key = ("selection", cost, self._selections[cost])
        # A selection that tracks nothing is the last resort, and is no larger than a fixed order.
        if (tracked or counts > 1) and self.context.budget.choose(key, [{key: cost}]):
            return None
        return expand_selection(self.context.builder, selection)

    def _gaps(self) -> Rule:
        """Return the alternatives for whitespace that is not empty."""
        return [(" ",), (self._lines(),)] if self.context.style.indentation else [(" ",)]

    def _space(self) -> int:
        return self.context.builder.choice("space", (), *self._gaps())

    def _whitespace(self) -> Symbols:
        return (self._space(),) if self.context.style.indentation else ()

    def _lines(self) -> int:
        builder = self.context.builder

        def alternatives() -> Rule:
            # A run begins with a literal, so that a token that ends at the line break makes the parser predict little.
            widths = {" ": MAX_INDENT_SPACES, "\t": MAX_INDENT_TABS}
            rest = (
                builder.choice(
                    "indent", (), *((each, *at_most(builder, (each,), widths[each] - 1)) for each in widths)
                ),
            )
            more = doubled(builder, (builder.choice("break", ("\n",), ("\r\n",)),), 0, MAX_LINE_BREAKS - 1)
            after = builder.choice("lines", (*more, *rest))
            return [(text, after) for text in ("\n", "\r\n", " \n", " \r\n")]

        return builder.rule("lines", None, alternatives)

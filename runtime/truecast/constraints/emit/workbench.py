"""What the writers of all JSON types share while they write one grammar."""

from collections.abc import Callable
from dataclasses import dataclass, field

from truecast.constraints.ebnf.grammar import Builder
from truecast.constraints.emit.allowance import Allowance
from truecast.constraints.emit.languages import Languages
from truecast.constraints.limits import Effort
from truecast.constraints.schema.cases import Demands
from truecast.constraints.schema.simplify import Simplifier

ValueRule = Callable[[Demands], int]
"""Gives the rule for a value that meets the demands."""


@dataclass(slots=True)
class Workbench:
    simplifier: Simplifier
    languages: Languages
    allowance: Allowance
    effort: Effort
    extra_keys: bool
    builder: Builder = field(default_factory=Builder)
    checked: set[str] = field(default_factory=set)

    def spaced(self, rule: int) -> int:
        """The rule, perhaps after a space. All whitespace is of this kind, and follows a comma or a colon.

        The space is no rule of its own: half of the vocabulary begins with one, and XGrammar tests at every step
        each token that runs past the end of a rule.
        """
        return self.builder.choice("value", (rule,), (" ", rule))

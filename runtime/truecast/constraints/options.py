"""The options with which a constraint is compiled."""

from typing import Literal, NamedTuple

from truecast.constraints.limits import QUICK, THOROUGH, CostCeiling
from truecast.constraints.markup import Markup

Backend = Literal["xgrammar", "llguidance"]
BackendChoice = Literal["xgrammar", "llguidance", "auto"]
KeyOrder = Literal["schema", "required", "any"]


class JsonStyle(NamedTuple):
    """Which of the ways to write a JSON value the grammar allows."""

    key_order: KeyOrder = "required"
    indentation: bool = True
    """Without it, the only whitespace is one optional space after a comma or a colon."""
    rewritten: bool = False
    """Whether the reader returns the plain form, so that the model may also write undeclared keys, and `1e6` for an
    integer. The translation's `shapes` tell the reader what to rewrite."""


class Options(NamedTuple):
    backend: BackendChoice = "auto"
    style: JsonStyle = JsonStyle()
    extra_keys: bool = False
    """Whether objects may have any key that the schema permits, not only those that it asks for."""
    thorough: bool = False
    """Whether XGrammar may take as long to compile as it may for a declared schema."""
    embedded: bool = False
    """Whether more of the answer follows the JSON, as it follows a tool's arguments."""
    markup: Markup | None = None
    """How a tool's arguments are written, if not as JSON. It needs the backend llguidance."""

    @property
    def ceiling(self) -> CostCeiling:
        return THOROUGH if self.thorough else QUICK

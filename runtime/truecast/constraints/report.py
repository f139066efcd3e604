"""The report that `truecast check` prints for a constraint. It needs no model."""

from dataclasses import dataclass, field
from typing import Any, Literal

from truecast.constraints.advice import Advice, advise, advise_on_grammar, advise_on_regex
from truecast.constraints.constraint import Constraint
from truecast.constraints.errors import ConstraintError
from truecast.constraints.options import JsonStyle
from truecast.constraints.schema.formats import FORMATS
from truecast.constraints.schema.nodes import Node
from truecast.constraints.schema.resolve import resolve
from truecast.constraints.source import Source
from truecast.constraints.validation import validator_for


@dataclass(frozen=True, slots=True)
class Report:
    constraint: Constraint | None = None
    error: ConstraintError | None = None
    enforced: list[str] = field(default_factory=list)
    """JSON pointers of the keywords that the grammar enforces."""
    advice: list[Advice] = field(default_factory=list)

    @property
    def checked(self) -> tuple[str, ...]:
        return self.constraint.checked if self.constraint else ()

    @property
    def state(self) -> Literal["Exact", "Checked", "Invalid"]:
        return "Invalid" if self.error else "Checked" if self.checked else "Exact"

    def as_json(self) -> dict[str, Any]:
        constraint, error = self.constraint, self.error
        return {
            "state": self.state,
            "error": error and {"message": error.reason, "pointer": error.pointer, "hint": error.hint},
            "backend": constraint and constraint.backend,
            "enforced": self.enforced,
            "checked": self.checked,
            "advice": [each._asdict() for each in self.advice],
            "estimatedCompileMs": constraint and round(constraint.cost.compile_ms),
        }


def report_on(source: Source, style: JsonStyle, *, thorough: bool) -> Report:
    try:
        constraint = Constraint.from_source(source, thorough=thorough, backend="auto", **style._asdict())
        validator_for(source)
    except ConstraintError as error:
        return Report(error=error)
    if source.kind != "json_schema":
        adviser = {"regex": advise_on_regex, "ebnf": advise_on_grammar}.get(source.kind)
        return Report(constraint, advice=adviser(source.text) if adviser else [])
    nodes = resolve(source.text)
    return Report(
        constraint, None, _enforced(nodes, constraint.checked), advise(nodes, constraint.checked, style.key_order)
    )


def json_report_on(source: Source, style: JsonStyle, thorough: bool) -> dict[str, Any]:
    """For a worker process, which then need not send the grammar back."""
    return report_on(source, style, thorough=thorough).as_json()


def _enforced(nodes: list[Node], checked: tuple[str, ...]) -> list[str]:
    """A keyword inside one that is checked, such as in a branch of a `oneOf`, is not counted as enforced."""
    pointers = (
        node.at(keyword)
        for node in nodes
        for keyword, value in node.keywords.items()
        if node.written is not False and (keyword != "format" or value in FORMATS)
    )
    # If `properties` is checked, only its keys could repeat. Their values are still enforced.
    left_out = tuple(pointer + "/" for pointer in checked if not pointer.endswith("/properties"))
    return [each for each in dict.fromkeys(pointers) if each not in checked and not each.startswith(left_out)]

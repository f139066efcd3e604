"""What pods made of the schemas that they were given. Only they know whether a grammar compiles for their model."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from truecast.spec.status import SchemaStatus
from truecast_operator.schemas.selection import Selection
from truecast_operator.status.facts import PodReport
from truecast_operator.status.finding import shortened


@dataclass(frozen=True, slots=True)
class Delivery:
    verdicts: tuple[SchemaStatus, ...]
    under_way: bool
    """Whether a ready pod still has an earlier set."""


def delivery(verdicts: Sequence[SchemaStatus], selection: Selection, reports: Sequence[PodReport | None]) -> Delivery:
    given = hashlib.sha256((selection.text or "").encode()).hexdigest()
    heard = [report for report in reports if report and report.schemas_digest]
    current = [report for report in heard if report.schemas_digest == given]
    under_way = selection.text is not None and len(current) < len(heard)
    if selection.problem or not current:  # no pod speaks of the declared set, so what was last said stands
        return Delivery(tuple(verdicts), under_way)
    refusals = {name: shortened(cause) for report in current for name, cause in report.refused_schemas.items()}
    return Delivery(tuple(each.model_copy(update={"refusal": refusals.get(each.name)}) for each in verdicts), under_way)

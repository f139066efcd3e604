"""Which schemas pods are given: the declared set once all of it is good, and until then the last good set."""

from collections.abc import Sequence
from dataclasses import dataclass

from truecast.spec.schemas import DeclaredSchema
from truecast.spec.status import SchemaState, SchemaStatus
from truecast_operator.children.config_map import MAX_BYTES, SCHEMAS_FILE, schemas_text
from truecast_operator.kube.drift import owns
from truecast_operator.kube.kinds import CONFIG_MAP, DEPLOYMENT
from truecast_operator.status.facts import Observed
from truecast_operator.status.finding import Finding, sentences

_PENDING = Finding("ExaminingSchemas", "The declared schemas are being examined.", warning=False)


@dataclass(frozen=True, slots=True)
class Selection:
    text: str | None
    """None while there is nothing that a pod could start with."""

    problem: Finding | None = None


def select(schemas: Sequence[DeclaredSchema], verdicts: Sequence[SchemaStatus], observed: Observed) -> Selection:
    states = (SchemaState.EXACT, SchemaState.CHECKED)
    good = schemas_text(schema for schema, verdict in zip(schemas, verdicts, strict=True) if verdict.state in states)
    fits = len(good.encode()) <= MAX_BYTES
    pending = any(verdict.state is SchemaState.PENDING for verdict in verdicts)
    faults = [
        f"Schema {verdict.name}: {verdict.message}" for verdict in verdicts if verdict.state is SchemaState.INVALID
    ]
    if not fits:
        faults.append(f"Together the schemas pass the {MAX_BYTES >> 20} MiB that a ConfigMap holds")
    if not faults and not pending:
        return Selection(good)

    text = _last_good(observed)
    if text is None and DEPLOYMENT in observed.children and fits and not pending:
        text = good  # the last good set was deleted or tampered with, and new pods must still be able to start
    if not faults:
        return Selection(text, _PENDING)
    effect = "No pod starts until every schema is valid" if text is None else "Pods keep the last good set of schemas"
    return Selection(text, Finding("SchemaInvalid", sentences(effect, *faults)))


def _last_good(observed: Observed) -> str | None:
    live = observed.children.get(CONFIG_MAP, {})
    text: str | None = live.get("data", {}).get(SCHEMAS_FILE)
    return text if text is not None and owns(live, {"data": {SCHEMAS_FILE: text}}) else None

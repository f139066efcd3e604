"""Decides which schemas the pods get, and reads back whether they loaded them.

Pods get the declared set once all of it is valid. Until then they keep the last valid set.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from truecast.protocol.report import PodReport
from truecast.spec.schemas import DeclaredSchema, SchemaSet
from truecast.spec.status import SchemaState, SchemaStatus
from truecast_operator.children.keys import CONFIG_MAP
from truecast_operator.children.volumes import MAX_BYTES, SCHEMAS_FILE, schemas_text
from truecast_operator.kube.drift import owns
from truecast_operator.kube.kinds import Object
from truecast_operator.status.facts import Observed
from truecast_operator.status.findings import Finding, sentences, shortened

_IGNORED_PROMPT = (
    "the pods' image is too old for instructions and examples, and ignores them; upgrade the model's runtime"
)
_PENDING = Finding("ExaminingSchemas", "The declared schemas are being examined.", warning=False)


def referenced_names(schemas: Iterable[DeclaredSchema]) -> set[str]:
    return {schema.config_map_key_ref.name for schema in schemas if schema.config_map_key_ref}


def resolved(schema: DeclaredSchema, config_maps: Mapping[str, Object | None]) -> DeclaredSchema:
    """Returns the schema with its ConfigMap's text inlined, or unchanged if the ConfigMap or the key is missing."""
    reference = schema.config_map_key_ref
    if reference is None:
        return schema
    text = (config_maps.get(reference.name) or {}).get("data", {}).get(reference.key)
    return schema if text is None else schema.model_copy(update={"json_schema": text, "config_map_key_ref": None})


@dataclass(frozen=True, slots=True)
class Selection:
    text: str | None
    """The content of the schemas file. None while there is no valid set for a pod to start with."""

    problem: Finding | None = None
    prompted: tuple[str, ...] = ()
    """The names of the schemas that have instructions or examples."""


def select(schemas: Sequence[DeclaredSchema], statuses: Sequence[SchemaStatus], observed: Observed) -> Selection:
    states = (SchemaState.EXACT, SchemaState.CHECKED)
    good = schemas_text(schema for schema, status in zip(schemas, statuses, strict=True) if status.state in states)
    fits = len(good.encode()) <= MAX_BYTES
    pending = any(status.state is SchemaState.PENDING for status in statuses)
    faults = [f"Schema {status.name}: {status.message}" for status in statuses if status.state is SchemaState.INVALID]
    if not fits:
        faults.append(f"Together the schemas exceed a ConfigMap's limit of {MAX_BYTES >> 20} MiB")
    if not faults and not pending:
        return Selection(good, prompted=tuple(each.name for each in schemas if each.prompt()))

    text = last_good(observed)
    if text is None and observed.workload and fits and not pending:
        text = good  # the last good set was deleted or tampered with, and new pods must still be able to start
    if not faults:
        return Selection(text, _PENDING)
    effect = "No pod starts until every schema is valid" if text is None else "Pods keep the last good set of schemas"
    return Selection(text, Finding("SchemaInvalid", sentences(effect, *faults)))


def last_good(observed: Observed) -> str | None:
    live = observed.children.get(CONFIG_MAP, {})
    text: str | None = live.get("data", {}).get(SCHEMAS_FILE)
    return text if text is not None and owns(live, {"data": {SCHEMAS_FILE: text}}) else None


def served(observed: Observed) -> tuple[DeclaredSchema, ...]:
    """The schemas in the file that the pods have mounted."""
    try:
        return SchemaSet.model_validate_json(
            observed.children.get(CONFIG_MAP, {}).get("data", {}).get(SCHEMAS_FILE, "")
        ).declared()
    except ValidationError:
        return ()


@dataclass(frozen=True, slots=True)
class Delivery:
    statuses: tuple[SchemaStatus, ...]
    loading: bool
    """Whether a ready pod still has an earlier set."""


def delivery(statuses: Sequence[SchemaStatus], selection: Selection, reports: Sequence[PodReport | None]) -> Delivery:
    given = hashlib.sha256((selection.text or "").encode()).hexdigest()
    reported = [report for report in reports if report and report.schemas_digest]
    current = [report for report in reported if report.schemas_digest == given]
    loading = selection.text is not None and len(current) < len(reported)
    if selection.problem or not current:  # no pod has reported on the declared set, so keep the recorded refusals
        return Delivery(tuple(statuses), loading)
    refusals = {name: shortened(cause) for report in current for name, cause in report.refused_schemas.items()}
    if not all(report.reads_prompts for report in current):
        refusals |= dict.fromkeys(selection.prompted, _IGNORED_PROMPT)
    return Delivery(tuple(each.model_copy(update={"refusal": refusals.get(each.name)}) for each in statuses), loading)

"""What a new revision is judged by, and the ConfigMap through which its pods are tested and released."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from truecast.spec.base import SpecPart
from truecast.spec.declarations import SchemaPrompt
from truecast.spec.release import CASES_FILE, RELEASE_FILE, AcceptanceTest, ReleaseFile
from truecast.spec.schemas import DeclaredSchema, SchemaSet
from truecast_operator.children.keys import RELEASE_CONFIG
from truecast_operator.children.model import Model, child
from truecast_operator.children.volumes import schemas_text
from truecast_operator.digests import digest
from truecast_operator.kube.kinds import Object
from truecast_operator.rollout.history import History
from truecast_operator.status.findings import Finding, info

# kubectl stores a file that is not UTF-8 in the second.
_SECTIONS = ("data", "binaryData")


@dataclass(frozen=True, slots=True)
class Criteria:
    digest: str = ""
    """It changes with the cases and with any setting of acceptance or canary."""

    test: AcceptanceTest | None = None
    """Its revision is not filled in. None if the spec has no acceptance, or if there is a problem."""

    cases: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The sections of a ConfigMap that has the cases under the key CASES_FILE."""

    problem: Finding | None = None
    """Why the test cannot start."""

    schema_digest: str | None = None
    """That of the schema that the test names."""

    schemas_without_edit: str | None = None
    """If the schema that the test names is edited: the schemas file with that one schema as the pods have it now."""

    @property
    def has_edit(self) -> bool:
        return self.schemas_without_edit is not None


def criteria(
    model: Model,
    config_maps: Mapping[str, Object | None],
    wanted: str | None,
    given: str | None,
    history: History,
) -> Criteria:
    """`wanted` is the newest valid schemas file. `given` is the one that requests get, or None if that is lost."""
    acceptance = model.spec.acceptance
    # A later deadline tries a canary again, but the default one must leave the digests of earlier releases as they are.
    canary = model.spec.canary and _without_default(model.spec.canary, "max_wait_seconds")
    if acceptance is None:
        return Criteria(digest([None, canary]))
    schemas, served = (_by_name(text) for text in (wanted, given))
    schema = schemas.get(acceptance.schema_name)
    without_edit = None
    schema_digest = digest(schema.model_dump(exclude=_unused(schema))) if schema else None
    is_edited = (
        served.get(acceptance.schema_name) != schema if given else history.tested_schema not in (None, schema_digest)
    )
    if schema and is_edited and history.serving:
        kept = (served.get(name) if each is schema else each for name, each in schemas.items())
        without_edit = schemas_text(filter(None, kept))

    name, key = acceptance.cases_ref.name, acceptance.cases_ref.key
    found = config_maps.get(name) or {}
    cases = {part: {CASES_FILE: found[part][key]} for part in _SECTIONS if key in found.get(part, {})}
    if not cases:
        message = f"No change can be tested: there is no ConfigMap {name} with the key {key}. Create it."
        return Criteria(
            problem=Finding("CasesMissing", message), schema_digest=schema_digest, schemas_without_edit=without_edit
        )
    if wanted is None or schema is None or schema.json_schema is None:
        return Criteria(problem=info("RollingOut", "The acceptance test waits for valid schemas."))
    prompt = schema.prompt()
    test = AcceptanceTest(
        id=digest([_without_default(acceptance, "adapter"), cases, schema.json_schema, *prompt.opening()]),
        revision="",
        schemas_digest="" if without_edit else hashlib.sha256(wanted.encode()).hexdigest(),
        edited_schema=schema.json_schema if without_edit else None,
        edited_prompt=prompt if without_edit and prompt else None,
        **acceptance.model_dump(exclude={"cases_ref"}),
    )
    return Criteria(
        digest([test.id, canary]), test, cases, schema_digest=schema_digest, schemas_without_edit=without_edit
    )


def _by_name(text: str | None) -> dict[str, DeclaredSchema]:
    return {each.name: each for each in SchemaSet.model_validate_json(text or "{}").declared()}


def _unused(schema: DeclaredSchema) -> set[str]:
    """A schema without a prompt keeps the digest that earlier releases have recorded for it."""
    return set() if schema.prompt() else set(SchemaPrompt.model_fields)


def _without_default(part: SpecPart, name: str) -> Object:
    return part.model_dump(exclude={name} if getattr(part, name) == type(part).model_fields[name].default else None)


def release_config(model: Model, file: ReleaseFile, judged_by: Criteria) -> Object:
    sections = {part: dict(entries) for part, entries in judged_by.cases.items()} if file.test else {}
    sections.setdefault("data", {})[RELEASE_FILE] = file.model_dump_json(by_alias=True, exclude_none=True)
    return child(RELEASE_CONFIG, model, **sections)

"""What the operator reports about a StructuredModel."""

from enum import StrEnum
from typing import Literal

from pydantic import ConfigDict, Field

from truecast.spec.base import SpecPart


class StatusPart(SpecPart):
    # After a rollback the operator reads what a newer one wrote.
    model_config = ConfigDict(extra="ignore")


class Condition(StatusPart):
    """The answer to one question about the resource."""

    type: str
    """Ready, Reconciled, SchemasValid, RolledOut, Degraded or UpToDate."""

    status: Literal["True", "False", "Unknown"]
    """The answer."""

    reason: str
    """Its cause, in one word."""

    message: str
    """Its cause, and what to do next."""

    observed_generation: int
    """The generation of the spec that it is about."""

    last_transition_time: str = Field(json_schema_extra={"format": "date-time"})
    """When the answer last changed."""


class SchemaState(StrEnum):
    EXACT = "Exact"
    CHECKED = "Checked"
    INVALID = "Invalid"
    PENDING = "Pending"


class SchemaStatus(StatusPart):
    """How one declared schema is enforced."""

    name: str
    """The schema's name."""

    state: SchemaState
    """Exact: the grammar enforces all of it. Checked: some keywords are left to the validator. Invalid: it is refused.
    Pending: it is being examined."""

    checked: tuple[str, ...] | None = None
    """JSON pointers of the keywords that only the validator enforces."""

    message: str | None = None
    """Why it is refused, or how many pointers were left off the list."""

    refusal: str | None = None
    """Why pods refuse it although it is valid, such as a grammar that costs too much on their model's vocabulary."""

    digest: str | None = None
    """Identifies the text and the compiler that this is about."""


class ModelStatus(StatusPart):
    """What the operator observes."""

    observed_generation: int | None = None
    """The generation of the spec that this status is about."""

    conditions: tuple[Condition, ...] | None = Field(
        default=None, json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    )
    """Each answers one question about the resource."""

    endpoint: str | None = None
    """The base URL for OpenAI clients inside the cluster."""

    replicas: int | None = None
    """How many pods exist."""

    ready_replicas: int | None = None
    """How many pods can answer."""

    selector: str | None = None
    """The label selector of the pods."""

    image: str | None = None
    """The runtime image that new pods get."""

    schemas: tuple[SchemaStatus, ...] | None = None
    """How each declared schema is enforced."""

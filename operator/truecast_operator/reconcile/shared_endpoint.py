"""Reconciles the endpoint that the models of a namespace share. The reconcile of any of them runs this."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator

from pydantic import ValidationError

from truecast.spec.resource import ModelSpec
from truecast.spec.status import ModelStatus, RevisionOutcome
from truecast_operator.children.model import Model
from truecast_operator.children.shared_endpoint import KINDS, is_shared_child, shared_children
from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.drift import is_current, with_digest
from truecast_operator.kube.kinds import STRUCTURED_MODEL, Key, Object, key_of
from truecast_operator.names import SHARED_ENDPOINT
from truecast_operator.reconcile.act import failure
from truecast_operator.settings import Settings
from truecast_operator.status.findings import Finding

# Only these are read, so that a model keeps its route while some other field is invalid.
_FIELDS = ("model", "servedNames", "engine", "adapters", "serving", "autoscaling", "pod")


async def reconcile_shared_endpoint(
    api: Api, namespace: str, settings: Settings, joining: str | None = None
) -> Finding | None:
    """Returns what blocks it, if anything does. Raises ApiError for a fault that may pass.

    A model joins through its own reconcile, which knows whether its pods are protected. Its status then says so.
    """
    found = await asyncio.gather(*(api.get(kind, Key(namespace, SHARED_ENDPOINT)) for kind in KINDS))
    live = {kind: item for kind, item in zip(KINDS, found, strict=True) if item}
    models = list(_members(await api.find(STRUCTURED_MODEL, namespace), joining))
    if not models:
        await asyncio.gather(*(api.delete(kind, item) for kind, item in live.items() if is_shared_child(item)))
        return None
    if foreign := ", ".join(kind.name for kind, item in live.items() if not is_shared_child(item)):
        return Finding("NameConflict", f"Another object has the shared endpoint's name: {foreign} {SHARED_ENDPOINT}.")
    for kind, item in shared_children(models, settings).items():
        try:
            if not is_current(item, live.get(kind)):
                await api.apply(kind, with_digest(item), force=kind in live)
        except ApiError as error:
            if not error.is_refusal:
                raise
            return failure(kind, error)
    return None


def _members(resources: Iterable[Object], joining: str | None) -> Iterator[Model]:
    for resource in sorted(resources, key=key_of):
        spec, metadata = resource["spec"], resource["metadata"]
        has_joined = metadata["name"] == joining or "sharedEndpoint" in resource.get("status", {})
        if spec.get("sharedEndpoint") and has_joined and "deletionTimestamp" not in metadata:
            with contextlib.suppress(ValidationError):  # its own reconcile reports that
                parsed = ModelSpec.model_validate({name: spec[name] for name in _FIELDS if name in spec})
                names = (*parsed.served_names, *_released_names(resource))
                yield Model(key_of(resource), metadata["uid"], parsed.model_copy(update={"served_names": names}))


def _released_names(resource: Object) -> tuple[str, ...]:
    """While a new revision is being tested or has failed, the pods that serve still have these names."""
    revisions = ModelStatus.model_validate(resource.get("status", {})).revisions or ()
    released = next((each for each in revisions if each.outcome is RevisionOutcome.RELEASED), None)
    return (released.model, *(released.served_names or ())) if released else ()

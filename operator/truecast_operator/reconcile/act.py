"""Performs the writes of a plan, and describes failed writes for the status."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from http import HTTPStatus

from truecast_operator.children.keys import (
    ACTIVATOR,
    CONFIG_MAP,
    EXIST_ONLY_WITH,
    HISTORY,
    NEEDED_BY_PODS,
    POD_SERVICE,
    PODS,
    RELEASE_CONFIG,
    ROUTER,
    ROUTER_CONFIG,
    SECRET,
    SERVICE,
    WORKLOADS,
    ChildKey,
)
from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.kinds import Kind, Object, key_of
from truecast_operator.reconcile.plan import Plan
from truecast_operator.status.facts import Observed
from truecast_operator.status.findings import Finding, sentences, shortened

_CREATED_AFTER = {**dict.fromkeys(WORKLOADS, NEEDED_BY_PODS), ACTIVATOR: (POD_SERVICE,), ROUTER: (ROUTER_CONFIG,)}
# A decision takes effect only once it is stored, so that the next reconcile cannot decide otherwise.
_CHANGED_AFTER = dict.fromkeys((*WORKLOADS, CONFIG_MAP, RELEASE_CONFIG), (HISTORY,))

logger = logging.getLogger(__name__)


async def act(api: Api, plan: Plan, observed: Observed) -> tuple[Observed, Mapping[ChildKey, ApiError]]:
    """Returns the state after the writes, and the errors by child.

    A failure blocks only the writes that depend on it.
    """
    children, errors = dict(observed.children), dict[ChildKey, ApiError]()
    to_apply = dict(plan.to_apply)

    @contextlib.contextmanager
    def writing(child: ChildKey, item: Object, action: str) -> Iterator[None]:
        details = {"kind": child.kind.name, "object": str(key_of(item))}
        try:
            yield
        except ApiError as error:
            errors.setdefault(child, error)
            logger.warning("a write failed", extra=details | {"error": str(error)})
        else:
            logger.info("%s a child", action, extra=details)

    if plan.handed_over_replicas is not None:
        workload = observed.workload_key
        running = children[workload]
        with writing(workload, running, "handed over the replicas of"):
            version = running["metadata"]["resourceVersion"]
            await api.scale(workload.kind, key_of(running), version, plan.handed_over_replicas)
        if workload in errors:
            to_apply.pop(workload, None)  # applying would reset the count
    for child, patch in plan.takeovers.items():
        with writing(child, plan.to_apply[child], "took over hand edits to"):
            await api.merge(child.kind, key_of(plan.to_apply[child]), patch)
    for child, item in to_apply.items():
        needed = (*_CHANGED_AFTER.get(child, ()), *(() if child in children else _CREATED_AFTER.get(child, ())))
        if not errors.keys() & needed:
            with writing(child, item, "applied"):
                # Without force, an object that someone else has just created causes a conflict and is not taken over.
                children[child] = await api.apply(child.kind, item, force=child in children or child == SECRET)
    for child, item in plan.to_delete.items():
        may_be_selected = child in (ACTIVATOR, ROUTER) and SERVICE in errors
        is_undecided = errors.keys() & _CHANGED_AFTER.get(child, ())
        if not (may_be_selected or is_undecided) and child not in map(EXIST_ONLY_WITH.get, children):
            with writing(child, item, "deleted"):
                await api.delete(child.kind, item)
                del children[child]
    for pod, annotations in plan.pods_to_annotate:
        if not errors.keys() & {CONFIG_MAP, RELEASE_CONFIG, ROUTER_CONFIG, PODS}:
            with writing(PODS, pod, "annotated"):
                await api.merge(PODS.kind, key_of(pod), {"metadata": {"annotations": annotations}})
    children.pop(SECRET, None)
    return replace(observed, children=children), errors


def failure(kind: Kind, error: ApiError) -> Finding:
    if kind.add_on and error.code == HTTPStatus.NOT_FOUND:
        return Finding("CrdMissing", f"The cluster has no {kind.name} CRD. Install {kind.add_on} to get this child.")
    if error.is_refusal and "must specify a volume type" in str(error):  # its source was dropped
        return Finding("ImageVolumesOff", "An oci:// model needs image volumes. Turn on the feature gate ImageVolume.")
    if error.is_refusal:
        return Finding("ChildRejected", f"The API server refused the {kind.name}: {error}")
    if error.code in (HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS):
        return Finding("Retrying", f"The {kind.name} could not be written yet. Retrying.", warning=False)
    # The rest of the error may contain a port or a time. A changed message causes a status write, and the watch event
    # for that write would cut the back-off short.
    cause = shortened(": ".join(str(error).split(": ")[:2]))
    return Finding("ChildFailed", sentences(f"Cannot write the {kind.name}: {cause}", "See the operator's log"))

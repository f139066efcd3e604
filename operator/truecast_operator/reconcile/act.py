"""Carrying out a plan."""

import logging
from dataclasses import replace
from http import HTTPStatus

from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.kinds import DEPLOYMENT, POD, SECRET, Kind, Object, key_of
from truecast_operator.reconcile.plan import NEEDED_BY_PODS, Plan
from truecast_operator.status.facts import Observed
from truecast_operator.status.finding import Finding

logger = logging.getLogger(__name__)


async def act(api: Api, plan: Plan, observed: Observed) -> tuple[Observed, dict[Kind, Finding]]:
    """The children as they are afterwards, and what the API server refused. A refusal holds up no other child."""
    children, refusals = dict(observed.children), dict[Kind, Finding]()
    if plan.handed_over_replicas is not None:
        running = children[DEPLOYMENT]
        await api.scale(DEPLOYMENT, key_of(running), running["metadata"]["resourceVersion"], plan.handed_over_replicas)
        _log("handed over the replicas of", DEPLOYMENT, running)
    for kind, patch in plan.takeovers.items():
        await api.merge(kind, key_of(plan.to_apply[kind]), patch)
        _log("took over hand edits to", kind, plan.to_apply[kind])
    for kind, item in plan.to_apply.items():
        first_pods = kind is DEPLOYMENT and kind not in children
        if first_pods and (cause := next((refusals[need] for need in NEEDED_BY_PODS if need in refusals), None)):
            refusals[kind] = cause
            continue
        try:
            # Without force, an object that somebody created since we looked is a conflict instead of ours.
            applied = await api.apply(kind, item, force=kind in children or kind is SECRET)
        except ApiError as error:
            if not error.is_refusal:
                raise
            refusals[kind] = _refusal(kind, error)
        else:
            children[kind] = applied
            _log("applied", kind, item)
    for kind, item in plan.to_delete.items():
        await api.delete(kind, item)
        del children[kind]
        _log("deleted", kind, item)
    for pod in plan.pods_to_annotate:
        await api.merge(POD, key_of(pod), {"metadata": {"annotations": plan.pod_annotations}})
    children.pop(SECRET, None)
    return replace(observed, children=children), refusals


def _refusal(kind: Kind, error: ApiError) -> Finding:
    if kind.add_on and error.code == HTTPStatus.NOT_FOUND:
        return Finding("CrdMissing", f"The cluster has no {kind.name} CRD. Install {kind.add_on}, and it is created.")
    return Finding("ChildRejected", f"The API server refused the {kind.name}: {error}")


def _log(action: str, kind: Kind, item: Object) -> None:
    logger.info("%s a child", action, extra={"kind": kind.name, "object": str(key_of(item))})

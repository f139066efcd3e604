"""Carrying out a plan."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace

from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.kinds import (
    ACTIVATOR,
    CONFIG_MAP,
    DEPLOYMENT,
    POD,
    POD_SERVICE,
    SECRET,
    SERVICE,
    Kind,
    Object,
    key_of,
)
from truecast_operator.reconcile.plan import NEEDED_BY_PODS, Plan
from truecast_operator.status.facts import Observed

_CREATED_AFTER = {DEPLOYMENT: NEEDED_BY_PODS, ACTIVATOR: (POD_SERVICE,)}

logger = logging.getLogger(__name__)


async def act(api: Api, plan: Plan, observed: Observed) -> tuple[Observed, Mapping[Kind, ApiError]]:
    """The children as they are afterwards, and the writes that failed. A failure holds up only what depends on it."""
    children, errors = dict(observed.children), dict[Kind, ApiError]()
    to_apply = dict(plan.to_apply)

    @contextlib.contextmanager
    def writing(kind: Kind, item: Object, action: str) -> Iterator[None]:
        details = {"kind": kind.name, "object": str(key_of(item))}
        try:
            yield
        except ApiError as error:
            errors.setdefault(kind, error)
            logger.warning("a write failed", extra=details | {"error": str(error)})
        else:
            logger.info("%s a child", action, extra=details)

    if plan.handed_over_replicas is not None:
        running = children[DEPLOYMENT]
        with writing(DEPLOYMENT, running, "handed over the replicas of"):
            version = running["metadata"]["resourceVersion"]
            await api.scale(DEPLOYMENT, key_of(running), version, plan.handed_over_replicas)
        if DEPLOYMENT in errors:
            to_apply.pop(DEPLOYMENT, None)  # applying would reset the count
    for kind, patch in plan.takeovers.items():
        with writing(kind, plan.to_apply[kind], "took over hand edits to"):
            await api.merge(kind, key_of(plan.to_apply[kind]), patch)
    for kind, item in to_apply.items():
        if kind in children or not errors.keys() & _CREATED_AFTER.get(kind, ()):
            with writing(kind, item, "applied"):
                # Without force, an object that somebody created since we looked is a conflict instead of ours.
                children[kind] = await api.apply(kind, item, force=kind in children or kind is SECRET)
    for kind, item in plan.to_delete.items():
        if kind is not ACTIVATOR or SERVICE not in errors:  # the Service may still lead there
            with writing(kind, item, "deleted"):
                await api.delete(kind, item)
                del children[kind]
    for pod in plan.pods_to_annotate:
        if not errors.keys() & {CONFIG_MAP, POD}:
            with writing(POD, pod, "nudged"):
                await api.merge(POD, key_of(pod), {"metadata": {"annotations": plan.pod_annotations}})
    children.pop(SECRET, None)
    return replace(observed, children=children), errors

"""Reconciles the endpoint that the models of a namespace share.

The endpoint has its own key in the work queue. A model's reconcile only says what the endpoint should know of it, and
queues that key if this has changed. So its cost does not grow with the number of models.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Self

from pydantic import ValidationError

from truecast.spec.resource import ModelSpec
from truecast.spec.status import ModelStatus, RevisionOutcome
from truecast_operator import metrics
from truecast_operator.children.keys import ChildKey
from truecast_operator.children.model import Model
from truecast_operator.children.proxy import longest_wait_seconds
from truecast_operator.children.shared_endpoint import KINDS, POD_SELECTOR, Member, is_shared_child, shared_children
from truecast_operator.children.shared_routes import ROUTES_FILE, checksum
from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.drift import is_current, with_digest
from truecast_operator.kube.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    POD,
    STRUCTURED_MODEL,
    Key,
    Kind,
    Object,
    annotation_of,
    key_of,
)
from truecast_operator.names import SHARED_ENDPOINT
from truecast_operator.reconcile.act import failure
from truecast_operator.reconcile.observe import read_all
from truecast_operator.reconcile.plan import CONFIG_ANNOTATION
from truecast_operator.settings import Settings
from truecast_operator.status.findings import Finding

# No watch reports that a conflicting object is gone, that a quota has room, or that the PodMonitor's CRD has arrived.
BLOCKED_SECONDS = 4.0
RECHECK_SECONDS = 60.0

# Only these are read, so that a model keeps its route while some other field is invalid.
_FIELDS = ("model", "servedNames", "engine", "adapters", "serving", "autoscaling", "pod")
_GAUGES = (metrics.SHARED_ENDPOINT_READY, metrics.SHARED_ENDPOINT_CHECKSUM)


@dataclass(slots=True)
class _Endpoint:
    members: dict[str, Member | None] = field(default_factory=dict)
    """None marks a model that has left, so that a list which is still on its way cannot bring it back."""

    has_listed: bool = False
    is_reconciled: bool = False
    problem: Finding | None = None
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)


class SharedEndpoints:
    """A leader lists a namespace's models once. From then on it hears of every change from their reconciles."""

    def __init__(self, api: Api, settings: Settings, enqueue: Callable[[Key], None]) -> None:
        self._api = api
        self._settings = settings
        self._enqueue = enqueue
        self._endpoints: dict[str, _Endpoint] = {}

    @contextlib.asynccontextmanager
    async def exported(self) -> AsyncIterator[Self]:
        """Removes the gauges when this replica stops being the leader."""
        try:
            yield self
        finally:
            for gauge in _GAUGES:
                gauge.clear()

    async def join(self, resource: Object) -> Finding | None:
        """Returns what blocks the endpoint, if anything does. Raises ApiError for a fault that may pass.

        Only a model's own reconcile knows whether its pods are protected. Its status then says that it has joined.
        """
        key = key_of(resource)
        endpoint = self._endpoints.setdefault(key.namespace, _Endpoint())
        self._update(endpoint, key, _member(resource))
        if not endpoint.is_reconciled:  # or a new leader would report no problem at first
            await self.reconcile(key.namespace)
        return endpoint.problem

    def leave(self, key: Key) -> None:
        if endpoint := self._endpoints.get(key.namespace):
            self._update(endpoint, key, None)

    async def reconcile(self, namespace: str) -> float | None:
        """Returns the seconds after which to reconcile again even without an event, or None."""
        endpoint = self._endpoints.setdefault(namespace, _Endpoint())
        async with endpoint.writing:
            if not endpoint.has_listed:
                listed = filter(_has_joined, await self._api.find(STRUCTURED_MODEL, namespace))
                endpoint.members = {key_of(each).name: _member(each) for each in listed} | endpoint.members
                endpoint.has_listed = True
            members = {name: member for name, member in sorted(endpoint.members.items()) if member}
            endpoint.members = dict(members)
            problem = await self._converge(namespace, list(members.values()))
            if endpoint.is_reconciled and problem != endpoint.problem:
                for name in members:
                    self._enqueue(Key(namespace, name))
            endpoint.problem, endpoint.is_reconciled = problem, True
            if members or any(endpoint.members.values()):
                return BLOCKED_SECONDS if problem else RECHECK_SECONDS
            self._forget(namespace, endpoint)
            return None

    def _update(self, endpoint: _Endpoint, key: Key, member: Member | None) -> None:
        if endpoint.members.get(key.name) != member or not endpoint.has_listed:
            endpoint.members[key.name] = member
            self._enqueue(Key(key.namespace, SHARED_ENDPOINT))

    def _forget(self, namespace: str, endpoint: _Endpoint) -> None:
        if self._endpoints.get(namespace) is endpoint:
            del self._endpoints[namespace]
        for gauge in _GAUGES:
            with contextlib.suppress(KeyError):
                gauge.remove(namespace)

    async def _converge(self, namespace: str, members: list[Member]) -> Finding | None:
        found = await read_all(self._api, [ChildKey(kind) for kind in KINDS], Key(namespace, SHARED_ENDPOINT))
        live = {child.kind: item for child, item in found.items() if isinstance(item, dict)}
        own = {kind: item for kind, item in live.items() if is_shared_child(item)}
        wanted = shared_children(namespace, members, self._settings, own.get(DEPLOYMENT)) if members else {}
        await asyncio.gather(*(self._api.delete(kind, item) for kind, item in own.items() if kind not in wanted))
        if not wanted:
            return None
        routes = checksum(wanted[CONFIG_MAP]["data"][ROUTES_FILE])
        ready = own.get(DEPLOYMENT, {}).get("status", {}).get("readyReplicas", 0)
        metrics.SHARED_ENDPOINT_CHECKSUM.labels(namespace).set(routes)
        metrics.SHARED_ENDPOINT_READY.labels(namespace).set(ready)
        if foreign := ", ".join(kind.name for kind in wanted if kind in live and kind not in own):
            message = f"Another object has the shared endpoint's name: {foreign} {SHARED_ENDPOINT}."
            return Finding("NameConflict", message)
        # Nobody asked for the PodMonitor, so it is no fault if the cluster lacks its CRD.
        lacking = [child.kind for child, item in found.items() if isinstance(item, ApiError)]
        problem = await self._apply({kind: item for kind, item in wanted.items() if kind not in lacking}, own)
        await self._refresh_pods(namespace, str(routes))
        return problem

    async def _apply(self, wanted: dict[Kind, Object], live: dict[Kind, Object]) -> Finding | None:
        for kind, item in wanted.items():
            try:
                if not is_current(item, live.get(kind)):
                    await self._api.apply(kind, with_digest(item), force=kind in live)
            except ApiError as error:
                if not error.is_refusal:
                    raise
                return failure(kind, error)
        return None

    async def _refresh_pods(self, namespace: str, version: str) -> None:
        """kubelet refreshes a pod's volumes once a minute, or at once if the pod changes."""
        for pod in await self._api.find(POD, namespace, labelSelector=POD_SELECTOR, resourceVersion="0"):
            if pod["spec"].get("nodeName") and annotation_of(pod, CONFIG_ANNOTATION) != version:
                await self._api.merge(POD, key_of(pod), {"metadata": {"annotations": {CONFIG_ANNOTATION: version}}})


def _has_joined(resource: Object) -> bool:
    is_wanted = resource["spec"].get("sharedEndpoint") and "deletionTimestamp" not in resource["metadata"]
    return bool(is_wanted) and "sharedEndpoint" in resource.get("status", {})


def _member(resource: Object) -> Member | None:
    try:
        spec = ModelSpec.model_validate({name: resource["spec"][name] for name in _FIELDS if name in resource["spec"]})
    except ValidationError:  # its own reconcile reports that
        return None
    model = Model(key_of(resource), resource["metadata"]["uid"], spec)
    names = (spec.model, *spec.served_names, *(each.name for each in spec.adapters), *_released_names(resource))
    secrets = frozenset(secret.name for secret in spec.pod.image_pull_secrets)
    return Member(model.key.name, model.owner_reference, frozenset(names), longest_wait_seconds(model), secrets)


def _released_names(resource: Object) -> tuple[str, ...]:
    """While a new revision is being tested or has failed, the pods that serve still have these names."""
    revisions = ModelStatus.model_validate(resource.get("status", {})).revisions or ()
    released = next((each for each in revisions if each.outcome is RevisionOutcome.RELEASED), None)
    return (released.model, *(released.served_names or ())) if released else ()

"""Reading a model's children, its pods and what they say about themselves.

Everything is read afresh. That costs a few small requests for each reconcile, and in return no decision rests on a
stale copy, and the operator's memory does not grow with the cluster.
"""

import asyncio
from http import HTTPStatus

import aiohttp

from truecast_operator.children.model import pod_selector_text
from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.kinds import ACTIVATOR, CHILD_KINDS, DEPLOYMENT, EVENT, POD, Key, Kind, Object, key_of
from truecast_operator.names import ACTIVATOR_COMPONENT, MODEL_COMPONENT
from truecast_operator.reconcile.pod_reports import pod_reports
from truecast_operator.status.facts import Observed, is_ready
from truecast_operator.status.faults import is_being_created


async def observe(api: Api, http: aiohttp.ClientSession, resource: Object) -> Observed:
    key = key_of(resource)
    found = dict(zip(CHILD_KINDS, await asyncio.gather(*(_named(api, kind, key) for kind in CHILD_KINDS)), strict=True))
    existing = {kind: items[0] for kind, items in found.items() if items}
    children = {kind: item for kind, item in existing.items() if _is_controlled_by(item, resource)}
    pods = await _pods(api, key, MODEL_COMPONENT) if DEPLOYMENT in children else []
    pods = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    return Observed(
        resource=resource,
        children=children,
        foreign=frozenset(existing.keys() - children.keys()),
        pods=pods,
        activators=await _pods(api, key, ACTIVATOR_COMPONENT) if ACTIVATOR in children else [],
        missing_crds=frozenset(kind for kind, items in found.items() if items is None),
        pod_events={pod["metadata"]["name"]: await _events(api, pod) for pod in pods if is_being_created(pod)},
        reports=await pod_reports(http, [pod for pod in pods if is_ready(pod)]),
    )


async def _named(api: Api, kind: Kind, model: Key) -> list[Object] | None:
    """The object with the child's name, if any. None if the cluster lacks the kind, which only a list tells."""
    key = kind.child_key(model)
    if not kind.add_on:
        item = await api.get(kind, key)
        return [item] if item else []
    try:
        return await api.find(kind, key.namespace, fieldSelector=f"metadata.name={key.name}")
    except ApiError as error:
        if error.code == HTTPStatus.NOT_FOUND:
            return None
        raise


def _is_controlled_by(item: Object, resource: Object) -> bool:
    owners = item["metadata"].get("ownerReferences", ())
    return any(owner.get("controller") and owner["uid"] == resource["metadata"]["uid"] for owner in owners)


async def _pods(api: Api, model: Key, component: str) -> list[Object]:
    namespace, name = model
    # From the API server's cache, which also feeds our watch. Otherwise etcd would read every pod in the namespace.
    pods = await api.find(POD, namespace, labelSelector=pod_selector_text(name, component), resourceVersion="0")
    return [pod for pod in sorted(pods, key=key_of) if pod["status"].get("phase") not in ("Failed", "Succeeded")]


async def _events(api: Api, pod: Object) -> list[Object]:
    metadata = pod["metadata"]
    return await api.find(EVENT, metadata["namespace"], fieldSelector=f"involvedObject.uid={metadata['uid']}")

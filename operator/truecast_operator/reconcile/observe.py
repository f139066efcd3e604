"""Reading a model's children, its pods and what they say about themselves.

Everything is read afresh. That costs a few small requests for each reconcile, and in return no decision rests on a
stale copy, and the operator's memory does not grow with the cluster.
"""

import asyncio
from collections.abc import Sequence

import aiohttp
from yarl import URL

from truecast_operator.children.model import pod_selector_text
from truecast_operator.kube.api import Api
from truecast_operator.kube.kinds import CHILD_KINDS, DEPLOYMENT, EVENT, POD, Object, key_of
from truecast_operator.names import ADMIN_PORT
from truecast_operator.status.facts import Observed, is_ready
from truecast_operator.status.faults import MAX_DETAIL_LENGTH, is_being_created

POD_ANSWER_SECONDS = 2
MAX_POD_ANSWER_BYTES = 1 << 16


async def observe(api: Api, http: aiohttp.ClientSession, resource: Object) -> Observed:
    key = key_of(resource)
    found = await asyncio.gather(*(api.get(kind, key) for kind in CHILD_KINDS))
    existing = {kind: item for kind, item in zip(CHILD_KINDS, found, strict=True) if item}
    children = {kind: item for kind, item in existing.items() if _is_controlled_by(item, resource)}
    pods = await _pods(api, resource) if DEPLOYMENT in children else []
    return Observed(
        resource=resource,
        children=children,
        foreign=frozenset(existing.keys() - children.keys()),
        pods=pods,
        pod_events={pod["metadata"]["name"]: await _events(api, pod) for pod in pods if is_being_created(pod)},
        degradations=await _degradations(http, [pod for pod in pods if is_ready(pod)]),
    )


def _is_controlled_by(item: Object, resource: Object) -> bool:
    owners = item["metadata"].get("ownerReferences", ())
    return any(owner.get("controller") and owner["uid"] == resource["metadata"]["uid"] for owner in owners)


async def _pods(api: Api, resource: Object) -> list[Object]:
    namespace, name = key_of(resource)
    # From the API server's cache, which also feeds our watch. Otherwise etcd would read every pod in the namespace.
    pods = await api.find(POD, namespace, labelSelector=pod_selector_text(name), resourceVersion="0")
    return [
        pod
        for pod in sorted(pods, key=key_of)
        if "deletionTimestamp" not in pod["metadata"] and pod["status"].get("phase") not in ("Failed", "Succeeded")
    ]


async def _events(api: Api, pod: Object) -> list[Object]:
    metadata = pod["metadata"]
    return await api.find(EVENT, metadata["namespace"], fieldSelector=f"involvedObject.uid={metadata['uid']}")


async def _degradations(http: aiohttp.ClientSession, pods: Sequence[Object]) -> list[str] | None:
    answers = await asyncio.gather(*(_ask(http, pod) for pod in pods))
    reported = [str(answer["degraded"])[:MAX_DETAIL_LENGTH] for answer in answers if answer and answer.get("degraded")]
    return None if None in answers and not reported else reported


async def _ask(http: aiohttp.ClientSession, pod: Object) -> Object | None:
    """A tenant's pod is not trusted: no redirect is followed, and only so much is read."""
    try:
        url = URL.build(scheme="http", host=pod["status"]["podIP"], port=ADMIN_PORT, path="/readyz")
        async with asyncio.timeout(POD_ANSWER_SECONDS), http.get(url, allow_redirects=False) as response:
            if response.content_length is None or response.content_length > MAX_POD_ANSWER_BYTES:
                return None
            answer = await response.json(content_type=None)
    except (aiohttp.ClientError, TimeoutError, ValueError, KeyError, RecursionError):
        return None
    return answer if isinstance(answer, dict) else None

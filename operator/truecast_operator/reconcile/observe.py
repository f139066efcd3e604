"""Reads a model's children, its pods and the pods' /readyz reports.

Nothing is cached. That costs a few small requests for each reconcile, but no decision uses a stale copy, and the
operator's memory does not grow with the cluster.
"""

import asyncio
import contextlib
import logging
from collections.abc import Collection, Sequence
from http import HTTPStatus

import aiohttp
from yarl import URL

from truecast.protocol.report import PodReport
from truecast_operator.children.keys import (
    ACTIVATOR,
    CHILDREN,
    DIRECT_SERVICE,
    EXIST_ONLY_WITH,
    HISTORY,
    HTTP_ROUTE,
    LEADER_WORKER_SET,
    POD_SERVICE,
    WORKLOADS,
    ChildKey,
)
from truecast_operator.children.model import pod_selector_text
from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.kinds import EVENT, NETWORK_POLICY, POD, REPLICA_SET, SECRET, Key, Object, key_of
from truecast_operator.names import (
    ACTIVATOR_COMPONENT,
    ADMIN_PORT,
    MANAGED_SELECTOR,
    MODEL_COMPONENT,
    ROUTER_COMPONENT,
    WORKER_COMPONENT,
)
from truecast_operator.scaling.readings import read_metrics
from truecast_operator.status.facts import Observed
from truecast_operator.status.faults import is_being_created
from truecast_operator.status.pods import Pod, PodState

REPORT_SECONDS = 2
# A pod does not answer while it imports its engine, and that must not delay the reconcile.
STARTING_REPORT_SECONDS = 0.3
MAX_REPORT_BYTES = 1 << 20

logger = logging.getLogger(__name__)


async def observe(api: Api, http: aiohttp.ClientSession, resource: Object) -> Observed:
    key = key_of(resource)
    found = await read_all(api, [child for child in CHILDREN if child not in EXIST_ONLY_WITH], key)
    found |= await read_all(
        api, [child for child, other in EXIST_ONLY_WITH.items() if isinstance(found[other], dict)], key
    )
    existing = {child: item for child, item in found.items() if isinstance(item, dict)}
    errors = {child: error.code for child, error in found.items() if isinstance(error, ApiError)}
    children = {child: item for child, item in existing.items() if _is_controlled_by(item, resource)}
    listed = await _pods(api, key, MODEL_COMPONENT) if children.keys() & WORKLOADS else []
    activators = await _pods(api, key, ACTIVATOR_COMPONENT) if children.keys() & {ACTIVATOR, POD_SERVICE} else []
    routers = await _pods(api, key, ROUTER_COMPONENT) if DIRECT_SERVICE in children else []
    workers = await _pods(api, key, WORKER_COMPONENT) if LEADER_WORKER_SET in children else []
    has_workers = LEADER_WORKER_SET in children or resource["spec"].get("nodes", 1) > 1
    policies = await api.find(NETWORK_POLICY, key.namespace) if has_workers else []
    in_canary = "canary" in resource.get("status", {})
    pods = (_pod(api, http, each, in_canary) for each in listed if not _has_ended(each) and not _is_stopping(each))
    return Observed(
        resource=resource,
        children=children,
        foreign=frozenset(existing.keys() - children.keys()),
        pods=await asyncio.gather(*pods),
        stopping_pods=[Pod.of(each) for each in listed if _is_stopping(each) and not _has_ended(each)],
        ended_pods=[Pod.of(each) for each in listed if _has_ended(each) and not _is_stopping(each)],
        workers=[Pod.of(each, events=await _events(api, each)) for each in workers if not _is_stopping(each)],
        activators=[each for each in activators if not _has_ended(each)],
        routers=[each for each in routers if not _has_ended(each)],
        missing_crds=frozenset(child for child, code in errors.items() if code == HTTPStatus.NOT_FOUND),
        unreadable=frozenset(child for child, code in errors.items() if code != HTTPStatus.NOT_FOUND),
        serving_templates=await _serving_templates(api, key) if listed and HISTORY not in children else [],
        other_policies=[each for each in policies if not _is_controlled_by(each, resource)],
    )


async def _serving_templates(api: Api, model: Key) -> list[Object]:
    found = await api.find(REPLICA_SET, model.namespace, labelSelector=pod_selector_text(model.name))
    templates = [each["spec"]["template"] for each in found if each.get("status", {}).get("readyReplicas")]
    for template in templates:
        template["metadata"]["labels"].pop("pod-template-hash", None)  # the Deployment's controller adds it
    return templates


async def other_routes(api: Api, observed: Observed, scopes: Sequence[str | None]) -> list[Object]:
    """Returns the HTTPRoutes of all other models, in any namespace, since namespaces share a Gateway."""
    if not observed.resource["spec"].get("route") or HTTP_ROUTE in observed.missing_crds | observed.unreadable:
        return []
    found = await asyncio.gather(
        *(api.find(HTTP_ROUTE.kind, scope, labelSelector=MANAGED_SELECTOR) for scope in scopes)
    )
    return [each for routes in found for each in routes if key_of(each) != key_of(observed.resource)]


async def secret_versions(api: Api, namespace: str, names: Collection[str]) -> dict[str, str | None]:
    """It asks only for the metadata."""
    found = {name: await api.find_metadata(SECRET, namespace, fieldSelector=f"metadata.name={name}") for name in names}
    return {name: items[0]["metadata"]["resourceVersion"] if items else None for name, items in found.items()}


async def _pod(api: Api, http: aiohttp.ClientSession, item: Object, in_canary: bool) -> Pod:
    state, address = PodState.of(item), item["status"].get("podIP", "")
    if state is PodState.PENDING:
        return Pod.of(item, events=await _events(api, item))
    if state is PodState.LOADING:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(STARTING_REPORT_SECONDS):  # wait_for could swallow the worker's cancellation
                return Pod.of(item, await read_report(http, address))
        return Pod.of(item)
    report = await read_report(http, address)
    return Pod.of(item, report, metrics=await read_metrics(http, address) if in_canary else None)


async def read_all(api: Api, children: Sequence[ChildKey], model: Key) -> dict[ChildKey, Object | ApiError | None]:
    return dict(zip(children, await asyncio.gather(*(_read(api, child, model) for child in children)), strict=True))


async def _read(api: Api, child: ChildKey, model: Key) -> Object | ApiError | None:
    """Returns the object that has the child's name.

    For an add-on's kind, an error is returned and not raised, so that it does not block the other children.
    """
    kind, key = child.kind, child.of(model)
    if not kind.add_on:
        return await api.get(kind, key)
    try:  # a list gives 404 only for a missing CRD, while a get also gives it for a missing object
        return next(iter(await api.find(kind, key.namespace, fieldSelector=f"metadata.name={key.name}")), None)
    except ApiError as error:
        if error.code != HTTPStatus.NOT_FOUND:
            logger.warning("cannot list a kind", extra={"kind": kind.name, "error": str(error)})
        return error


def _has_ended(pod: Object) -> bool:
    return pod["status"].get("phase") in ("Failed", "Succeeded")


def _is_stopping(pod: Object) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def _is_controlled_by(item: Object, resource: Object) -> bool:
    owners = item["metadata"].get("ownerReferences", ())
    return any(owner.get("controller") and owner["uid"] == resource["metadata"]["uid"] for owner in owners)


async def _pods(api: Api, model: Key, component: str) -> list[Object]:
    namespace, name = model
    # resourceVersion=0 reads from the API server's watch cache. Otherwise etcd would read every pod in the namespace.
    pods = await api.find(POD, namespace, labelSelector=pod_selector_text(name, component), resourceVersion="0")
    return sorted(pods, key=key_of)


async def _events(api: Api, pod: Object) -> list[Object]:
    if not is_being_created(pod):
        return []
    metadata = pod["metadata"]
    return await api.find(EVENT, metadata["namespace"], fieldSelector=f"involvedObject.uid={metadata['uid']}")


async def read_report(http: aiohttp.ClientSession, host: str, port: int = ADMIN_PORT) -> PodReport | None:
    try:
        url = URL.build(scheme="http", host=host, port=port, path="/readyz")
        async with asyncio.timeout(REPORT_SECONDS), http.get(url, allow_redirects=False) as response:
            if response.content_length is None or response.content_length > MAX_REPORT_BYTES:
                return None
            return PodReport.model_validate_json(await response.read())
    except (aiohttp.ClientError, TimeoutError, ValueError):
        return None

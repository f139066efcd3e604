"""Requests to the API server.

The `kubernetes` client supplies configuration, credentials and connections. Its typed APIs are left unused: importing
three of them takes more memory than the rest of the operator.
"""

import contextlib
import json
import os
from collections.abc import AsyncIterator, Iterator
from http import HTTPStatus
from typing import Any, Self

import aiohttp
from kubernetes.aio import client, config

from truecast_operator import metrics
from truecast_operator.kube.kinds import Key, Kind, Object, key_of
from truecast_operator.names import MANAGER, SCALER

REQUEST_SECONDS = 15
WATCH_SECONDS = 300
# An object is 3 MiB at most, and the API server may write one of its characters as a six-byte escape.
MAX_EVENT_BYTES = 32 << 20

_JSON = "application/json"
_METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_NO_RESPONSE = 0


class ApiError(Exception):
    """A request failed. `code` is the HTTP status, or 0 if there was no response."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code

    @property
    def is_refusal(self) -> bool:
        """Whether the server rejected the request itself, so that a retry fails until it or the cluster changes."""
        # Server-side apply answers an unknown field, or a value of the wrong type, with a 500.
        return self.code in (400, 403, 404, 413, 422) or "failed to create typed patch object" in str(self)


class Api:
    def __init__(self, api_client: Any) -> None:
        self._client = api_client

    @classmethod
    @contextlib.asynccontextmanager
    async def connect(cls) -> AsyncIterator[Self]:
        """Connects with the pod's service account, or with the kubeconfig outside a cluster."""
        configuration = client.Configuration()
        if "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(client_configuration=configuration)
        else:
            await config.load_kube_config(client_configuration=configuration)
        configuration.connection_pool_maxsize = 0  # unlimited, because watches would use up a limited pool
        async with client.ApiClient(configuration) as api_client:
            api_client.user_agent = "truecast-operator"
            yield cls(api_client)

    async def get(self, kind: Kind, key: Key) -> Object | None:
        try:
            return await self._request("GET", kind, kind.path(*key))
        except ApiError as error:
            if error.code == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def find(self, kind: Kind, namespace: str | None, **query: str) -> list[Object]:
        return list((await self._request("GET", kind, kind.path(namespace), query=query))["items"])

    async def find_metadata(self, kind: Kind, namespace: str | None, **query: str) -> list[Object]:
        listed = await self._request("GET", kind, kind.path(namespace), query=query, accept=_METADATA_LIST)
        return list(listed["items"] or ())

    async def create(self, kind: Kind, item: Object) -> Object:
        return await self._request("POST", kind, kind.path(item["metadata"]["namespace"]), item)

    async def replace(self, kind: Kind, item: Object) -> Object:
        """Fails with a 409 if the object has changed since it was read."""
        return await self._request("PUT", kind, kind.path(*key_of(item)), item)

    async def apply(self, kind: Kind, item: Object, *, force: bool) -> Object:
        query = {"fieldManager": MANAGER, "force": str(force).lower()}
        path = kind.path(*key_of(item))
        return await self._request("PATCH", kind, path, item, query, "application/apply-patch+yaml")

    async def scale(self, kind: Kind, key: Key, version: str, replicas: int) -> str:
        """Returns the new resourceVersion. Fails with a 409 unless the object is still at `version`."""
        metadata = key._asdict() | {"resourceVersion": version}
        scale = {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata, "spec": {"replicas": replicas}}
        path, query = kind.path(*key) + "/scale", {"fieldManager": SCALER, "force": "true"}
        if kind.add_on:  # the API server cannot apply to the scale of a custom resource
            path, scale = kind.path(*key), scale | {"apiVersion": kind.api_version, "kind": kind.name}
        scaled = await self._request("PATCH", kind, path, scale, query, "application/apply-patch+yaml")
        return str(scaled["metadata"]["resourceVersion"])

    async def merge(self, kind: Kind, key: Key, patch: Object) -> None:
        with _ignore_not_found():
            await self._request("PATCH", kind, kind.path(*key), patch, {}, "application/merge-patch+json")

    async def set_status(self, kind: Kind, item: Object, status: Object) -> None:
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": item["metadata"]["uid"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        path, query = kind.path(*key_of(item)) + "/status", {"fieldManager": MANAGER}
        with _ignore_not_found():
            await self._request("PATCH", kind, path, patch, query, "application/json-patch+json")

    async def delete(self, kind: Kind, item: Object) -> None:
        options = {"preconditions": {"uid": item["metadata"]["uid"]}}
        with _ignore_not_found():
            await self._request("DELETE", kind, kind.path(*key_of(item)), options)

    async def latest_version(self, kind: Kind, namespace: str | None, **query: str) -> str:
        """Returns the resourceVersion from which a watch sees every later change."""
        listed = await self._request(
            "GET", kind, kind.path(namespace), None, query | {"limit": "1"}, accept=_METADATA_LIST
        )
        return str(listed["metadata"]["resourceVersion"])

    async def watch(
        self, kind: Kind, namespace: str | None, since: str, **query: str
    ) -> AsyncIterator[tuple[str, Key | None]]:
        """Yields each event's resourceVersion and object key (None for a bookmark) until the server ends the watch."""
        query |= {"watch": "true", "timeoutSeconds": str(WATCH_SECONDS)}
        query |= {"resourceVersion": since, "allowWatchBookmarks": "true"}
        timeout = aiohttp.ClientTimeout(total=WATCH_SECONDS + REQUEST_SECONDS, sock_connect=REQUEST_SECONDS)
        async with self._open("GET", kind.path(namespace), None, query, {"Accept": _METADATA}, timeout) as response:
            while line := await response.content.readline(max_line_length=MAX_EVENT_BYTES):
                event = json.loads(line)
                item = event["object"]
                if event["type"] == "ERROR":
                    raise ApiError(item["code"], item["message"])
                yield item["metadata"]["resourceVersion"], None if event["type"] == "BOOKMARK" else key_of(item)

    async def _request(
        self,
        method: str,
        kind: Kind,
        path: str,
        body: object = None,
        query: dict[str, str] | None = None,
        content_type: str = _JSON,
        accept: str = _JSON,
    ) -> Object:
        headers = {"Accept": accept, "Content-Type": content_type}
        timeout = aiohttp.ClientTimeout(total=REQUEST_SECONDS)
        try:
            async with self._open(method, path, body, query or {}, headers, timeout) as response:
                result: Object = json.loads(await response.read())
        except ApiError as error:
            metrics.API_REQUESTS.labels(method, kind.name, error.code).inc()
            raise
        metrics.API_REQUESTS.labels(method, kind.name, response.status).inc()
        return result

    @contextlib.asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        body: object,
        query: dict[str, str],
        headers: dict[str, str],
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        _, url, headers, _, _ = await self._client.param_serialize(
            method, path, query_params=list(query.items()), header_params=headers, auth_settings=["BearerToken"]
        )
        try:
            reply = await self._client.call_api(method, url, headers, body, _request_timeout=timeout)
            async with reply.response as response:
                if not response.ok:
                    raise ApiError(response.status, _message_of(await response.text()))
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(_NO_RESPONSE, f"{method} {path}: {str(error) or type(error).__name__}") from error


def _message_of(body: str) -> str:
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        return body.strip()


@contextlib.contextmanager
def _ignore_not_found() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.code != HTTPStatus.NOT_FOUND:
            raise

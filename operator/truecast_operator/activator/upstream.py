"""The client for the model's pods. It connects through a Service that refuses connections until a pod is ready."""

import asyncio
import contextlib
import logging
import socket
import ssl
import time
from pathlib import Path

import aiohttp
from aiohttp import web
from yarl import URL

from truecast.protocol.errors import NotReadyError
from truecast_operator.activator.settings import ActivatorSettings
from truecast_operator.forwarding.http import CONNECT_SECONDS, send

PROBE_PAUSE_SECONDS = 0.25

logger = logging.getLogger(__name__)


class Upstream:
    def __init__(self, http: aiohttp.ClientSession, settings: ActivatorSettings) -> None:
        self._http = http
        self._url = URL(settings.upstream)
        self._tls_folder = settings.tls_dir
        self._seconds = settings.answer_seconds
        self._tls_context: ssl.SSLContext | None = None
        self._probing = asyncio.Lock()
        self._blocker = ""
        self._probed_at = 0.0
        self._cannot_start = settings.cannot_start
        self._is_removed = False

    async def wait_for_a_pod(self) -> None:
        """Waits until a pod answers. Raises NotReadyError if none is going to.

        Requests probe one at a time, so they are forwarded in their order of arrival.
        """
        arrived = time.monotonic()
        async with self._probing:
            if self._blocker and self._probed_at > arrived:  # a probe may take seconds, so the queue shares one
                await self._refuse_if_hopeless()
            while blocker := await self._probe():
                if blocker != self._blocker:
                    logger.info("waiting for a pod", extra={"obstacle": blocker})
                self._blocker, self._probed_at = blocker, time.monotonic()
                await self._refuse_if_hopeless()
                await asyncio.sleep(PROBE_PAUSE_SECONDS)
            self._blocker = ""

    async def watch_for_removal(self) -> None:
        """Tells why the activator is being stopped.

        If the model is deleted or suspended, its pods' Service goes too, and that name no longer resolves. Otherwise
        the activator is only being replaced, and a pod may still come for the requests that it holds.
        """
        with contextlib.suppress(socket.gaierror):
            while await asyncio.get_running_loop().getaddrinfo(self._url.host, self._url.port):  # noqa: ASYNC110
                await asyncio.sleep(PROBE_PAUSE_SECONDS)
        self._is_removed = True

    async def send(self, request: web.BaseRequest, body: bytearray, request_id: str) -> aiohttp.ClientResponse:
        return await send(self._http, self._url, request, body, request_id, self._seconds, self._tls_context)

    async def _refuse_if_hopeless(self) -> None:
        if self._is_removed:
            raise NotReadyError("the model was deleted or suspended")
        if self._cannot_start and (reason := await asyncio.to_thread(self._cannot_start.read_text)):
            raise NotReadyError(f"the model's pods cannot start: {reason}")

    async def _probe(self) -> str | None:
        """Returns the error, or None if a pod answers. A mesh's sidecar accepts a connection even with no pod."""
        try:
            if self._tls_folder and (self._blocker or not self._tls_context):  # the certificate may have been renewed
                self._tls_context = await asyncio.to_thread(_pinned_tls_context, self._tls_folder)
            url, tls = self._url.with_path("/healthz"), self._tls_context or True
            async with asyncio.timeout(CONNECT_SECONDS), self._http.head(url, ssl=tls):
                return None
        except (OSError, aiohttp.ClientError) as error:
            return repr(error)


def _pinned_tls_context(folder: Path) -> ssl.SSLContext:
    """Returns a TLS context that trusts only the model's certificate, which the pods and the activator share.

    The host name is not checked, because the certificate names the model's Service and not the pods' Service.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    leaf, end, _ = (folder / "tls.crt").read_text().partition("-----END CERTIFICATE-----")
    context.load_verify_locations(cadata=leaf + end)
    return context

"""Puts the activator together."""

import contextlib
import functools
from collections.abc import AsyncIterator

from prometheus_client import CollectorRegistry

from truecast import tasks
from truecast.protocol.api_keys import ApiKeys
from truecast.protocol.tls import RotatingCertificate
from truecast_operator.activator.held_requests import HeldRequests
from truecast_operator.activator.proxy import Metrics, Proxy
from truecast_operator.activator.settings import MAX_BUFFERED_BYTES, ActivatorSettings
from truecast_operator.activator.upstream import Upstream
from truecast_operator.forwarding.exchange import handle
from truecast_operator.forwarding.http import session
from truecast_operator.forwarding.server import listening


@contextlib.asynccontextmanager
async def serving(settings: ActivatorSettings) -> AsyncIterator[None]:
    """Runs the activator.

    On exit it finishes every request. The metrics stay available meanwhile, so that held requests still wake the model.
    """
    registry = CollectorRegistry()
    registry.register(tasks.FAILURES)
    keys = ApiKeys(settings.api_keys) if settings.api_keys else None
    if keys is not None:
        keys.reload()
    certificate = RotatingCertificate(settings.tls_dir) if settings.tls_dir else None
    async with contextlib.AsyncExitStack() as stack:
        for name, secret in (("api_keys", keys), ("certificate", certificate)):
            if secret is not None:
                stack.callback(tasks.keep_running(name, secret.follow).cancel)
        upstream = Upstream(await stack.enter_async_context(session()), settings)
        held = HeldRequests(settings.max_held_requests, MAX_BUFFERED_BYTES)
        proxy = Proxy(
            keys,
            held,
            upstream,
            Metrics(registry),
            settings.hold_seconds,
            tuple(settings.models.split()),
            settings.hub_id,
            settings.schemas,
            tuple(settings.adapters.split()),
            settings.context_length,
        )
        tls = certificate.context if certificate else None
        handler = functools.partial(handle, proxy.respond, proxy.metrics.count)
        async with listening(handler, settings, registry, settings.hold_seconds + settings.answer_seconds, tls):
            try:
                yield
            finally:
                stack.callback(tasks.start("removal", upstream.watch_for_removal()).cancel)

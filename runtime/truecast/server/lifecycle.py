"""The server's lifecycle: it listens, loads the model, serves, and drains when it gets a signal."""

import asyncio
import contextlib
import functools
import gc
import hashlib
import logging
import os
import signal
import socket
from collections.abc import Iterator
from pathlib import Path

import uvloop
from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics
from starlette.applications import Starlette

from truecast import tasks, tracing
from truecast.api.app import api_app
from truecast.api.ignored import IgnoredFields
from truecast.api.probes import HealthGauges, PickerGauges, probe_routes
from truecast.api.state import ServedModels, ServerState
from truecast.engines.interface import EngineError
from truecast.generation.metrics import Metrics
from truecast.generation.scheduler.scheduler import Scheduler
from truecast.open_files import allow_many_open_files
from truecast.protocol.errors import NotReadyError
from truecast.protocol.report import Phase, PodReport
from truecast.server.adapters import Adapters, by_name
from truecast.server.declared import DeclaredSchemas
from truecast.server.disk_cache import DiskCache
from truecast.server.failures import Reason, StartError, write_termination_log
from truecast.server.kernels import Kernels
from truecast.server.key_limits import KeyLimits, by_key
from truecast.server.listening import Listener, listening
from truecast.server.loading import EngineFactory, LoadedModel, open_model
from truecast.server.preparation import Preparation, Workers
from truecast.server.release import ReleaseGate
from truecast.server.revision import RevisionFollower
from truecast.server.settings import ServerSettings
from truecast.server.start_clock import WARMING, StartClock
from truecast.server.warm_up import warm_up
from truecast.server.weights import Weights
from truecast.spec.adapters import adapters_file
from truecast.spec.documents import DocumentError, read_text
from truecast.spec.release import REVISION_LENGTH
from truecast.spec.resource import ModelSpec
from truecast.spec.serving import KEY_LIMITS_FILE

_DRAIN_POLL_SECONDS = 0.05
_ALLOCATIONS_PER_COLLECTION = 50_000


logger = logging.getLogger(__name__)


class Server:
    def __init__(self, settings: ServerSettings, make_engine: EngineFactory | None = None) -> None:
        self._settings = settings
        self._make_engine = make_engine
        self._spec = spec = settings.resource.spec
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        metrics = Metrics(self._registry)
        revision = settings.revision or _derived_revision(spec)
        metrics.revision.labels(revision).set(1)
        self._gate = ReleaseGate(settings.release, revision)
        self._state = ServerState(
            models=ServedModels(settings.resource.metadata.name, spec),
            metrics=metrics,
            scheduler=Scheduler(spec, metrics, settings.cache.load_percent / 100),
            ignored_fields=IgnoredFields(metrics.ignored_fields),
            timeout_seconds=spec.serving.request_timeout_seconds,
            keys=settings.keys,
            revision=revision,
        )
        self._key_limits = KeyLimits(self._state.scheduler.accounts, settings.keys)
        self._running: tuple[LoadedModel, DeclaredSchemas] | None = None
        self._clock = StartClock(self._registry)
        self._disk_cache = DiskCache(settings.disk_cache, settings.disk_cache_bytes)
        self._registry.register(self._disk_cache)
        self._revision = RevisionFollower(settings.revision_file)
        self._weights = Weights(self._revision.reload().weights, self._disk_cache)
        self._adapters: Adapters | None = None
        self._accepting = True
        self._identity = f"{settings.resource.metadata.namespace}/{settings.resource.metadata.name}"
        self._registry.register(HealthGauges(self.health))
        self._registry.register(PickerGauges(metrics, self.health))
        self._registry.register(tasks.FAILURES)
        ProcessCollector(registry=self._registry)

    @property
    def loaded(self) -> bool:
        return self._running is not None

    def health(self) -> PodReport:
        private_metrics = self._revision.file.private_metrics
        if self._running is None:
            return PodReport(phase=self._clock.phase, private_metrics=private_metrics)
        (model, declared), monitor = self._running, self._state.scheduler.monitor
        stats, limit = model.engine.stats(), self._spec.serving.engine_stall_seconds
        stall = f"the engine made no progress for {limit} s" if monitor.stalled_seconds > limit else None
        fault = stats.fault or stall or self._revision.mismatch(self._weights.versions)
        return PodReport(
            ready=fault is None and self._accepting and self._gate.is_open,
            start_seconds=self._clock.seconds,
            acceptance=self._gate.result,
            fault=fault,
            degraded=stats.degraded,
            drafts_problem=model.drafts_problem,
            kv_cache_usage=stats.kv_cache_usage,
            schemas=tuple(self._state.models.schemas),
            refused_schemas=declared.refused,
            schemas_digest=declared.digest,
            reads_prompts=True,
            refused_adapters=self._adapters.refused if self._adapters else {},
            adapters_digest=self._adapters.digest if self._adapters else None,
            key_limits_digest=self._key_limits.digest or "",
            weights=self._weights.versions,
            adapter_weights=self._adapters.versions if self._adapters else {},
            private_metrics=private_metrics,
            context_length=model.engine.capabilities.context_length,
            tool_syntax=model.writer.family.name if model.writer else None,
            reports_masks=model.engine.capabilities.reports_masks,
            masks_problem=model.engine.masks_problem,
        )

    async def run(self, api: socket.socket, admin: socket.socket | None, stop: asyncio.Event) -> None:
        """Raises StartError."""
        settings, probes = self._settings, functools.partial(probe_routes, self.health, self._registry, self._identity)
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(tracing.exporting(self._state.models.name, self._state.revision))
            if admin is not None:
                await stack.enter_async_context(listening(Starlette(routes=probes(is_admin_port=True)), admin))
            tls = settings.certificate.context if settings.certificate else None
            age = self._spec.serving.max_connection_age_seconds
            app = api_app(self._state, probes(is_admin_port=False))
            listener = await stack.enter_async_context(listening(app, api, tls, age))
            stack.callback(tasks.keep_running("revision", self._revision.follow).cancel)
            if settings.certificate:
                stack.callback(tasks.keep_running("certificate", settings.certificate.follow).cancel)
            await self._follow_keys(stack)
            await self._start(stack)
            stack.enter_context(_fewer_collections())
            details = {"port": api.getsockname()[1], "models": self._state.models.names, "seconds": self._clock.seconds}
            logger.info("ready", extra=details)
            await stop.wait()
            if fault := self.health().fault:  # kubelet is stopping the pod because the liveness probe failed
                await asyncio.to_thread(write_termination_log, StartError(Reason.ENGINE_FAILED, fault))
            await self._drain(listener)

    async def _start(self, stack: contextlib.AsyncExitStack) -> None:
        settings, clock = self._settings, self._clock
        clock.begin(Phase.DOWNLOADING)
        stack.callback(self._weights.close)
        loads = self._state.scheduler.grammar_loads
        preparation = await stack.enter_async_context(Preparation(settings, self._registry, loads))
        folders = self._spec.profile.kernel_folders
        kernels = Kernels(self._disk_cache, settings.kernels_key, self._state.revision, folders)
        stack.callback(kernels.close)

        async def on_downloaded() -> None:
            await asyncio.to_thread(kernels.restore)
            clock.begin(Phase.LOADING)

        opening = open_model(
            self._spec,
            self._make_engine,
            settings.nodes,
            self._weights,
            on_downloaded,
            settings.chat_template,
            preparation.on_vocabulary,
        )
        try:
            model = await stack.enter_async_context(opening)
        except StartError:
            await asyncio.to_thread(kernels.discard)
            raise
        await self._load_adapters(stack, model)
        clock.begin(Phase.COMPILING)
        await self._start_pipeline(stack, model, await preparation.finish(model))
        if settings.disk_cache:
            stack.callback(tasks.start("kernels", asyncio.to_thread(kernels.save)).cancel)
            stack.callback(tasks.keep_running("disk_cache", self._disk_cache.keep_pruning).cancel)

    async def _follow_keys(self, stack: contextlib.AsyncExitStack) -> None:
        keys, limits = self._settings.keys, self._key_limits

        def start_counting() -> None:
            self._state.scheduler.accounts.start_counting([None] if keys is None else sorted(keys.names))

        await limits.declare(by_key(self._spec.serving.key_limits))
        if isinstance(schemas := self._settings.schemas, Path):
            file = schemas.with_name(KEY_LIMITS_FILE)
            with contextlib.suppress(DocumentError):  # following the file logs that
                await limits.declare_file(await asyncio.to_thread(read_text, file))
            if keys is not None:
                stack.callback(tasks.keep_running("key_limits", lambda: limits.follow(file)).cancel)
        elif keys is not None and (manifest := self._settings.manifest):
            stack.callback(tasks.keep_running("key_limits", lambda: limits.follow_manifest(manifest)).cancel)
        start_counting()
        if keys is not None:
            stack.callback(tasks.keep_running("api_keys", lambda: keys.follow(start_counting)).cancel)

    async def _load_adapters(self, stack: contextlib.AsyncExitStack, model: LoadedModel) -> None:
        if self._spec.lora is None:
            return
        adapters = Adapters(self._state.models, model.engine, self._spec.lora, self._revision, self._disk_cache)
        self._adapters = adapters
        stack.callback(adapters.close)
        if isinstance(schemas := self._settings.schemas, Path):  # the operator reports an adapter that is refused
            file = schemas.with_name(adapters_file(self._state.revision))
            with contextlib.suppress(DocumentError):  # following the file logs that
                await adapters.declare_file(await asyncio.to_thread(read_text, file))
            stack.callback(tasks.keep_running("adapters", lambda: adapters.follow(file)).cancel)
            return
        await adapters.declare(by_name(self._spec.adapters))
        if reasons := [f"adapter {name}: {reason}" for name, reason in adapters.refused.items()]:
            raise StartError(Reason.MODEL_LOAD_FAILED, "; ".join(reasons))
        if manifest := self._settings.manifest:
            stack.callback(tasks.keep_running("adapters", lambda: adapters.follow_manifest(manifest)).cancel)

    async def _start_pipeline(self, stack: contextlib.AsyncExitStack, model: LoadedModel, workers: Workers) -> None:
        state, engine = self._state, model.engine
        state.scheduler.slots.resize(self._spec.tuning.max_batch_size or engine.capabilities.batch_size)
        state.models.sampling = model.sampling
        declared = DeclaredSchemas(state.models, state.metrics, model, workers.grammars)
        await self._declare(stack, declared)
        for grammar in await workers.store.popular():
            with contextlib.suppress(EngineError):  # the requests that use this grammar will report the error
                await engine.preload(grammar)
        self._clock.begin(WARMING)
        if self._make_engine is None:  # whoever brings an engine decides what it is asked
            await warm_up(self._spec, model, workers)
        self._clock.end()
        pipeline = workers.pipeline(self._spec.serving, model, state.metrics, workers.grammars)
        state.pipeline = stack.enter_context(pipeline)
        self._running = (model, declared)
        thinks = bool(model.writer and model.writer.thinks_by_default)
        stack.callback(
            tasks.keep_running("release", lambda: self._gate.follow(state, self.health, thinks=thinks)).cancel
        )

    async def _declare(self, stack: contextlib.AsyncExitStack, declared: DeclaredSchemas) -> None:
        schemas = self._settings.schemas
        if isinstance(schemas, Path):
            # In a cluster, a refused schema must not stop new pods from serving the others. The operator reports it.
            try:
                await declared.declare_file(await asyncio.to_thread(read_text, schemas))
            except DocumentError as error:
                raise StartError(Reason.SCHEMA_INVALID, str(error)) from None
            stack.callback(tasks.keep_running("schemas", lambda: declared.follow(schemas)).cancel)
        else:
            await declared.declare(schemas)
            if reasons := [f"schema {name}: {reason}" for name, reason in declared.refused.items()]:
                raise StartError(Reason.SCHEMA_INVALID, "; ".join(reasons))
            if manifest := self._settings.manifest:
                stack.callback(tasks.keep_running("schemas", lambda: declared.follow_manifest(manifest)).cancel)

    async def _drain(self, listener: Listener) -> None:
        state = self._state
        state.stopping = True
        logger.info("draining", extra={"requests": len(state.connections)})
        if not self.health().fault:  # a pod with a dead engine has left the Service already
            await asyncio.sleep(self._settings.shutdown_delay_seconds)
        self._accepting = False
        listener.stop_accepting()
        # A dead or hung engine will finish nothing.
        await self._until_idle(0 if self.health().fault else self._spec.serving.drain_seconds)
        for connection in state.connections:
            connection.interrupt(NotReadyError("the server stopped before the answer was finished"))
        await self._until_idle(1)

    async def _until_idle(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._state.connections:  # noqa: ASYNC110 (it runs only at shutdown)
                    await asyncio.sleep(_DRAIN_POLL_SECONDS)


def _derived_revision(spec: ModelSpec) -> str:
    settings = spec.model_dump_json(exclude={"schemas", "adapters"}, exclude_defaults=True)
    return hashlib.sha256(settings.encode()).hexdigest()[:REVISION_LENGTH]


@contextlib.contextmanager
def _fewer_collections() -> Iterator[None]:
    """Run the garbage collector less often.

    A full collection of all that torch imports would pause every stream, and requests create few reference cycles.
    """
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()


def run_until_signalled(settings: ServerSettings, api: socket.socket, admin: socket.socket | None) -> None:
    """The first SIGTERM or SIGINT drains, and a second one exits at once. Raises StartError."""
    allow_many_open_files()
    server = Server(settings)

    async def run() -> None:
        stop = asyncio.Event()

        def on_signal(number: int) -> None:
            # Loading the model cannot be interrupted, and until it ends there is nothing to drain.
            if stop.is_set() or not server.loaded:
                os._exit(128 + number)
            stop.set()

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
        await server.run(api, admin, stop)

    uvloop.run(run())

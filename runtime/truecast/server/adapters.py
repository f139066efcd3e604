"""Keeping the LoRA adapters loaded, and up to date without a restart."""

import asyncio
import itertools
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, FiniteFloat, ValidationError
from safetensors import SafetensorError, safe_open

from truecast import tasks
from truecast.api.state import ServedModels
from truecast.engines.interface import Engine, LoraAdapter
from truecast.server.disk_cache import DiskCache
from truecast.server.reloading import Reloader
from truecast.server.revision import RevisionFollower
from truecast.server.weights import Weights
from truecast.spec.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Adapter, AdapterSet
from truecast.spec.documents import DocumentError, read_text
from truecast.spec.manifest import format_validation_error, load_manifest
from truecast.spec.tuning import Lora


class _PeftConfig(BaseModel):
    r: int
    lora_alpha: FiniteFloat | None = None


def _require_finite(path: Path) -> None:
    """A training run that has diverged leaves such weights. No mask holds against the logits that they give."""
    try:
        with safe_open(path, "pt") as weights:
            for name in weights.keys():  # noqa: SIM118 (it is no dict)
                if not weights.get_tensor(name).float().isfinite().all():
                    raise DocumentError(f"its weights are not finite: {name} has NaN or infinity")
    except SafetensorError as error:
        raise DocumentError(f"{path.name} cannot be read: {error}") from None


def by_name(adapters: Iterable[Adapter]) -> dict[str, Adapter]:
    return {adapter.name: adapter for adapter in adapters}


class Adapters(Reloader[Adapter]):
    def __init__(
        self, models: ServedModels, engine: Engine, limits: Lora, revision: RevisionFollower, cache: DiskCache
    ) -> None:
        super().__init__("adapter", concurrent_loads=1)
        self._models = models
        self._engine = engine
        self._limits = limits
        self._revision = revision
        self._cache = cache
        self._weights: dict[LoraAdapter, Weights] = {}
        self._versions: dict[str, dict[str, str]] = {}
        self._numbers = itertools.count(1)
        self._unloading: set[asyncio.Task[None]] = set()

    @property
    def versions(self) -> dict[str, str]:
        """The version of each adapter that is served, by its source."""
        return {source: version for each in self._versions.values() for source, version in each.items()}

    def close(self) -> None:
        for task in self._unloading:
            task.cancel()
        for weights in self._weights.values():
            weights.close()

    def _parse(self, text: str) -> dict[str, Adapter]:
        try:
            return by_name(AdapterSet.model_validate_json(text).adapters)
        except ValidationError as error:
            raise DocumentError(format_validation_error(error, AdapterSet)) from None

    def _read_manifest(self, path: Path) -> dict[str, Adapter]:
        return by_name(load_manifest(path).spec.adapters)

    async def _load(self, name: str, item: Adapter) -> None:
        weights = Weights((await asyncio.to_thread(self._revision.reload)).weights, self._cache)
        try:
            loaded = LoraAdapter(next(self._numbers), await asyncio.to_thread(self._checked_folder, item, weights))
            await self._engine.load_adapter(loaded)
        except Exception:
            weights.close()
            raise
        self._weights[loaded] = weights
        self._versions[name] = weights.versions
        self._serve(name, loaded)

    def _remove(self, name: str) -> None:
        self._versions.pop(name, None)
        self._serve(name, None)

    def _checked_folder(self, adapter: Adapter, weights: Weights) -> Path:
        folder = weights.adapter(adapter)
        try:
            rank = _PeftConfig.model_validate_json(read_text(folder / ADAPTER_CONFIG)).r
        except ValidationError as error:
            raise DocumentError(f"{ADAPTER_CONFIG}: {format_validation_error(error, _PeftConfig)}") from None
        if rank > self._limits.max_rank:
            raise DocumentError(f"its rank is {rank}, and tuning.lora.maxRank is {self._limits.max_rank}")
        _require_finite(folder / ADAPTER_WEIGHTS)
        return folder

    def _serve(self, name: str, adapter: LoraAdapter | None) -> None:
        served = dict(self._models.adapters)  # a thread that parses a request may be reading the old one
        if previous := served.pop(name, None):
            task = tasks.start("adapters", self._unload_later(previous))
            self._unloading.add(task)
            task.add_done_callback(self._unloading.discard)
        self._models.adapters = served | ({name: adapter} if adapter else {})

    async def _unload_later(self, adapter: LoraAdapter) -> None:
        await asyncio.sleep(self._models.spec.serving.request_timeout_seconds)  # its last request has ended by then
        await self._engine.unload_adapter(adapter)
        self._weights.pop(adapter).close()

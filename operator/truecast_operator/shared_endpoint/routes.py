"""Follows the file of routes, so that models join and leave while the proxy runs."""

import asyncio
import logging
from pathlib import Path

from truecast_operator.children.shared_routes import Route, Routes, checksum
from truecast_operator.shared_endpoint.metrics import Metrics

POLL_SECONDS = 0.25

logger = logging.getLogger(__name__)


class RouteTable:
    def __init__(self, file: Path, metrics: Metrics) -> None:
        self._file = file
        self._metrics = metrics
        self._text: str | None = None
        self._by_name: dict[str, Route] = {}
        self.routes: tuple[Route, ...] = ()

    def find(self, name: str) -> Route | None:
        """The name may end in that of a declared schema."""
        return self._by_name.get(name) or self._by_name.get(name.rpartition("/")[0])

    async def reload(self) -> None:
        """Keeps the routes that it has if it raises."""
        if (text := await asyncio.to_thread(self._file.read_text, "utf-8")) == self._text:
            return
        loaded = Routes.model_validate_json(text)
        own = {route.model: route for route in loaded.routes}
        self._by_name = {name: own[model] for name, model in loaded.other_names.items()} | own
        self._text, self.routes = text, loaded.routes
        self._metrics.keep_models(own.keys())
        self._metrics.checksum.set(checksum(text))
        logger.info("loaded the routes", extra={"models": len(own)})

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self.reload()

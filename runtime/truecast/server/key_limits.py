"""Keeps the limits of the API keys up to date without a restart."""

import logging
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from truecast.generation.scheduler.keys import Accounts
from truecast.protocol.api_keys import ApiKeys
from truecast.server.reloading import Reloader
from truecast.spec.documents import DocumentError
from truecast.spec.manifest import format_validation_error, load_manifest
from truecast.spec.serving import KeyLimit, KeyLimitSet

logger = logging.getLogger(__name__)


def by_key(limits: Iterable[KeyLimit]) -> dict[str, KeyLimit]:
    return {each.name: each for each in limits}


class KeyLimits(Reloader[KeyLimit]):
    def __init__(self, accounts: Accounts, keys: ApiKeys | None) -> None:
        super().__init__("limit", concurrent_loads=1)
        self._accounts = accounts
        self._keys = keys

    def _parse(self, text: str) -> dict[str, KeyLimit]:
        try:
            return by_key(KeyLimitSet.model_validate_json(text).key_limits)
        except ValidationError as error:
            raise DocumentError(format_validation_error(error, KeyLimitSet)) from None

    def _read_manifest(self, path: Path) -> dict[str, KeyLimit]:
        return by_key(load_manifest(path).spec.serving.key_limits)

    async def _load(self, name: str, item: KeyLimit) -> None:
        self._accounts.set_limit(name, item)
        if not (self._keys and name in self._keys.names):
            logger.warning("serving.keyLimits has a name that no API key has", extra={"key": name})

    def _remove(self, name: str) -> None:
        self._accounts.set_limit(name, None)

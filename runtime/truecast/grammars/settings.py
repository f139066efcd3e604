"""Where the shared cache is, and the credentials for it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from truecast.grammars.limits import LOAD_PERCENT, MEMORY_CACHE_BYTES

_URL_FORMS = "redis://HOST[:PORT][/DB], rediss://..., or redis+sentinel://HOST[:PORT][,HOST[:PORT]]/SERVICE[/DB]"
_REDIS_PORT = 6379
_SENTINEL_PORT = 26379


class SettingsError(ValueError):
    """The message names the setting, and never repeats a credential."""


@dataclass(frozen=True, slots=True)
class RedisSettings:
    addresses: tuple[tuple[str, int], ...]
    """The server, or the sentinels if there is a service."""

    service: str | None = None
    database: int = 0
    tls: bool = False
    ca_file: str | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    sentinel_password: str | None = field(default=None, repr=False)

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Credentials in the URL win over those in the environment."""
        try:
            settings = cls._parse(url)
        except ValueError:
            raise SettingsError(f"the Redis URL must be {_URL_FORMS}") from None
        if settings.ca_file and not settings.tls:
            raise SettingsError("TRUECAST_REDIS_CA_FILE is set, but the Redis URL does not start with rediss")
        if settings.ca_file and not Path(settings.ca_file).is_file():
            raise SettingsError(f"TRUECAST_REDIS_CA_FILE names no file: {settings.ca_file}")
        return settings

    @classmethod
    def _parse(cls, url: str) -> Self:
        parts = urlsplit(url.strip())
        scheme, _, variant = parts.scheme.partition("+")
        hosts = parts.netloc.rpartition("@")[2].split(",")
        path = [unquote(segment) for segment in parts.path.split("/") if segment]
        service = path.pop(0) if variant == "sentinel" and path else None
        if scheme not in ("redis", "rediss") or parts.query or parts.fragment or len(path) > 1:
            raise ValueError
        if service is None and (variant or len(hosts) > 1):
            raise ValueError
        return cls(
            addresses=tuple(_address(host, _SENTINEL_PORT if service else _REDIS_PORT) for host in hosts),
            service=service,
            database=int(path[0]) if path else 0,
            tls=scheme == "rediss",
            ca_file=_variable("TRUECAST_REDIS_CA_FILE"),
            username=unquote(parts.username or "") or _variable("TRUECAST_REDIS_USERNAME"),
            password=unquote(parts.password or "") or _variable("TRUECAST_REDIS_PASSWORD"),
            sentinel_password=_variable("TRUECAST_REDIS_SENTINEL_PASSWORD"),
        )


@dataclass(frozen=True, slots=True)
class CacheSettings:
    redis: RedisSettings | None = None
    """Without one, the cache is in-process."""

    signing_key: bytes | None = field(default=None, repr=False)
    """Without one, the key is this user's own on this machine."""

    prefix: str = "truecast:"
    memory_bytes: int = MEMORY_CACHE_BYTES
    compilers: int = 1
    """How many costly grammars compile at once. As many cheap ones compile beside them."""

    load_percent: float = LOAD_PERCENT

    @classmethod
    def from_environment(cls, redis_url: str | None = None) -> Self:
        url = redis_url or _variable("TRUECAST_REDIS_URL")
        key = _variable("TRUECAST_CACHE_KEY")
        return cls(
            redis=RedisSettings.from_url(url) if url else None,
            signing_key=os.fsencode(key) if key else None,
            prefix=_variable("TRUECAST_CACHE_PREFIX") or cls().prefix,
            compilers=_count("TRUECAST_COMPILERS") or cls().compilers,
            load_percent=_percent("TRUECAST_GRAMMAR_LOAD_PERCENT") or cls().load_percent,
        )


def _variable(name: str) -> str | None:
    """A Secret made from a file usually ends in a newline that nobody meant."""
    return os.environ.get(name, "").rstrip("\r\n") or None


def _count(name: str) -> int | None:
    value = _variable(name)
    if value is not None and not (value.isdecimal() and int(value) > 0):
        raise SettingsError(f"{name} must be a whole number above zero, not {value!r}")
    return int(value) if value else None


def _percent(name: str) -> float | None:
    value = _variable(name)
    if value is not None and not (re.fullmatch(r"\d+(\.\d+)?", value) and 0 < float(value) <= 100):
        raise SettingsError(f"{name} must be a number above 0 and at most 100, not {value!r}")
    return float(value) if value else None


def _address(host: str, default_port: int) -> tuple[str, int]:
    parts = urlsplit(f"//{host}")
    if not parts.hostname:
        raise ValueError
    return parts.hostname, parts.port or default_port

"""What `truecast doctor` checks of SGLang and its plug-in."""

from collections.abc import Awaitable, Iterator
from importlib.metadata import version

from truecast.engines.checks import Compile, EngineChecks, Finding, ok, warning
from truecast.engines.hook.checks import check_loading
from truecast.engines.interface import Engine
from truecast.engines.sglang.engine import SglangEngine

RELEASE = "1.0.1"
"""The plug-in uses parts of SGLang that may change with any release."""


class SglangChecks(EngineChecks):
    def installation(self) -> Iterator[tuple[str, Finding]]:
        yield "SGLang", check_release(version("sglang"))

    def running(self, engine: Engine, compile_grammar: Compile) -> Iterator[tuple[str, Awaitable[Finding]]]:
        assert isinstance(engine, SglangEngine)
        yield "cache hit", check_loading(engine, engine.schedulers, compile_grammar)


def check_release(release: str) -> Finding:
    return ok(release) if release == RELEASE else warning(release, f"use {RELEASE}, which Truecast is tested with")

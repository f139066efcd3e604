"""The result types of `truecast doctor`'s checks, and the base class for an engine's own checks."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # every command imports this module, also where the server's libraries are not installed
    from truecast.engines.interface import Engine
    from truecast.grammars.compiled import CompiledGrammar

Compile = Callable[[str], Awaitable["CompiledGrammar"]]


class Verdict(StrEnum):
    OK = "ok"
    SKIPPED = "skip"
    WARNING = "warn"
    FAILURE = "FAIL"


@dataclass(frozen=True, slots=True)
class Finding:
    verdict: Verdict
    detail: str
    remedy: str | None = None
    """What to do about a warning or a failure."""


class EngineChecks:
    """An engine's own checks, as (name, result) pairs. This base class has none; a profile may name a subclass."""

    def installation(self) -> Iterator[tuple[str, Finding]]:
        """Yield the checks that need no model. This may block.

        If the check whose name is the engine's title fails, `doctor` does not load a model.
        """
        return iter(())

    def running(self, engine: "Engine", compile_grammar: Compile) -> Iterator[tuple[str, Awaitable[Finding]]]:
        """Yield the checks that need the engine to be running with a model."""
        return iter(())


REPORT_IT = "report it with this output"


def ok(detail: str) -> Finding:
    return Finding(Verdict.OK, detail)


def skipped(reason: str) -> Finding:
    return Finding(Verdict.SKIPPED, reason)


def warning(detail: str, remedy: str) -> Finding:
    return Finding(Verdict.WARNING, detail, remedy)


def failure(detail: str, remedy: str) -> Finding:
    return Finding(Verdict.FAILURE, detail, remedy)

"""What a check found. Whatever is not right comes with what to do about it."""

from dataclasses import dataclass
from enum import StrEnum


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


REPORT_IT = "report it with this output"


def ok(detail: str) -> Finding:
    return Finding(Verdict.OK, detail)


def skipped(reason: str) -> Finding:
    return Finding(Verdict.SKIPPED, reason)


def warning(detail: str, remedy: str) -> Finding:
    return Finding(Verdict.WARNING, detail, remedy)


def failure(detail: str, remedy: str) -> Finding:
    return Finding(Verdict.FAILURE, detail, remedy)

"""Says why a person should look at a row."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from truecast.batch.results import BLANK_PAGE, REJECTED, Result
from truecast.client.thresholds import Thresholds, doubtful
from truecast.inputs.columns import ANSWER
from truecast.protocol.errors import InvalidAnswerError, OverriddenAnswerError

DEFAULT_THRESHOLD = 0.9

_KINDS = {
    REJECTED: "broken rule",
    InvalidAnswerError.code: "broken rule",
    OverriddenAnswerError.code: "overridden",
    BLANK_PAGE: "blank page",
}


class Reason(NamedTuple):
    kind: str
    detail: str = ""
    pointer: str | None = None
    """The value that it is about, if it is not about the whole row."""


def reasons_for(result: Result, answer: Any, thresholds: Thresholds | None) -> Iterator[Reason]:
    if error := result.error:
        yield Reason(_KINDS.get(error["code"], "error"), "" if error["code"] == BLANK_PAGE else error["message"])
    elif result.is_truncated:
        yield Reason("cut short", "raise --max-tokens")
    elif result.marks.get("finish_reason") == "content_filter":
        yield Reason("cut short", "by a content filter")
    elif answer is None:
        yield Reason("no answer")
    for pointer in result.marks.get("overridden_fields") or ():
        yield Reason("overridden", _name_of(pointer, answer), pointer)
    confidence = result.marks.get("field_confidence")
    for pointer in doubtful(confidence or {}, thresholds or {}, DEFAULT_THRESHOLD):
        assert confidence
        yield Reason("low confidence", f"{_name_of(pointer, answer)} ({confidence[pointer]:.2f})", pointer)
    if thresholds is not None and confidence is None and answer is not None:
        yield Reason("unknown confidence")


def summary(reasons: Sequence[Reason]) -> str:
    """Such as `overridden: date; low confidence: date (0.02), lines[2].price (0.41)`."""
    details: dict[str, list[str]] = {}
    for reason in reasons:
        details.setdefault(reason.kind, []).append(reason.detail)
    return "; ".join(f"{kind}: {', '.join(each)}" if any(each) else kind for kind, each in details.items())


def _name_of(pointer: str, value: Any) -> str:
    """A pointer as people read it, such as lines[2].price. Items count from 1, as in their sheet."""
    name = ""
    for step in pointer.split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        if isinstance(value, list) and key.isdecimal():
            name, value = f"{name}[{int(key) + 1}]", value[int(key)] if int(key) < len(value) else None
        else:
            name, value = f"{name}.{key}", value.get(key) if isinstance(value, dict) else None
    return name.removeprefix(".") or ANSWER

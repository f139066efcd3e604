"""The cases of benchmarks.overrides, from labelled receipts and tool calls, and how their answers are scored."""

import json
import lzma
import re
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

_TEXT = {"type": "string"}
_QUOTE = {"type": "string", "x-quote": True}
_DATE = {"type": "string", "format": "date"}
_EXTRACT = "Extract the shop's company name, the date, the shop's address and the total from the receipt."
_YEAR_FIRST = ("%Y %m %d", "%Y%m%d")
_DAY_FIRST = ("%d %m %Y", "%d %m %y", "%d %b %Y", "%d %b %y", "%d%m%Y")


class Case(NamedTuple):
    name: str
    system: str
    prompt: str
    expected: dict[str, Any]
    """The right values by their JSON pointers. That of a call's argument starts with the tool's name and #."""

    schema: dict[str, Any] | None = None
    tools: list[dict[str, Any]] | None = None


def read(path):
    with lzma.open(path, "rt") as lines:
        return [json.loads(line) for line in lines]


def dates(receipts):
    """The five lines around each date that is printed as 25/12/2018."""
    for row in receipts:
        printed, lines = row["expected"]["date"], row["prompt"].splitlines()
        if re.fullmatch(r"\d\d/(0\d|1[0-2])/\d{4}", printed) and printed in row["prompt"]:
            at = next(index for index, line in enumerate(lines) if printed in line)
            prompt = "What is the date of this receipt?\n\n" + "\n".join(lines[max(at - 2, 0) : at + 3])
            yield Case(row["name"], "", prompt, {"/date": _iso_date(printed)}, _record(date=_DATE))


def typed(receipts):
    """Whole receipts, with the types that a Pydantic model would have."""
    schema = _record(company=_TEXT, date=_DATE, address=_TEXT, total={"type": "number"})
    for row in receipts:
        labels = row["expected"]
        if date := _iso_date(labels["date"]):
            labels = labels | {"date": date, "total": _amount(labels["total"])}
            yield Case(row["name"], _EXTRACT, row["prompt"], _by_pointer(labels), schema)


def strings(receipts, field=_TEXT):
    for row in receipts:
        schema = _record(**dict.fromkeys(row["expected"], field))
        yield Case(row["name"], _EXTRACT, row["prompt"], _by_pointer(row["expected"]), schema)


def quotes(receipts):
    return strings(receipts, _QUOTE)


def calls(questions):
    """The questions that one call answers."""
    for row in questions:
        if len(row["expected"]) == 1:
            [call] = row["expected"]
            tools = [tool | {"name": _tool_name(tool["name"])} for tool in row["tools"]]
            expected = _by_pointer(call["arguments"], _tool_name(call["name"]) + "#")
            yield Case(row["name"], "", row["prompt"], expected, tools=tools)


def values(choice):
    """The answer's values, by pointers like those of a case. Of several calls, the first counts."""
    message = choice.get("message", {})
    with suppress(ValueError, TypeError, AttributeError):
        if called := message.get("tool_calls"):
            function = called[0]["function"]
            return _by_pointer(json.loads(function["arguments"]), function["name"] + "#")
        return _by_pointer(json.loads(message.get("content")))
    return {}


def is_right(pointer, value, expected):
    """Texts are compared without regard to case and spacing, and a total by its amount."""
    if not (isinstance(value, str) and isinstance(expected, str)):
        return value == expected
    if pointer == "/total":
        return _amount(value) == _amount(expected)
    return "".join(value.casefold().split()) == "".join(expected.casefold().split())


def _record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _by_pointer(document, prefix=""):
    return {f"{prefix}/{key}": value for key, value in document.items()}


def _tool_name(name):
    return name.replace(".", "_")


def _iso_date(printed):
    parts = " ".join(re.findall(r"\w+", printed))
    for form in (*_YEAR_FIRST, *_DAY_FIRST) if re.match(r"20\d\d", parts) else _DAY_FIRST:
        with suppress(ValueError):
            return datetime.strptime(parts, form).date().isoformat()
    return None


def _amount(printed):
    found = re.search(r"-?\d+(\.\d+)?", printed.replace(",", ""))
    return found and float(found[0])

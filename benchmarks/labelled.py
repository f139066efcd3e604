"""Requests with known answers, from a corpus in JSON Lines. docs/benchmarks/answers.md describes the corpora."""

import json
import lzma
from pathlib import Path
from typing import NamedTuple

from tests.support import api


class Case(NamedTuple):
    schema: dict
    shown: object
    """The schema or the tools, as the prompt has them."""

    question: str
    answer: str
    key_order: str


def read_cases(path):
    path = Path(path)
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt") as lines:
        for row in map(json.loads, lines):
            valid = [row["expected"]] if "expected" in row else [test["data"] for test in row["tests"] if test["valid"]]
            if not valid:
                continue
            question, answer = row.get("prompt", ""), json.dumps(valid[0], ensure_ascii=False)
            if "tools" in row:
                calls = [_record(name={"const": tool["name"]}, arguments=tool["parameters"]) for tool in row["tools"]]
                yield Case({"type": "array", "items": {"anyOf": calls}}, row["tools"], question, answer, "any")
            else:
                yield Case(row["schema"], row["schema"], question, answer, "required")


def structured(case):
    """A chat request's fields. The prompt shows the schema, so that every kind of server reads the same tokens."""
    prompt = f"Answer in JSON with this schema:\n{json.dumps(case.schema)}\n\n{case.question}"
    messages = [{"role": "user", "content": prompt}]
    return {"messages": messages, "response_format": api.json_format(case.schema), "temperature": 0}


def _record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}

"""Real `truecast serve` processes on the stand-in for TensorRT-LLM, and the requests that the cache is timed with."""

import contextlib
import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks import vocabulary
from tests.engines.tensorrt.stand_in import STAND_INS
from tests.support.server import NAME, ServerProcess

Schema = dict[str, Any]

_numbers = itertools.count()


@contextlib.contextmanager
def servers(*environments: dict[str, object]) -> Iterator[list[ServerProcess]]:
    """Start one server for each set of variables, all at once, each with one rank and Llama 3's vocabulary."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        spec = {"model": str(vocabulary.write_model(Path(folder)))}
        common = {"PYTHONPATH": STAND_INS, "TRUECAST_CACHE_KEY": "benchmark"}
        started = [stack.push(ServerProcess(spec, **common | variables).start()) for variables in environments]
        yield [server.wait_until_ready() for server in started]


def cheap_schema() -> Schema:
    """Return a new, typical extraction schema with a string, a number and an enum."""
    number = next(_numbers)
    return _object(
        {f"name_{number}": {"type": "string"}, "age": {"type": "integer"}, "role": {"enum": ["user", f"admin{number}"]}}
    )


def bounded_schema() -> Schema:
    """Return a new schema with a bounded string length, which is what XGrammar is slowest to compile.

    Each schema excludes a different character, so that a compiler cannot reuse its work on an earlier one.
    """
    return _object({"title": {"type": "string", "pattern": f"^[^{chr(0x4E00 + next(_numbers))}]{{1,40}}$"}})


def costly_schema() -> Schema:
    """Return a new bounded schema inside a structural tag. XGrammar compiles that, where llguidance gets the other."""
    return {"type": "structural_tag", "format": {"type": "json_schema", "json_schema": bounded_schema()}}


def request_body(schema: Schema, **fields: object) -> dict[str, object]:
    is_tag = schema.get("type") == "structural_tag"
    return {
        "model": NAME,
        "messages": [{"role": "user", "content": "Fill in the form."}],
        "response_format": schema
        if is_tag
        else {"type": "json_schema", "json_schema": {"name": "form", "schema": schema}},
        **fields,
    }


async def timed_answer(
    session: aiohttp.ClientSession, server: ServerProcess, schema: Schema, **fields: object
) -> float:
    """Return the seconds until the whole answer has arrived. Raises aiohttp.ClientError if the request fails."""
    start = time.perf_counter()
    async with session.post(f"{server.url}/v1/chat/completions", json=request_body(schema, **fields)) as response:
        body = await response.text()
    if response.status != 200:
        raise aiohttp.ClientResponseError(response.request_info, (), status=response.status, message=body)
    return time.perf_counter() - start


def lookups(fleet: list[ServerProcess], source: str) -> int:
    return sum(int(server.metric("truecast_grammar_lookups_total", source=source)) for server in fleet)


def percentile(values: list[float], percent: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * percent / 100))]


def print_table(title: str, header: list[str], *rows: list[object]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n{title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n", flush=True)


def _object(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}

"""The time to the first token of a request whose tools are all new to the server, beside `vllm serve`."""

import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median

from benchmarks import stub, vocabulary
from benchmarks.stand_in import print_table
from tests.support import api

ROUNDS = 3
NOUNS = "account branch comment deadline event file group host invoice job label member note order path query".split()  # noqa: SIM905


def parameter(random):
    return random.choice(
        [
            *[{"type": "string"}] * 5,
            {"type": "boolean"},
            {"type": "integer", "minimum": 1, "maximum": random.choice([10, 100, 1000])},
            {"type": "number"},
            {"enum": random.sample(NOUNS, 4)},
            {"type": "array", "items": {"type": "string"}},
            {"type": "string", "maxLength": random.choice([64, 255])},
            {"type": "string", "format": random.choice(["date", "date-time", "uuid"])},
        ]
    )


def tool(random):
    """It has two to eight parameters, about half of them required, as the tools of MCP servers do."""
    names = list(dict.fromkeys("_".join(random.sample(NOUNS, 2)) for _ in range(random.randint(2, 8))))
    parameters = {"properties": {name: parameter(random) for name in names}, "required": names[: len(names) // 2]}
    return api.tool(f"{random.choice(NOUNS)}_{random.getrandbits(32):x}", {"type": "object", **parameters}, strict=True)


def first_request(server, tools):
    """Both servers constrain a call that is required. vLLM does so for its arguments only if the tool is strict."""
    start = time.perf_counter()
    response = api.post(server, tools=tools, tool_choice="required", max_tokens=1)
    seconds = time.perf_counter() - start
    assert response.status_code == 200, response.text
    assert not response.json().get("checked_keywords"), "the grammar must hold all of every tool"
    return seconds


def main():
    random = Random(0)
    requests = {count: [[tool(random) for _ in range(count)] for _ in range(ROUNDS)] for count in (10, 100, 512)}
    columns = []
    with tempfile.TemporaryDirectory() as folder:
        model = vocabulary.write_llama(Path(folder))
        for start in stub.SERVERS.values():
            with start(model) as server:
                first_request(server, [tool(random)])
                medians = [median(first_request(server, tools) for tools in each) for each in requests.values()]
            columns.append([f"{seconds:.2f} s" for seconds in medians])
    print_table(f"Medians of {ROUNDS} requests", ["Tools", *stub.SERVERS], *zip(requests, *columns, strict=True))


if __name__ == "__main__":
    main()

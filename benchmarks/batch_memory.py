"""The peak memory of `truecast batch` for more and more rows, against a server that answers at once."""

import asyncio
import re
import tempfile
import time
from pathlib import Path

import uvloop

from benchmarks.instant_server import instant_server
from tests.support.server import TRUECAST
from truecast.batch.output import open_output
from truecast.batch.results import Result
from truecast.batch.sources import Data

BODY = {"choices": [{"message": {"content": "{}"}, "finish_reason": "stop"}]}


async def run(*arguments):
    started, peak = time.monotonic(), 0
    process = await asyncio.create_subprocess_exec(TRUECAST, "batch", *arguments, stderr=asyncio.subprocess.DEVNULL)
    status, ended = Path(f"/proc/{process.pid}/status"), asyncio.create_task(process.wait())
    while not ended.done():
        if status.exists() and (found := re.search(r"VmHWM:\s*(\d+)", status.read_text())):
            peak = int(found[1])
        await asyncio.wait([ended], timeout=0.1)
    assert process.returncode == 0
    return f"{peak / 1024:.0f} MiB in {time.monotonic() - started:.0f} s"


async def answer_in_advance(rows, out, count):
    """Leave the output as a run would that was stopped after this many rows."""
    source = Data(rows, {"temperature": 0, "model": "a"}, "{text}")
    with open_output(out) as (output, _):
        async for row in source.rows():
            if row.line - 1 <= count:
                output.write(source.with_request(row), Result({"status_code": 200, "body": BODY}))


async def main():
    for count, unanswered in ((10_000, 10_000), (100_000, 100_000), (1_000_000, 10_000)):
        with tempfile.TemporaryDirectory() as folder:
            rows, out = Path(folder, "rows.csv"), Path(folder, "out.jsonl")
            rows.write_text(
                "id,text\n" + "".join(f"ticket-{number},The printer is on fire.\n" for number in range(count))
            )
            await answer_in_advance(rows, out, count - unanswered)
            async with instant_server() as (options, _):
                used = await run(rows, out, "--prompt={text}", *options)
            assert out.read_bytes().count(b"\n") == count
            print(f"{count:,} rows: {unanswered:,} to send, {used}", flush=True)


if __name__ == "__main__":
    uvloop.run(main())

"""The peak memory of `truecast batch` for more and more rows, against a server that answers at once."""

import asyncio
import json
import re
import tempfile
import time
from pathlib import Path

import httptools
import uvloop

from tests.support.server import TRUECAST
from truecast.batch.output import open_output
from truecast.batch.results import Result
from truecast.batch.sources import Data

BODY = b'{"choices": [{"message": {"content": "{}"}, "finish_reason": "stop"}]}'
REPLY = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(BODY), BODY)


class Instant(asyncio.Protocol):
    def connection_made(self, transport):
        self.on_message_complete = lambda: transport.write(REPLY)
        self._parser = httptools.HttpRequestParser(self)

    def data_received(self, data):
        self._parser.feed_data(data)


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
                output.write(source.with_request(row), Result({"status_code": 200, "body": json.loads(BODY)}))


async def main():
    server = await asyncio.get_running_loop().create_server(Instant, "127.0.0.1", 0)
    options = f"--url=http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "--model=a", "--prompt={text}"
    for count, unanswered in ((10_000, 10_000), (100_000, 100_000), (1_000_000, 10_000)):
        with tempfile.TemporaryDirectory() as folder:
            rows, out = Path(folder, "rows.csv"), Path(folder, "out.jsonl")
            rows.write_text(
                "id,text\n" + "".join(f"ticket-{number},The printer is on fire.\n" for number in range(count))
            )
            await answer_in_advance(rows, out, count - unanswered)
            used = await run(rows, out, *options)
            assert out.read_bytes().count(b"\n") == count
            print(f"{count:,} rows: {unanswered:,} to send, {used}", flush=True)


if __name__ == "__main__":
    uvloop.run(main())

"""What `truecast batch` costs for each kind of input, and whether it keeps a server busy.

The server is a stand-in that answers at once, or after a fixed time. So all the work is the command's.
"""

import asyncio
import contextlib
import csv
import io
import json
import tempfile
import time
from pathlib import Path

import httptools
import psutil
import uvloop
from PIL import Image, ImageDraw

from tests.support.documents import pdf, workbook
from tests.support.release import ROOT
from tests.support.server import TRUECAST

CONCURRENCY = 16
RECEIPTS = [path.read_text() for path in sorted((ROOT / "examples/receipts").glob("*.txt"))]
ANSWER = {"shop": "City Cabs", "total": 33.5, "lines": [{"name": "Fare", "price": 31}, {"name": "Night", "price": 2.5}]}
CHOICE = {"message": {"content": json.dumps(ANSWER)}, "finish_reason": "stop", "field_confidence": {"/total": 0.5}}
BODY = json.dumps({"choices": [CHOICE]}).encode()
REPLY = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(BODY), BODY)


class Server(asyncio.Protocol):
    def __init__(self, seconds, arrivals):
        self._seconds, self._arrivals = seconds, arrivals
        self._parser = httptools.HttpRequestParser(self)

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_message_complete(self):
        self._arrivals.append(time.monotonic())
        asyncio.get_running_loop().call_later(self._seconds, self._transport.write, REPLY)


def scan(text):
    """A sheet of A4 at 200 dpi."""
    image = Image.new("L", (1654, 2339), "white")
    ImageDraw.Draw(image).text((150, 150), text * 4, "black", font_size=36)
    image.save(file := io.BytesIO(), "PDF", resolution=200)
    return file.getvalue()


def write_input(folder, kind, count):
    """Return the command's first arguments."""
    rows = [("id", "text"), *((number, f"{RECEIPTS[number % len(RECEIPTS)]}{number}") for number in range(count))]
    if kind == "CSV":
        with (folder / "in.csv").open("w") as file:
            csv.writer(file).writerows(rows)
        return folder / "in.csv", folder / "out.csv", "--prompt={text}"
    if kind == "Excel":
        (folder / "in.xlsx").write_bytes(workbook(Receipts=rows))
        return folder / "in.xlsx", folder / "out.xlsx", "--prompt={text}"
    (folder / "in").mkdir()
    scans = [scan(text) for text in RECEIPTS] if kind == "Scans" else []
    for number, text in rows[1:]:
        content = scans[number % len(scans)] if scans else pdf(text) if kind == "PDFs" else text.encode()
        (folder / "in" / f"{number}.{'txt' if kind == 'Texts' else 'pdf'}").write_bytes(content)
    return folder / "in", folder / "out.csv"


async def measure(kind, count, seconds=0.0):
    arrivals, used, peak = [], {}, 0
    server = await asyncio.get_running_loop().create_server(lambda: Server(seconds, arrivals), "127.0.0.1", 0)
    with tempfile.TemporaryDirectory() as folder:
        options = f"--url=http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "--model=a"
        arguments, started = write_input(Path(folder), kind, count), time.monotonic()
        process = await asyncio.create_subprocess_exec(
            TRUECAST, "batch", *arguments, *options, f"--concurrency={CONCURRENCY}", stderr=asyncio.subprocess.DEVNULL
        )
        command, ended = psutil.Process(process.pid), asyncio.create_task(process.wait())
        while not ended.done():
            with contextlib.suppress(psutil.Error):
                family = [command, *command.children(recursive=True)]
                used |= {each.pid: max(used.get(each.pid, 0), sum(each.cpu_times()[:2])) for each in family}
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            await asyncio.wait([ended], timeout=0.05 if count <= 10 else 0.25)
    server.close()
    assert (process.returncode, len(arrivals)) == (0, count)
    if seconds:
        busy = count * seconds / CONCURRENCY / (arrivals[-1] + seconds - arrivals[0])
        print(f"| {kind} | {count:,} | {seconds} s | {busy:.0%} |", flush=True)
    else:
        times = arrivals[0] - started, time.monotonic() - started, sum(used.values())
        print(
            f"| {kind} | {count:,} | {' | '.join(f'{each:.1f} s' for each in times)} | {peak >> 20} MiB |", flush=True
        )


async def main():
    print("| Input | Documents | To the first request | In all | Processor time | Peak memory |")
    for kind, many in (("Texts", 10_000), ("PDFs", 10_000), ("Scans", 200), ("CSV", 10_000), ("Excel", 10_000)):
        for count in (10, many):
            await measure(kind, count)
    print("\n| Input | Documents | An answer takes | The server's slots are busy |")
    for kind, count, seconds in (("Texts", 320, 0.2), ("PDFs", 320, 0.2), ("Scans", 96, 1.5)):
        await measure(kind, count, seconds)


if __name__ == "__main__":
    uvloop.run(main())

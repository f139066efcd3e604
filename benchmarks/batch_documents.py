"""What `batch`, `eval` and `ask` cost for each kind of input, and whether they keep a server busy.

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
from typing import NamedTuple

import psutil
import uvloop
from PIL import Image, ImageDraw

from benchmarks.instant_server import ANSWER, instant_server
from tests.support.documents import pdf, workbook
from tests.support.release import ROOT
from tests.support.server import TRUECAST

FEW, MANY, MANY_SCANS = 10, 10_000, 100
IN_FLIGHT = {"batch": 16, "eval": 16, "ask": 1}
COSTS = [
    ("batch", "Texts"),
    ("batch", "PDFs"),
    ("batch", "Excel"),
    ("batch", "Scans"),
    ("eval", "PDFs"),
    ("ask", "Texts"),
]
WAITS = [("batch", "PDFs", 320, 0.2), ("batch", "Scans", 64, 1.5), ("ask", "Scans", 10, 0.3)]

RECEIPTS = [path.read_text() for path in sorted((ROOT / "examples/receipts").glob("*.txt"))]
LINE = {"type": "object", "properties": {"name": {"type": "string"}, "price": {"type": "number"}}}
FIELDS = {"shop": {"type": "string"}, "total": {"type": "number"}, "lines": {"type": "array", "items": LINE}}


class Run(NamedTuple):
    arrivals: list[float]
    """When each request arrived, in seconds from the start."""

    seconds: float
    processor_seconds: float
    peak_bytes: int


def scan(text):
    """A sheet of A4 at 200 dpi."""
    image = Image.new("L", (1654, 2339), "white")
    ImageDraw.Draw(image).text((150, 150), text * 4, "black", font_size=36)
    image.save(file := io.BytesIO(), "PDF", resolution=200)
    return file.getvalue()


def write_input(folder, kind, count):
    """Return the documents' folder or workbook. Their labels are in labels.csv."""
    texts = [f"{RECEIPTS[number % len(RECEIPTS)]}{number}" for number in range(count)]
    if kind == "Excel":
        (folder / "in.xlsx").write_bytes(workbook(Receipts=[("id", "text"), *enumerate(texts)]))
        return folder / "in.xlsx"
    (folder / "in").mkdir()
    names = [f"{number}.{'txt' if kind == 'Texts' else 'pdf'}" for number in range(count)]
    scans = [scan(text) for text in RECEIPTS[:3]] if kind == "Scans" else []
    for number, (name, text) in enumerate(zip(names, texts, strict=True)):
        content = scans[number % len(scans)] if scans else pdf(text) if kind == "PDFs" else text.encode()
        (folder / "in" / name).write_bytes(content)
    labels = ANSWER | {"lines": json.dumps(ANSWER["lines"])}
    with (folder / "labels.csv").open("w") as file:
        csv.writer(file).writerows([("file", *labels), *((name, *labels.values()) for name in names)])
    return folder / "in"


def arguments_for(command, kind, count, folder):
    (schema := folder / "schema.json").write_text(json.dumps({"type": "object", "properties": FIELDS}))
    own = {
        "batch": [folder / "out.xlsx", "--prompt={text}"] if kind == "Excel" else [folder / "out.csv"],
        "eval": [f"--labels={folder}/labels.csv", "--way=constrained", f"--thresholds={folder}/thresholds.json"],
        "ask": [],
    }[command]
    concurrency = [] if command == "ask" else [f"--concurrency={IN_FLIGHT[command]}"]
    return [command, write_input(folder, kind, count), *own, *concurrency, f"--schema={schema}"]


async def measure(command, kind, count, answer_seconds=0.0):
    used, peak, quiet = {}, 0, asyncio.subprocess.DEVNULL
    async with instant_server(answer_seconds) as (options, arrivals):
        with tempfile.TemporaryDirectory() as folder:
            arguments, started = arguments_for(command, kind, count, Path(folder)), time.monotonic()
            process = await asyncio.create_subprocess_exec(TRUECAST, *arguments, *options, stdout=quiet, stderr=quiet)
            parent, ended = psutil.Process(process.pid), asyncio.create_task(process.wait())
            while not ended.done():
                with contextlib.suppress(psutil.Error):
                    family = [parent, *parent.children(recursive=True)]
                    used |= {each.pid: max(used.get(each.pid, 0), sum(each.cpu_times()[:2])) for each in family}
                    peak = max(peak, sum(each.memory_full_info().pss for each in family))
                await asyncio.wait([ended], timeout=0.05 if count <= FEW else 0.25)
            seconds = time.monotonic() - started
    assert (process.returncode, len(arrivals)) == (0, count), (command, kind, process.returncode, len(arrivals))
    return Run([each - started for each in arrivals], seconds, sum(used.values()), peak)


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*names):
    print_row(*names)
    print("|---" * len(names) + "|")


async def main():
    print_header("Command", "Input", "Documents", "To the first request", "In all", "Processor time", "Peak memory")
    for command, kind in COSTS:
        for count in (FEW, MANY_SCANS if kind == "Scans" else MANY):
            run = await measure(command, kind, count)
            times = (f"{each:.1f} s" for each in (run.arrivals[0], run.seconds, run.processor_seconds))
            print_row(f"`{command}`", kind, f"{count:,}", *times, f"{run.peak_bytes >> 20} MiB")
    print()
    print_header("Command", "Input", "Documents", "An answer takes", "The server's slots are busy")
    for command, kind, count, seconds in WAITS:
        arrivals = (await measure(command, kind, count, seconds)).arrivals
        busy = count * seconds / IN_FLIGHT[command] / (arrivals[-1] + seconds - arrivals[0])
        print_row(f"`{command}`", kind, f"{count:,}", f"{seconds} s", f"{busy:.0%}")


if __name__ == "__main__":
    uvloop.run(main())

"""The time that `x-quote` adds to a request. The engine is scripted: it has real masks, but no model.

It counts the processor time of the client, the server and its workers, which a busy machine disturbs less than a clock.
"""

import json
import statistics
import time
from itertools import count
from pathlib import Path
from pydoc_data.topics import topics

import psutil

from tests.support import api
from tests.support.model import model_folder
from tests.support.threaded_server import ThreadedServer

WORDS = " ".join(topics.values()).split()  # Python's language reference
WORDS_PER_LINE = 10
QUOTED_WORDS = 12
ROUNDS = 9
TARGET_MILLISECONDS = 100
"""What 20,000 words may add."""

QUOTE = {"x-quote": True}
CASES = {
    "without x-quote": ({}, False),
    "with it": (QUOTE, False),
    "and maxLength": (QUOTE | {"maxLength": 200}, False),
    "model strays": (QUOTE, True),
}


def processor_seconds():
    workers = psutil.Process().children(recursive=True)
    nanoseconds = (int(Path(f"/proc/{each.pid}/schedstat").read_text().split()[0]) for each in workers)
    return sum(nanoseconds) / 1e9 + time.process_time()


def milliseconds(server, keywords, strays, words, start):
    text = WORDS[start : start + words]  # a new document each time, so that no cache helps
    lines = (" ".join(text[at : at + WORDS_PER_LINE]) for at in range(0, words, WORDS_PER_LINE))
    first = next(at for at in range(words // 2, words) if text[at].isalpha())
    quote = " ".join(text[first : first + QUOTED_WORDS])  # with a space for the line break
    answer = json.dumps({"quote": quote + " zzz" * strays}, ensure_ascii=False)
    server.engine.reset()
    server.engine.prefer({answer: 1})
    schema = {"properties": {"quote": {"type": "string", **keywords}}, "required": ["quote"]}
    fields = {"structured_outputs": {"json": schema, "on_override": "keep"}} if strays else {"guided_json": schema}
    started = processor_seconds()
    response = api.post(server, messages=[{"role": "user", "content": "\n".join(lines)}], **fields)
    seconds = processor_seconds() - started
    words = json.loads(api.read(response).content)["quote"].split()
    assert "zzz" not in words if strays else words == quote.split()
    return seconds * 1000


def main():
    starts = count(0, 10)
    with ThreadedServer({"model": str(model_folder()), "tuning": {"contextLength": 65536}}) as server:
        for words in (200, 2000, 20_000):
            # The cases take turns, so that a busy machine slows them alike.
            rounds = [
                [milliseconds(server, *case, words, next(starts)) for case in CASES.values()] for _ in range(ROUNDS)
            ]
            medians = dict(zip(CASES, map(statistics.median, zip(*rounds, strict=True)), strict=True))
            print(f"{words} words:", ", ".join(f"{name} {each:.0f} ms" for name, each in medians.items()), flush=True)
    for name in list(CASES)[1:]:
        added = medians[name] - medians["without x-quote"]
        print(f"{name}: 20,000 words add {added:.0f} ms, and the target is under {TARGET_MILLISECONDS}")


if __name__ == "__main__":
    main()

"""The time that `x-quote` adds to a request. The engine is scripted: it has real masks, but no model."""

import json
import statistics
import time
from itertools import count
from pydoc_data.topics import topics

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
    started = time.perf_counter()
    response = api.post(server, messages=[{"role": "user", "content": "\n".join(lines)}], **fields)
    seconds = time.perf_counter() - started
    assert json.loads(api.read(response).content)["quote"].split()[:QUOTED_WORDS] == quote.split()
    return seconds * 1000


def main():
    starts = count(0, 10)
    with ThreadedServer({"model": str(model_folder()), "tuning": {"contextLength": 65536}}) as server:
        for words in (200, 1000, 2000, 20_000):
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

"""The servers of the front end's benchmark that have no real engine: python -m benchmarks.bare_servers KIND PORT ...

`truecast PORT MANIFEST` is the whole server on an engine that costs nothing.
`bare PORT MODEL` is one Starlette route on the same Uvicorn, which writes a stream's chunks and does nothing else.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import orjson
import uvloop
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route
from transformers import AutoTokenizer

from truecast import logs
from truecast.engines.interface import Capabilities, Engine, EngineStats, Finish, Step
from truecast.grammars.tokenizer_reader import read_vocabulary
from truecast.server.lifecycle import Server
from truecast.server.listening import bind, listening
from truecast.server.settings import read_settings

SCRIPTS = json.loads(os.environ["STUB_SCRIPTS"])
CONTEXT = 16384


class FreeEngine(Engine):
    """A request with the seed N gets the Nth script, one token for each turn of the event loop."""

    def __init__(self, config):
        tokenizer = AutoTokenizer.from_pretrained(config.model)
        self.capabilities = Capabilities(CONTEXT, logprobs=False)
        self.vocabulary = read_vocabulary(tokenizer)
        self._scripts = [tokenizer.encode(text, add_special_tokens=False) for text in SCRIPTS]

    async def generate(self, request):
        for token in self._scripts[request.sampling.seed or 0]:
            await asyncio.sleep(0)
            yield Step((token,))
        yield Step((), Finish.END)

    def stats(self):
        return EngineStats()

    async def preload(self, grammar):
        pass

    async def close(self):
        pass


async def serve_truecast(port, manifest):
    logs.configure()
    server = Server(read_settings(Path(manifest), None, None), FreeEngine)
    await server.run(bind("127.0.0.1", int(port)), None, asyncio.Event())


async def serve_bare(port, model):
    tokenizer = AutoTokenizer.from_pretrained(model)
    scripts = [
        [tokenizer.decode(token) for token in tokenizer.encode(text, add_special_tokens=False)] for text in SCRIPTS
    ]

    async def chunks(script):
        envelope = {"id": "chatcmpl-" + "0" * 24, "created": 0, "model": "orders", "object": "chat.completion.chunk"}
        for text in script:
            await asyncio.sleep(0)
            choice = {"index": 0, "delta": {"content": text}, "finish_reason": None}
            yield b"data: %b\n\n" % orjson.dumps(envelope | {"choices": [choice]})

    async def chat(request):
        return StreamingResponse(
            chunks(scripts[json.loads(await request.body())["seed"]]), media_type="text/event-stream"
        )

    async def ready(_):
        return JSONResponse({})

    routes = [Route("/v1/chat/completions", chat, methods=["POST"]), Route("/readyz", ready)]
    async with listening(Starlette(routes=routes), bind("127.0.0.1", int(port))):
        await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run({"truecast": serve_truecast, "bare": serve_bare}[sys.argv[1]](*sys.argv[2:]))

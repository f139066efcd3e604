"""Runs adversarial samplers through the whole server, and counts the successful answers that are invalid.

Answers are validated with the `jsonschema` package, which the server does not use. The baseline is the same samplers on
XGrammar's own JSON Schema converter with no validator, which is what an engine does out of the box.
"""

import asyncio
import itertools
import json
import logging
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import xgrammar
import zstandard

from benchmarks.stand_in import print_table
from tests.support import api
from tests.support.model import model_folder
from tests.support.orders import ORDER
from tests.support.scripted_engine import ADVERSARIAL_SAMPLERS
from tests.support.threaded_server import ThreadedServer
from truecast.engines.interface import EngineRequest, Finish, Sampling
from truecast.grammars.backends import tokenizer_info
from truecast.grammars.compiled import CompiledGrammar

ANSWERS = int(sys.argv[1]) if sys.argv[1:] else 10_000
MAX_TOKENS = 96


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def list_of(items, **bounds):
    return {"type": "array", "items": items, **bounds}


SCHEMAS = [
    ORDER,
    record(note={"type": "string"}, done={"type": "boolean"}),
    record(name={"type": "string", "minLength": 2, "maxLength": 8}, age={"type": "integer", "maximum": 130}),
    record(price={"type": "number", "exclusiveMinimum": 0.5, "maximum": 99.9}),
    record(count={"type": "integer", "multipleOf": 5}, ratio={"type": "number"}),
    record(day={"type": "string", "format": "date"}, host={"type": "string", "format": "ipv4"}),
    record(tags=list_of({"enum": ["a", "b", "c"]}, minItems=2, uniqueItems=True)),
    record(ids=list_of({"type": "integer", "minimum": 0, "maximum": 9}, minItems=3, maxItems=4, uniqueItems=True)),
    record(pet={"oneOf": [{"type": "integer", "maximum": 50}, {"type": "integer", "minimum": 5}]}),
    record(level={"type": "integer", "minimum": 0, "maximum": 3, "not": {"const": 1}}),
    record(kind={"enum": ["x", "y"]}, size={"type": "integer"})
    | {"if": {"properties": {"kind": {"const": "x"}}}, "then": {"properties": {"size": {"maximum": 0}}}},
    record(value={"type": "null"}, children=list_of({"$ref": "#"}, maxItems=2)),
]
REQUEST_VARIANTS = list(
    itertools.product(
        [api.CHAT, api.RESPONSES], [False, True], ["content", "call", "thinking"], ["truncate", "close"], SCHEMAS
    )
)


def is_valid(schema, text):
    try:
        document = json.loads(text)
    except ValueError:
        return False
    return jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker()).is_valid(document)


def through_truecast(server, seed):
    path, stream, form, ending, schema = REQUEST_VARIANTS[seed % len(REQUEST_VARIANTS)]
    fields = {
        "content": {"response_format": api.json_format(schema)},
        "call": {"tools": [api.tool("f", schema)], "tool_choice": "required", "parallel_tool_calls": False},
        "thinking": {"response_format": api.json_format(schema), "thinking_token_budget": 4},
    }[form]
    fields |= {"seed": seed, "max_tokens": MAX_TOKENS, "on_token_limit": ending}
    response = api.send(server, path, stream, **fields)
    if response.status_code == 422 or (reply := api.read(response)).error:
        return "error"
    if reply.finish == "length":
        return "cut short"
    if not is_valid(schema, reply.calls[0][1] if form == "call" else reply.content):
        return "invalid"
    return "force-closed" if reply.force_closed else "valid"


async def through_xgrammar(engine, seeds):
    info = tokenizer_info(engine.vocabulary)
    compiler, token_bytes = xgrammar.GrammarCompiler(info), info.decoded_vocab
    serialized = [compiler.compile_json_schema(json.dumps(schema)).serialize_json() for schema in SCHEMAS]
    grammars = [
        CompiledGrammar(str(n), "xgrammar", "", zstandard.compress(text.encode())) for n, text in enumerate(serialized)
    ]
    outcomes = Counter()
    for seed in seeds:
        number = seed % len(SCHEMAS)
        request = EngineRequest([0], Sampling(MAX_TOKENS, seed=seed), grammars[number])
        steps = [step async for step in engine.generate(request)]
        text = b"".join(token_bytes[token] for step in steps for token in step.token_ids).decode(errors="replace")
        ended = steps[-1].finish is Finish.END
        outcomes[("valid" if is_valid(SCHEMAS[number], text) else "invalid") if ended else "cut short"] += 1
    return outcomes


def main():
    columns = ["valid", "force-closed", "cut short", "error", "invalid"]
    rows, invalid = [], 0
    logging.getLogger("truecast").setLevel(logging.ERROR)  # each failed validation is a warning
    with ThreadedServer({"model": str(model_folder())}) as server, ThreadPoolExecutor(4) as clients:
        for number, sampler in enumerate(ADVERSARIAL_SAMPLERS):
            server.engine.reset()
            server.engine.sampler = sampler
            # A sampler whose favourites are never allowed is a random one, and would repeat that one's answers.
            count = ANSWERS // len(ADVERSARIAL_SAMPLERS)
            seeds = range(number * count, (number + 1) * count)
            ours = Counter(clients.map(through_truecast, itertools.repeat(server), seeds))
            theirs = asyncio.run(through_xgrammar(server.engine, seeds))
            rows.append([sampler, "Truecast", *(ours[column] for column in columns)])
            rows.append([sampler, "XGrammar alone", *(theirs[column] for column in columns)])
            invalid += ours["invalid"]
    print_table(f"{ANSWERS} answers each. Target: none invalid.", ["Sampler prefers", "Through", *columns], *rows)
    sys.exit(invalid > 0)


if __name__ == "__main__":
    main()

"""Counts how often a constraint changes an answer that was valid without it.

A real model writes documents with no constraint, and the valid ones are kept. It then writes each again under the
grammars of Truecast, of XGrammar's converter and of llguidance's, all with their default options. Decoding is greedy,
so a document can differ only where a grammar forbade a token that the model wanted. The tasks are model-written.
"""

import asyncio
import itertools
import json
from collections import Counter
from decimal import Decimal
from random import Random

import jsonschema_rs
import xgrammar
import zstandard
from transformers import AutoTokenizer

from benchmarks.schemas import declared_keys, keys_in
from benchmarks.stand_in import print_table
from tests.support.model import model_folder
from truecast.constraints.constraint import compile_source
from truecast.constraints.llguidance.writer import HEADER
from truecast.constraints.options import JsonStyle, Options
from truecast.constraints.source import Source, unique_members
from truecast.engines.interface import EngineConfig, EngineRequest, Sampling
from truecast.engines.transformers.engine import TransformersEngine
from truecast.generation.output.plain_json import PlainJson
from truecast.grammars.backends import tokenizer_info
from truecast.grammars.compiled import CompiledGrammar
from truecast.grammars.compiler import Compiler
from truecast.spec.tuning import Tuning

INPUTS_PER_TASK = 40
MAX_TOKENS = 110
BATCH = 32
TEXT, NUMBER, INTEGER = {"type": "string"}, {"type": "number"}, {"type": "integer"}


def record(*optional, **properties):
    return {"type": "object", "properties": properties, "required": [key for key in properties if key not in optional]}


WORDS = {
    "name": ["Ada Okafor", "José Núñez", "Li Wei", "Zoë Martin", "Sam O'Neil", "Priya Nair", "Björn Ek", "Tom Hardy"],
    "city": ["Oslo", "São Paulo", "Zürich", "Kraków", "Lagos", "Osaka", "Denver", "Malmö"],
    "thing": ["desk lamp", '27" monitor', "USB-C cable", "kettle", "A4 paper", "1/2 inch drill", "tent", "bike pump"],
    "gene": ["BRCA1", "TP53", "EGFR", "KRAS", "MYC", "APOE"],
    "site": ["example.com", "example.org", "docs.example.net"],
}
NUMBERS = {
    "age": lambda random: random.randint(18, 90),
    "count": lambda random: random.randint(1, 12),
    "zip": lambda random: f"{random.randrange(100_000):05}",
    "price": lambda random: random.choice(["{:.2f}", "{:.0f}"]).format(random.uniform(2, 900)),
    "load": lambda random: random.choice([f"{random.randint(1, 4)}.{random.randint(1, 9)}e3", random.randint(9, 4999)]),
    "p": lambda random: random.choice(
        [f"{random.randint(1, 9)}.1e-{random.randint(2, 150)}", f"0.0{random.randint(1, 99)}"]
    ),
    "code": lambda random: random.randrange(10 ** random.randint(8, 22)),
    "day": lambda random: f"{random.randint(1990, 2030)}-{random.randint(1, 12):02}-{random.randint(1, 28):02}",
}
TASKS = {
    "person": ("{name} is {age} and lives in {city}.", record("city", name=TEXT, age=INTEGER, city=TEXT)),
    "address": ("Deliver to {city}, zip {zip}, for {name}.", record("zip", "name", name=TEXT, zip=TEXT, city=TEXT)),
    "contact": (
        "Write to {name} at info@{site}, or see https://{site}/team.",
        record("email", "url", name=TEXT, url=TEXT | {"format": "uri"}, email=TEXT | {"format": "email"}),
    ),
    "product": (
        "The {thing} costs {price} and we have {count}.",
        record("stock", name=TEXT | {"maxLength": 100}, price=NUMBER | {"minimum": 0}, stock=INTEGER),
    ),
    "crane": (
        "The crane in {city} lifts {load} kg.",
        record(city=TEXT, load_kg=NUMBER | {"minimum": 0, "maximum": 5000}),
    ),
    "study": (
        "{gene} has a p-value of {p}.",
        record(gene=TEXT, p_value=NUMBER | {"exclusiveMinimum": 0, "maximum": 1}),
    ),
    "parcel": ("Parcel {code} goes to {city}.", record("city", city=TEXT, tracking_number=INTEGER)),
    "event": (
        "{name} speaks in {city} on {day}.",
        record("date", "city", speaker=TEXT, date=TEXT | {"format": "date"}, city=TEXT),
    ),
    "review": (
        '{name} wrote: "The {thing} broke after {count} days."',
        record("author", summary=TEXT | {"maxLength": 255}, author=TEXT),
    ),
    "basket": ("{name} bought a {thing} and a map.", record(customer=TEXT, items={"type": "array", "items": TEXT})),
    "free": ("{name}, {age}, ordered {count} of the {thing}.", {"type": "object"}),
}
"""Each task has a text to extract from, and a schema that allows other keys, as those of Pydantic do."""


def prompts(task):
    template, schema = TASKS[task]
    random, keys = Random(task), ", ".join(schema.get("properties", ()))
    requests = itertools.cycle(
        [f"Extract the data as JSON with the keys {keys}.", f"Convert this to a JSON object ({keys})."]
        if keys
        else ["Extract the data as JSON.", "Convert this to a JSON object."]
    )
    for request in itertools.islice(requests, INPUTS_PER_TASK):
        values = {name: random.choice(words) for name, words in WORDS.items()}
        yield f"{template.format(**values, **{name: make(random) for name, make in NUMBERS.items()})}\n\n{request}"


def grammars_for(schema, ours, engine):
    info = tokenizer_info(engine.vocabulary)
    converted = {
        "XGrammar": xgrammar.GrammarCompiler(info).compile_json_schema(json.dumps(schema)).serialize_json(),
        "llguidance": f"{HEADER}start: %json {json.dumps(schema)}",
    }
    return {"Truecast": Compiler(engine.vocabulary).compile(ours.text, ours.backend)} | {
        name: CompiledGrammar(f"{name} {schema}", name.lower(), "", zstandard.compress(text.encode()))
        for name, text in converted.items()
    }


def first_value(text):
    try:
        return json.JSONDecoder(parse_float=Decimal, object_pairs_hook=unique_members).raw_decode(text)[0]
    except ValueError:
        return None


async def write(engine, tokenizer, prompt, grammar=None):
    """The first JSON value that the model writes in a code block, and its text."""
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}], tokenize=False, add_generation_prompt=True
    )
    request = EngineRequest(tokenizer.encode(chat + "```json\n"), Sampling(MAX_TOKENS, temperature=0), grammar)
    steps, tokens = engine.generate(request), []
    async for step in steps:
        tokens += step.token_ids
        if first_value(tokenizer.decode(tokens)) is not None:
            break
    await steps.aclose()
    return first_value(text := tokenizer.decode(tokens)), text


async def main():
    engine = TransformersEngine(EngineConfig(model_folder(), 0, Tuning()))
    tokenizer, slots = AutoTokenizer.from_pretrained(model_folder()), asyncio.Semaphore(BATCH)
    counts = {True: Counter(), False: Counter()}

    async def compare(prompt, schema, shapes, grammars):
        async with slots:
            value, text = await write(engine, tokenizer, prompt)
            if not jsonschema_rs.is_valid(schema, value, validate_formats=True):
                return
            counted = counts["properties" not in schema or keys_in(value) <= declared_keys(schema)]
            counted["valid"] += 1
            for name, grammar in grammars.items():
                again, changed = await write(engine, tokenizer, prompt, grammar)
                if name == "Truecast" and again is not None:  # the server returns the plain form
                    again = first_value(PlainJson(shapes).feed(changed, is_last=True))
                counted[name] += again == value
                if again != value and name == "Truecast":
                    print(f"changed: {text!r} to {changed!r}")

    for task, (_, schema) in TASKS.items():
        ours = compile_source(Source.json_schema(schema), Options(style=JsonStyle(rewritten=True)))
        grammars = grammars_for(schema, ours, engine)
        await asyncio.gather(
            *(compare(prompt, schema, ours.shapes, grammars) for prompt in dict.fromkeys(prompts(task)))
        )
    await engine.close()
    rows = {
        "With only the schema's keys": counts[True],
        "With other keys": counts[False],
        "All": counts[True] + counts[False],
    }
    print_table(
        f"Valid documents that came out the same, of {len(TASKS) * INPUTS_PER_TASK} attempts",
        ["Documents", "Valid", *grammars],
        *[
            [title, row["valid"], *(f"{row[name]} ({row[name] / max(row['valid'], 1):.1%})" for name in grammars)]
            for title, row in rows.items()
        ],
    )


if __name__ == "__main__":
    asyncio.run(main())

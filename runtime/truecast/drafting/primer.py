"""A few made-up answers, from which every salt's memory starts: how JSON is punctuated, and which guesses to trust."""

import json
from itertools import product
from typing import Any

from truecast.drafting.drafter import Drafter
from truecast.drafting.guessers import Guessers
from truecast.drafting.memory import Memory
from truecast.drafting.source import Source
from truecast.drafting.spelling import Speller

_PUNCTUATION = b'{}[]",: \n'
_INDENTS = (4, 2, None)
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number"}

_LESSONS: tuple[tuple[str, Any], ...] = (
    (
        "Book a table for 4 at Casa Verde in Santa Fe on 2031-05-17, outside please.",
        {"restaurant": "Casa Verde", "town": "Santa Fe", "day": "2031-05-17", "guests": 4, "is_outside": True},
    ),
    (
        "NORTHWIND TOOLS LTD.\nUnit 7, Mill Road, Leeds LS6 2QT\nOrder no: A-20417\n3 x Hammer 12.50\nDue: 37.50 GBP",
        {
            "seller": "NORTHWIND TOOLS LTD.",
            "street_address": "Unit 7, Mill Road, Leeds LS6 2QT",
            "order_number": "A-20417",
            "lines": [{"article": "Hammer", "count": 3, "unit_price": 12.5}],
            "amount_due": "37.50",
        },
    ),
    (
        "Dr. Maria Lindqvist (maria.l@example.org, +46 70 555 0134) is 52, and speaks Swedish, German and French.",
        {
            "person": {"full_name": "Maria Lindqvist", "years": 52},
            "languages": ["Swedish", "German", "French"],
            "reach": {"mail": "maria.l@example.org", "mobile": "+46 70 555 0134"},
        },
    ),
    (
        "Move 'reports/q3_final.txt' to the folder 'old reports', and do not overwrite anything.",
        [
            {
                "name": "files.move_file",
                "arguments": {"from": "reports/q3_final.txt", "into": "old reports", "force": False},
            }
        ],
    ),
    (
        "What is the volume of a cylinder with a radius of 2.75 and a height of 140 centimetres?",
        [{"name": "cylinder_volume", "arguments": {"radius_length": 2.75, "units": "cm", "height_length": 140}}],
    ),
    (
        "Subject: Cannot log in after the update\nSince Monday the app shows error E4012.\nThanks, Tom Okafor",
        {
            "headline": "Cannot log in after the update",
            "error_codes": ["E4012"],
            "is_urgent": False,
            "summary": "The customer is locked out of the app.",
            "sender": "Tom Okafor",
        },
    ),
)


def primed_memory(speller: Speller) -> Memory:
    """It keeps the lessons' punctuation and none of their words."""
    memory = Memory()
    for topic, (indent, (question, answer)) in enumerate(product(_INDENTS, _LESSONS), 1):
        source = Source(f"{json.dumps(_schema(answer))}\n\n{question}".encode())
        drafter = Drafter(Guessers(speller, source, memory, None, topic), memory, None, frozenset())
        for token in speller.all_words(json.dumps(answer, indent=indent).encode()):
            drafter.draft(1, 0)  # it learns only at positions where it has guessed
            drafter.extend([token])
        memory.keep(lambda token: isinstance(token, int) and not speller.texts[token].strip(_PUNCTUATION))
    memory.loosen()
    return memory


def _schema(value: Any, key: str = "") -> dict[str, Any]:
    if isinstance(value, list):
        return {"type": "array", "items": _schema(value[0])}
    if isinstance(value, dict):
        properties = {key: _schema(each, key) for key, each in value.items()}
        return {"type": "object", "properties": properties, "required": list(value)}
    return {"const": value} if key == "name" else {"type": _TYPES[type(value)]}

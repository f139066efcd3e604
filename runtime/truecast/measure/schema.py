"""The JSON Schema of a measurement. The client judges answers itself, and takes no server's word for them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NoReturn

import jsonschema_rs

from truecast.client.schema_files import read_constraint
from truecast.constraints.json_text import refuse_constant
from truecast.constraints.source import Source
from truecast.spec.documents import DocumentError

# An answer with more brackets than this before its JSON is not searched further.
MAX_OPENINGS = 100

_OPENING = re.compile(r"[{\[]")
_DECODER = json.JSONDecoder(parse_constant=refuse_constant)


class Schema:
    def __init__(self, document: dict[str, Any]) -> None:
        """Raises ValueError if the document is not a valid schema."""
        self.document = document
        self.source = Source.json_schema(document)
        self._validator = jsonschema_rs.validator_for(document, validate_formats=True, retriever=_fetch_nothing)

    def violations(self, value: Any) -> Iterator[jsonschema_rs.ValidationError]:
        return self._validator.iter_errors(value)

    def fault(self, json_text: str | None) -> str | None:
        """Why the text is not a valid answer, or None if it is one."""
        try:
            violation = next(self.violations(_DECODER.decode(json_text or "")), None)
        except (ValueError, RecursionError):
            return "the answer is not JSON"
        return violation and describe(violation)


def describe(violation: jsonschema_rs.ValidationError) -> str:
    place = "".join(f"/{part}" for part in violation.instance_path)
    return f"{place}: {violation.message}" if place else violation.message


def read_schema(reference: str) -> Schema:
    source = read_constraint(reference)
    document = json.loads(source.text) if source.kind == "json_schema" else None
    if not isinstance(document, dict):
        raise DocumentError(f"{reference} is not a JSON Schema, and only those can be measured")
    try:
        return Schema(document)
    except jsonschema_rs.ValidationError as error:
        raise DocumentError(f"{reference}: {describe(error)}") from None
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise DocumentError(f"{reference}: {error}") from None


def json_within(answer: str) -> str:
    """The first object or array, as an application without a constraint would dig it out of prose or a code fence."""
    for opening in islice(_OPENING.finditer(answer), MAX_OPENINGS):
        with suppress(ValueError, RecursionError):
            return answer[opening.start() : _DECODER.raw_decode(answer, opening.start())[1]]
    return answer


def _fetch_nothing(uri: str) -> NoReturn:
    raise ValueError("other documents are not fetched; copy it into $defs")

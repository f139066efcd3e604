"""The parts of a chat request."""

import json
from typing import Any

from truecast.client.errors import ClientError
from truecast.constraints.source import Source

Json = dict[str, Any]


def messages(prompt: str, system: str | None = None) -> list[Json]:
    return [*([{"role": "system", "content": system}] if system else []), {"role": "user", "content": prompt}]


def constrained_by(source: Source) -> Json:
    """In OpenAI's spelling where there is one, and else in vLLM's."""
    match source.kind:
        case "json_schema":
            named = {"name": "answer", "strict": True, "schema": json.loads(source.text)}
            return {"response_format": {"type": "json_schema", "json_schema": named}}
        case "choices":
            return {"structured_outputs": {"choice": json.loads(source.text)}}
        case "regex":
            return {"structured_outputs": {"regex": source.text}}
        case "ebnf":
            return {"structured_outputs": {"grammar": source.text}}


def only_model(listed: list[str]) -> str:
    """The model that is meant when none is named. Names such as orders/order select a schema of the model orders."""
    models = [name for name in listed if name.rpartition("/")[0] not in listed]
    if len(models) != 1:
        raise ClientError(f"name a model with --model; the server lists {', '.join(listed) or 'none'}")
    return models[0]


def declared_model(listed: list[str], model: str | None, schema: str) -> str | None:
    """The listed name that selects a declared schema."""
    names = [name for name in listed if "/" in name and schema in (name, name.rpartition("/")[2])]
    names = [name for name in names if model in (None, name.rpartition("/")[0])]
    if len(names) > 1:
        raise ClientError(f"name a model with --model; the schema {schema} is in {', '.join(names)}")
    return names[0] if names else None

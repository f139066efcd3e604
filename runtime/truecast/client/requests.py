"""The parts of a chat request: where it goes, its messages, its constraint and its model's name."""

import json
import ssl
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

import httpx

from truecast.client.errors import ClientError
from truecast.constraints.schema.extensions.quote import Quote
from truecast.constraints.source import Source
from truecast.spec.declarations import Declaration, SchemaPrompt
from truecast.spec.documents import DocumentError

Json = dict[str, Any]

_OURS = "structured_outputs"
_QUOTABLE = ["user", "tool"]
_CORRECTION = "That is not valid: {fault}. Answer again, with only the JSON."


@dataclass(frozen=True)
class Endpoint:
    url: str
    api_key: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    timeout_seconds: float | None = None
    transport: httpx.AsyncBaseTransport | None = None
    """It replaces the network, for a server in the same process."""

    def route(self, path: str) -> httpx.URL:
        """The URL of an API path. The base URL is the API's root, as in an SDK; if it has no path, /v1 is added."""
        try:
            url = httpx.URL(self.url.strip())
        except httpx.InvalidURL as error:
            raise ClientError(f"the URL cannot be read: {error}") from None
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise ClientError("the URL must have the form http://HOST:PORT or https://HOST/v1")
        root = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        return url.copy_with(path=root + path)

    @property
    def public_url(self) -> str:
        """The base URL for messages and reports, without the parts that may hold a secret."""
        return str(self.route("").copy_with(userinfo=b"", query=None, fragment=None))

    def headers(self) -> dict[str, str]:
        key = (self.api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ClientError("the API key must be one line of ASCII")
        return {"authorization": f"Bearer {key}"} if key else {}

    def tls(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self.ca_file) if self.ca_file else httpx.create_ssl_context()
        except ssl.SSLError:
            raise ClientError(f"{self.ca_file} holds no certificate in PEM form") from None
        except OSError as error:
            raise ClientError(f"cannot read {self.ca_file or 'SSL_CERT_FILE'}: {error.strerror}") from None


def messages(prompt: str | list[Json], system: str | None = None) -> list[Json]:
    return [*([{"role": "system", "content": system}] if system else []), {"role": "user", "content": prompt}]


def merged(request: Json, fields: Json) -> Json:
    """The fields replace the request's own, except that `structured_outputs` gets the members of both."""
    own, added = request.get(_OURS), fields.get(_OURS)
    return request | fields | ({_OURS: own | added} if isinstance(own, dict) and added else {})


def with_prompt(request: Json, prompt: SchemaPrompt) -> Json:
    """The chat request with instructions and examples, where a server that declares them would put them."""
    if not prompt:
        return request
    given = request.get("messages")
    if not isinstance(given, list) or not all(isinstance(each, dict) for each in given):
        raise DocumentError("a schema's instructions and examples need a request with `messages`")
    system = list(takewhile(lambda each: each.get("role") == "system" and isinstance(each.get("content"), str), given))
    opening = prompt.opening(*(each["content"] for each in system))
    return request | {"messages": [*({"role": role, "content": text} for role, text in opening), *given[len(system) :]]}


def with_declaration(request: Json, declaration: Declaration) -> Json:
    """The request with the constraint and its prompt. Raises DocumentError."""
    constrained = merged(request, constrained_by(declaration.source))
    prompted = with_prompt(constrained, declaration.prompt)
    if not (declaration.prompt.examples or (declaration.prompt and _quote_sources(request))):
        return prompted
    return _quoting_as(constrained, prompted, len(prompted["messages"]) - len(request["messages"]))


def follow_up(request: Json, answer: str, fault: str) -> Json:
    """The chat request that tells the model what was wrong with its answer."""
    correction = [
        {"role": "assistant", "content": answer},
        {"role": "user", "content": _CORRECTION.format(fault=fault.removesuffix("."))},
    ]
    return _quoting_as(request, request | {"messages": [*request["messages"], *correction]}, 0)


def _quoting_as(original: Json, extended: Json, added_before: int) -> Json:
    """Let the extended request quote only what the original could, and so neither an example nor a correction."""
    if f'"{Quote.name}": true' not in json.dumps(original.get("response_format")):
        return extended
    own, sources = original["messages"], _quote_sources(original) or _QUOTABLE
    indexes = [
        at + added_before
        for at, each in enumerate(own)
        if each.get("role") in _QUOTABLE and any(name in sources for name in (each["role"], at, at - len(own)))
    ]
    return merged(extended, {_OURS: {"quote_from": indexes}})


def _quote_sources(request: Json) -> list[Any]:
    """The roles and indexes that its `quote_from` names."""
    options = request.get(_OURS)
    named = options.get("quote_from") if isinstance(options, dict) else None
    return [] if named is None else named if isinstance(named, list) else [named]


def constrained_by(source: Source) -> Json:
    """The request fields for a constraint: OpenAI's for a JSON Schema, and vLLM's for the other kinds."""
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
    """The server's only model. A name such as orders/order selects a schema of orders, so it is not counted."""
    models = [name for name in listed if name.rpartition("/")[0] not in listed]
    if len(models) != 1:
        raise ClientError(f"name a model with --model; the server lists {', '.join(listed) or 'none'}")
    return models[0]


def declared_model(listed: list[str], model: str | None, schema: str) -> str | None:
    """The listed model name that selects a declared schema, or None if there is none."""
    names = [name for name in listed if "/" in name and schema in (name, name.rpartition("/")[2])]
    names = [name for name in names if model in (None, name.rpartition("/")[0])]
    if len(names) > 1:
        raise ClientError(f"name a model with --model; the schema {schema} is in {', '.join(names)}")
    return names[0] if names else None

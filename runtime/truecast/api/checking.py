"""The route that says of a request's constraint what `truecast check` says of a file."""

import orjson
from opentelemetry.trace import Span

from truecast.api.chat import ChatBody, Messages
from truecast.api.connection import Connection
from truecast.api.fields.base import parse
from truecast.api.handler import Exchange
from truecast.api.reply import Json
from truecast.constraints.source import Source
from truecast.generation.scheduler.scheduler import Reservation
from truecast.protocol.api_keys import ApiKey
from truecast.protocol.errors import RequestError
from truecast.spec.serving import json_style


class _CheckBody(ChatBody):
    messages: Messages = []


class Checking(Exchange):
    operation = "check"

    def parse(self, body: bytearray, api_key: ApiKey | None) -> None:
        request = self.state.models.request(parse(body, _CheckBody, self.state.ignored_fields.count), api_key)
        if request.format is None or not isinstance(request.format.source, Source):
            raise RequestError("name a declared schema, or send a JSON Schema, a regex, choices or a grammar")
        serving, options = self.state.models.spec.serving, request.options
        self._style = json_style(options.key_order or serving.key_order, options.whitespace or serving.whitespace)
        self._source, self._is_declared = request.format.source, request.format.declared

    async def respond(self, connection: Connection, reservation: Reservation, span: Span) -> None:
        self._reply = await self.state.loaded().grammars.report(self._source, self._style, self._is_declared)

    def record(self, outcome: str, error: RequestError | None, span: Span) -> Json:
        return {}

    def ending(self, error: RequestError | None) -> bytes:
        return orjson.dumps(self._reply)

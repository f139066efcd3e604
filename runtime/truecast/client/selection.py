"""Chooses the model's name and the constraint from the options --model and --schema."""

from typing import NamedTuple

from truecast.client.chat import ChatClient
from truecast.client.errors import ClientError
from truecast.client.requests import Json, constrained_by, declared_model, only_model, with_declaration
from truecast.client.schema_files import is_local, read_declaration
from truecast.spec.declarations import Declaration


class Selection(NamedTuple):
    model: str
    declaration: Declaration | None = None
    """A schema from a file or a class, which each request must carry."""

    @property
    def fields(self) -> Json:
        return {"model": self.model} | (constrained_by(self.declaration.source) if self.declaration else {})

    def prompted(self, request: Json) -> Json:
        """Add the schema's instructions and examples to a request that has `fields`. Raises DocumentError."""
        return with_declaration(request, self.declaration) if self.declaration and self.declaration.prompt else request


async def select(client: ChatClient, model: str | None, schema: str | None) -> Selection:
    """`schema` names a file or a class if one exists, and otherwise a declared schema."""
    if schema is None or is_local(schema):
        declaration = read_declaration(schema) if schema else None
        return Selection(model or only_model(await client.models()), declaration)
    listed = await client.models()
    if name := declared_model(listed, model, schema):
        return Selection(name)
    raise ClientError(f"{schema} is neither a file nor a declared schema; the server lists {', '.join(listed)}")

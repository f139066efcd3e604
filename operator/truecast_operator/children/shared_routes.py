"""The file through which the operator tells the shared endpoint of its models."""

import zlib

from pydantic import BaseModel

ROUTES_FILE = "routes.json"


class Route(BaseModel, frozen=True):
    model: str
    """The resource's name."""

    url: str
    seconds: float
    """How long the model may take until its response ends."""


class Routes(BaseModel, frozen=True):
    routes: tuple[Route, ...] = ()
    other_names: dict[str, str] = {}
    """Maps each further name to a resource's."""


def checksum(text: str) -> int:
    """The operator exports it of the file that it wants, and each pod of the file that it has loaded."""
    return zlib.crc32(text.encode())

"""The keywords that Truecast adds to JSON Schema. Each stage of the compiler finds them in this table."""

from truecast.constraints.schema.extensions.extension import Extension
from truecast.constraints.schema.extensions.quote import Quote
from truecast.constraints.schema.extensions.rules import Rules

EXTENSIONS: dict[str, Extension] = {each.name: each for each in (Quote(), Rules())}

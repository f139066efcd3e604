"""Parses JSON and YAML files in any common encoding, and preserves the order of keys."""

import codecs
import io
import itertools
import json
import re
import sys
import unicodedata
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import LiteralScalarString
from ruamel.yaml.scanner import Scanner

from truecast.protocol.json_lexer import lexer

# A few lines of YAML aliases can expand to billions of values.
MAX_VALUES = 1_000_000

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_STRUCTURE = lexer("[{}:]")
# Malformed JSON (with comments or single quotes) must not fall back to the YAML parser, which would misread it.
_LOOKS_LIKE_JSON = re.compile(r"""\s*+(?:\{\s*+["'/]|/[/*])""")
_JSON_ERROR_HINTS = dict.fromkeys("/#", "JSON has no comments; use `$comment`") | {"'": "JSON needs double quotes"}


class DocumentError(ValueError):
    """A document cannot be read or parsed. The message gives the cause and the location."""


def encoding_of(start: bytes) -> str:
    return next((name for mark, name in _BYTE_ORDER_MARKS if start.startswith(mark)), "utf-8-sig")


def read_text(path: Path) -> str:
    """Read a UTF-8 file, or a UTF-16 or UTF-32 file with a byte-order mark, and normalize its line endings."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DocumentError(f"cannot read {path}: {error.strerror}") from None
    try:
        return data.decode(encoding_of(data)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DocumentError(f"{path}, line {line}: the text is not UTF-8; save the file as UTF-8") from None


def parse_documents(text: str, yaml_version: tuple[int, int] = (1, 2)) -> list[Any]:
    """Parse JSON or YAML text, and return each of its documents as a JSON value."""
    text = text.removeprefix("\ufeff")
    try:
        try:
            return [_parse_json(text)]
        except json.JSONDecodeError as error:
            if _LOOKS_LIKE_JSON.match(text):
                cause = _JSON_ERROR_HINTS.get(text[error.pos : error.pos + 1], error.msg)
                raise DocumentError(f"line {error.lineno}, column {error.colno}: {cause}") from None
        return _parse_yaml(text, yaml_version)
    except RecursionError:
        raise DocumentError("the document is nested too deeply, or contains itself") from None


def parse_document(text: str) -> Any:
    documents = parse_documents(text)
    if len(documents) != 1:
        raise DocumentError(f"expected one JSON or YAML document, found {len(documents)}")
    return documents[0]


def read_document(path: Path) -> Any:
    """The one JSON or YAML document in a file."""
    text = read_text(path)
    try:
        return parse_document(text)
    except DocumentError as error:
        raise DocumentError(f"{path}, {error}") from None


def manifest_yaml(document: Any) -> str:
    """Write YAML that kubectl reads as this document. A text of several lines is a block, which people can edit."""
    writer, written = YAML(), io.StringIO()
    writer.Resolver, writer.width = _resolver_for((1, 1)), sys.maxsize
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.dump(_with_blocks(document), written)
    return written.getvalue()


def _with_blocks(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_blocks(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_blocks, value))
    is_block = "\n" in value and not value[0].isspace() and re.sub("[\n\t]", "", value).isprintable()
    return LiteralScalarString(value) if is_block else value


def look_alike_hint(text: str) -> str:
    """A clause that names the first character that only looks like ASCII, such as a full-width letter, or nothing."""
    for character in text:
        if not character.isascii() and (plain := unicodedata.normalize("NFKC", character)).isascii():
            name = unicodedata.name(character).lower()
            return f"; the text has a {name} (U+{ord(character):04X}), so type {plain!r} in plain ASCII"
    return ""


def _parse_json(text: str) -> Any:
    document = json.loads(text, parse_constant=_refuse_constant)
    keys_of_open_objects: list[set[str]] = []
    # object_pairs_hook cannot report a key's position.
    for token, following in itertools.pairwise(_STRUCTURE.finditer(text)):
        if token[0] == "{":
            keys_of_open_objects.append(set())
        elif token[0] == "}":
            keys_of_open_objects.pop()
        elif following[0] == ":":
            key = json.loads(token[0])
            if key in keys_of_open_objects[-1]:
                raise json.JSONDecodeError(f"found duplicate key {token[0]}", text, token.start())
            keys_of_open_objects[-1].add(key)
    return document


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise DocumentError(f"found duplicate key {json.dumps(key)}")
        members[key] = value
    return members


def _refuse_constant(name: str) -> None:
    raise DocumentError(f"{name} is not a JSON number")


class _JsonConstructor(SafeConstructor):
    """Keeps dates, and numbers with a leading zero such as the postal code 08540, as strings."""

    def construct_integer_or_code(self, node: Any) -> Any:
        is_code = re.fullmatch("0[0-9]+", node.value) and self.resolver.processing_version > (1, 1)
        return node.value if is_code else self.construct_yaml_int(node)


_JsonConstructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)
_JsonConstructor.add_constructor("tag:yaml.org,2002:int", _JsonConstructor.construct_integer_or_code)


class _Scanner(Scanner):
    def scan_block_scalar_indentation(self) -> Any:
        """Accept a block scalar whose first line holds only spaces. ruamel.yaml rejects it, but kubectl does not."""
        blank_lines, spaces = [], 0
        while (character := self.reader.peek(spaces)) in " \n":
            spaces += 1
            if character == "\n":
                self.reader.forward(spaces)
                blank_lines.append(character)
                spaces = 0
        breaks, indent, end = super().scan_block_scalar_indentation()
        return blank_lines + breaks, indent, end


def _resolver_for(version: tuple[int, int]) -> type[VersionedResolver]:
    """Return a resolver fixed to one YAML version. ruamel.yaml resets `YAML.version` after the first document."""

    class Resolver(VersionedResolver):
        @property
        def processing_version(self) -> tuple[int, int]:
            return version

    return Resolver


def _parse_yaml(text: str, version: tuple[int, int]) -> list[Any]:
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _JsonConstructor
    reader.Scanner = _Scanner
    reader.Resolver = _resolver_for(version)
    try:
        documents = [document for document in reader.load_all(text) if document is not None]
    except MarkedYAMLError as error:
        mark, problem = error.problem_mark or error.context_mark, error.problem or error.context
        hint = "; put text with backslashes in single quotes" if "unknown escape" in problem else ""
        # A key that lacks its colon is noticed only on the next line.
        hint = hint or look_alike_hint("".join(text.split("\n")[max(mark.line - 1, 0) : mark.line + 1]))
        raise DocumentError(f"line {mark.line + 1}, column {mark.column + 1}: {problem}{hint}") from None
    except (YAMLError, ValueError) as error:
        raise DocumentError(str(error)) from None
    return _as_json(documents)


def _as_json(documents: list[Any]) -> list[Any]:
    remaining = MAX_VALUES

    def convert(value: Any) -> Any:
        nonlocal remaining
        remaining -= 1
        if remaining < 0:
            raise DocumentError(f"the document holds more than {MAX_VALUES:,} values")
        if isinstance(value, dict):
            return _unique_keys([(key if isinstance(key, str) else str(key), convert(v)) for key, v in value.items()])
        if isinstance(value, list):
            return [convert(item) for item in value]
        if value is None or isinstance(value, str | int | float):
            return value
        raise DocumentError(f"a YAML {type(value).__name__} has no JSON form")

    return [convert(document) for document in documents]

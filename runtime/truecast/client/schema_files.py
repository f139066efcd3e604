"""Reading a constraint from a file of its own, or from a manifest."""

from pathlib import Path
from typing import Any

from truecast.client.classes import class_schema, names_a_class
from truecast.constraints.errors import ConstraintError
from truecast.constraints.mistakes import meant_keyword, why_no_schema
from truecast.constraints.schema.nodes import child_pointer
from truecast.constraints.schema.resolve import resolve
from truecast.constraints.source import Source
from truecast.spec.declarations import Declaration, check_examples
from truecast.spec.documents import DocumentError, parse_documents, read_text
from truecast.spec.manifest import declarations_in

GRAMMAR_SUFFIXES = (".ebnf", ".gbnf", ".lark")


def is_local(reference: str) -> bool:
    """Whether it names a file or a class, and not a schema on the server."""
    return split_reference(reference)[0].is_file() or names_a_class(reference)


def declared_name(reference: str) -> str | None:
    """The name of the schema that `read_declaration` reads, if that comes from a manifest."""
    path, name = split_reference(reference)
    if name or names_a_class(reference) or path.suffix.lower() in GRAMMAR_SUFFIXES:
        return name or None
    is_manifest = all(map(_is_kubernetes_object, parse_documents(read_text(path))))
    return next(iter(declarations_in(path))) if is_manifest else None


def read_declaration(reference: str) -> Declaration:
    """Read a constraint from a JSON Schema or grammar file, a manifest with one, MANIFEST#NAME or module:Class."""
    try:
        found = Declaration(class_schema(reference)) if names_a_class(reference) else _read(*split_reference(reference))
        if found.source.kind == "json_schema":
            _check_keywords(found.source)
        check_examples(found)
    except ConstraintError as error:
        raise DocumentError(f"{reference}: {error}") from None
    return found


def _read(path: Path, name: str) -> Declaration:
    if not path.exists() and path.name == str(path) and not path.suffix:
        raise DocumentError(f"there is no file {path}; for a declared schema, write MANIFEST#{path}")
    text = read_text(path)
    if path.suffix.lower() in GRAMMAR_SUFFIXES and not name:
        return Declaration(Source("ebnf", text))
    try:
        documents = parse_documents(text)
    except DocumentError as error:
        raise DocumentError(f"{path}, {error}") from None
    others = [document for document in documents if not _is_kubernetes_object(document)]
    if name or (documents and not others):
        return _declared(path, name)
    if len(others) != 1:
        raise DocumentError(f"{path}: expected one JSON Schema, found {len(others)} documents")
    if cause := why_no_schema(others[0]):
        raise DocumentError(f"{path} is not a JSON Schema: {cause}")
    return Declaration(Source.json_schema(others[0]))


def _check_keywords(source: Source) -> None:
    for node in resolve(source.text):
        for key in node.written if isinstance(node.written, dict) else ():
            if meant := meant_keyword(key):
                hint = f"Did you mean {meant}? If it is your own, start it with x-."
                raise ConstraintError("unknown keyword", child_pointer(node.pointer, key), hint)


def split_reference(reference: str) -> tuple[Path, str]:
    """The two parts of MANIFEST#NAME. A file that has a # in its own name stays whole."""
    file, mark, name = reference.rpartition("#")
    return (Path(file), name) if mark and not Path(reference).exists() else (Path(reference), "")


def _is_kubernetes_object(document: Any) -> bool:
    return isinstance(document, dict) and "apiVersion" in document and "kind" in document


def _declared(path: Path, name: str) -> Declaration:
    declared = declarations_in(path)
    if not name and len(declared) == 1:
        [name] = declared
    if name not in declared:
        raise DocumentError(
            f"write {path}#NAME with one of the schemas that it declares: {', '.join(declared) or 'none'}"
        )
    return declared[name]

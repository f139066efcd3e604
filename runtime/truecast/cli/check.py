"""`truecast check`."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from truecast.cli.options import fail
from truecast.client.classes import class_schema, describe_class, names_a_class
from truecast.client.schema_files import GRAMMAR_SUFFIXES, split_reference
from truecast.constraints import ConstraintError
from truecast.constraints.advice import Advice
from truecast.constraints.changes import Differences, compare
from truecast.constraints.mistakes import why_no_schema
from truecast.constraints.report import Report
from truecast.constraints.source import Source
from truecast.spec.declarations import Declaration, report_on_declaration
from truecast.spec.documents import DocumentError, parse_documents, read_text
from truecast.spec.exposure import exposure_warnings
from truecast.spec.manifest import declarations_of_all_models, load_all_models
from truecast.spec.serving import KeyOrder, Serving, json_style

REFUSED = 1
NOT_STRICT = 3
BREAKING = 4
UNDECIDED = 5

_POINTERS_PER_ADVICE = 5
_LIKELY_MISTAKES = ("misspelt-keyword", "misspelt-property", "ignored-keyword", "trailing-newline", "leading-bar")
_COLOURS = {"Exact": "green", "Checked": "yellow", "Invalid": "red"}


class Finding(NamedTuple):
    file: Path
    name: str | None
    """The schema's name, if a manifest declares it."""
    report: Report
    differences: Differences | None = None
    """None if it has no old version to compare with."""

    class_only: Sequence[str] = ()
    """What a Pydantic class enforces beyond its JSON Schema."""

    declaration: Declaration | None = None
    """None if the file could not be read."""

    @property
    def state(self) -> str:
        return "Checked" if self.class_only and not self.report.error else self.report.state


def check(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="A manifest, MANIFEST#NAME, a JSON Schema, a Pydantic model as module:Class, or a grammar.",
        ),
    ],
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="OLD",
            help="An older version. Exit with 4 if it rejects a new answer, or 5 if unsure.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 3 if a keyword is only checked, or looks like a mistake.")
    ] = False,
    request: Annotated[
        bool,
        typer.Option("--request", help="Use the compile budget of a request, which is lower than a declared schema's."),
    ] = False,
    grammar: Annotated[bool, typer.Option("--grammar", help="Print the grammar too.")] = False,
    key_order: Annotated[
        KeyOrder | None, typer.Option(case_sensitive=False, help="Use this in place of serving.keyOrder.")
    ] = None,
) -> None:
    """Show what the grammar enforces and what is only checked, with advice. Exits with 1 if anything is refused."""
    findings = [finding for file in files for finding in _check_file(file, key_order, thorough=not request)]
    findings, removed = _compared(findings, against) if against else (findings, [])
    status = _exit_code(findings, removed, strict=strict)
    warnings = [warning for file in files for warning in _warnings(file)]
    if as_json:
        document = {"ok": not status, "schemas": [_as_json(each, grammar) for each in findings], "warnings": warnings}
        typer.echo(json.dumps(document | {"removed": removed} if against else document, indent=2))
    else:
        parts = ["\n".join(_lines(finding, grammar)) for finding in findings]
        parts += (f"{against}#{name}: Removed\n  breaking  requests for it will get a 404" for name in removed)
        typer.echo("\n\n".join(parts) or "The manifest is valid, and declares no schemas.")
        for warning in warnings:
            typer.echo(f"warning: {_printable(warning)}")
    raise typer.Exit(status)


def _warnings(file: Path) -> list[str]:
    try:
        models = load_all_models(file)
    except DocumentError:  # it is no manifest, or its finding has the error
        return []
    return [f"{file}, {model.metadata.name}: {each}" for model in models for each in exposure_warnings(model.spec)]


def _exit_code(findings: list[Finding], removed: list[str], *, strict: bool) -> int:
    changes = [change for finding in findings if finding.differences for change in finding.differences.breaking]
    if any(each.report.error for each in findings):
        return REFUSED
    if removed or any(each.example is not None for each in changes):
        return BREAKING
    return UNDECIDED if changes else NOT_STRICT if strict and any(map(_fails_strict, findings)) else 0


def _compared(findings: list[Finding], against: Path) -> tuple[list[Finding], list[str]]:
    """The findings with their changes, and the names of the schemas that only the old version declares."""
    try:
        old = {name: each.source for name, (each, _) in _declarations(against, is_stored=True)}
        new = [each.name for each in findings]
        if None in (*old, *new):
            if len(old) != 1 or len(new) != 1:
                fail("--against compares two manifests, or two schemas; pick one of a manifest's with MANIFEST#NAME")
            old = dict(zip(new, old.values(), strict=True))
        compared = [
            each._replace(differences=compare(each.report.constraint.source, old[each.name]))
            if each.report.constraint and each.name in old
            else each
            for each in findings
        ]
    except (DocumentError, ConstraintError) as error:
        fail(f"--against: {_printable(str(error))}")
    return compared, [name for name in old if name and name not in new]


def _check_file(file: Path, key_order: KeyOrder | None, *, thorough: bool) -> list[Finding]:
    try:
        described = describe_class(str(file)) if names_a_class(str(file)) else None
        declared = [(None, (Declaration(described.schema), Serving()))] if described else _declarations(file)
    except (DocumentError, ConstraintError) as error:
        reason = str(error).removeprefix(f"{file}: ").removeprefix(f"{file}, ").removesuffix(".")
        return [Finding(file, None, Report(error=ConstraintError(reason)))]
    return [
        Finding(
            file,
            name,
            report_on_declaration(each, json_style(key_order or serving.key_order, serving.whitespace), thorough),
            declaration=each,
            class_only=described.class_only if described else (),
        )
        for name, (each, serving) in declared
    ]


def _declarations(file: Path, *, is_stored: bool = False) -> list[tuple[str | None, tuple[Declaration, Serving]]]:
    if names_a_class(str(file)):
        return [(None, (Declaration(class_schema(str(file))), Serving()))]
    manifest, name = split_reference(str(file))
    if manifest != file:
        declared = declarations_of_all_models(manifest, is_stored=is_stored)
        if name not in declared:
            raise DocumentError(f"{manifest} declares no schema {name}, but {', '.join(declared) or 'none'}")
        return [(None, declared[name])]
    text = read_text(file)
    if file.suffix.lower() in GRAMMAR_SUFFIXES:
        return [(None, (Declaration(Source("ebnf", text)), Serving()))]
    documents = parse_documents(text)
    if any(isinstance(each, dict) and ("apiVersion" in each or {"kind", "spec"} <= each.keys()) for each in documents):
        return list(declarations_of_all_models(file, is_stored=is_stored).items())
    if len(documents) != 1:
        raise DocumentError(f"expected a manifest or one JSON Schema, found {len(documents)} documents")
    if cause := why_no_schema(documents[0]):
        raise DocumentError(f"this is not a JSON Schema: {cause}")
    return [(None, (Declaration(Source.json_schema(documents[0])), Serving()))]


def _fails_strict(finding: Finding) -> bool:
    return finding.state == "Checked" or any(each.code in _LIKELY_MISTAKES for each in finding.report.advice)


def _as_json(finding: Finding, with_grammar: bool) -> dict[str, Any]:
    constraint = finding.report.constraint
    entry = {"file": str(finding.file), "name": finding.name} | finding.report.as_json()
    entry |= {"state": finding.state, "classOnly": finding.class_only}
    entry["digest"] = constraint and finding.declaration and finding.declaration.digest
    if differences := finding.differences:
        entry["changes"] = [each._asdict() | {"decided": each.example is not None} for each in differences.breaking]
        entry["droppedFields"] = [each._asdict() for each in differences.dropped]
    return entry | {"grammar": constraint and constraint.grammar} if with_grammar else entry


def _lines(finding: Finding, with_grammar: bool) -> Iterator[str]:
    report = finding.report
    title = _printable(f"{finding.file}#{finding.name}" if finding.name else str(finding.file))
    yield f"{title}: {typer.style(finding.state, fg=_COLOURS[finding.state], bold=True)}"
    if report.constraint is None:
        yield f"  error     {_printable(str(report.error))}"
        return
    counts = Counter(pointer.rpartition("/")[2] for pointer in report.enforced)
    keywords = ", ".join(keyword if count == 1 else f"{keyword} ({count})" for keyword, count in counts.items())
    yield f"  enforced  {keywords or ('all but what follows' if report.checked else 'all of it')}"
    yield from (f"  checked   {_printable(pointer) or '(the root)'}" for pointer in report.checked)
    yield from (f"  class     {_printable(each)}" for each in finding.class_only)
    if finding.class_only:
        yield "            Only the class enforces these. ask, batch and eval run it, but the server cannot."
    if finding.declaration and (prompt := finding.declaration.prompt):
        parts = {"instructions": prompt.instructions, f"valid examples ({len(prompt.examples)})": prompt.examples}
        yield f"  prompt    {', '.join(name for name, part in parts.items() if part)}"
    yield f"  backend   {report.constraint.backend}"
    if report.constraint.backend == "xgrammar":
        yield f"  compile   about {max(10, round(report.constraint.cost.compile_ms, -1)):,.0f} ms"
    yield from _advice_lines(report.advice)
    yield from _difference_lines(finding.differences) if finding.differences else ()
    if with_grammar:
        yield f"\n{report.constraint.grammar}".rstrip()


def _difference_lines(differences: Differences) -> Iterator[str]:
    if not differences.breaking:
        yield "  against   compatible: the old version accepts every answer"
    for pointer, description, example in differences.breaking:
        place = _printable(pointer) or "(the root)"
        if example is None:
            yield f"  undecided {place}: cannot decide whether {_printable(description)}"
        else:
            yield f"  breaking  {place}: {_printable(description)}"
            yield f"              for example {_printable(example) or '(the empty text)'}"
    yield from (
        f"  warning   {_printable(f'{pointer}: {description}')}" for pointer, description in differences.dropped
    )


def _advice_lines(advice: list[Advice]) -> Iterator[str]:
    places: dict[tuple[str, str], list[str]] = {}
    for code, pointer, message in advice:
        places.setdefault((code, message), []).append(pointer or "(the root)")
    for (code, message), pointers in places.items():
        yield f"  advice    {_printable(message)} [{code}]"
        yield from (f"              {_printable(pointer)}" for pointer in pointers[:_POINTERS_PER_ADVICE])
        if len(pointers) > _POINTERS_PER_ADVICE:
            yield f"              and {len(pointers) - _POINTERS_PER_ADVICE} more"


def _printable(text: str) -> str:
    """Escape control characters, since a key can hold a line break or a terminal escape sequence."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)

"""`truecast declare`."""

import asyncio
import json
import re
import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from truecast.cli.options import exit_on_error, fail
from truecast.client.classes import describe_class
from truecast.constraints.source import Source
from truecast.spec.declarations import Declaration, report_on_declaration
from truecast.spec.documents import manifest_yaml
from truecast.spec.manifest import format_validation_error
from truecast.spec.schemas import DeclaredSchema
from truecast.spec.serving import Serving, json_style

_NEW_WORD = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")


def declare(
    reference: Annotated[
        str, typer.Argument(metavar="CLASS", help="A Pydantic model, as module:Class or file.py:Class.")
    ],
    name: Annotated[str | None, typer.Option(help="The schema's name. By default it is that of the class.")] = None,
    instructions: Annotated[
        str | None, typer.Option(help="What the model is to do. By default it is the class's docstring.")
    ] = None,
    examples: Annotated[
        Path | None, typer.Option(metavar="CASES", help="Documents with their whole answers, as `eval` reads them.")
    ] = None,
    labels: Annotated[Path | None, typer.Option(metavar="TABLE", help="The answers, if CASES is a folder.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Take only the first N cases as examples.")] = None,
) -> None:
    """Print a Pydantic model as the `schemas` of a manifest, indented to go under `spec`."""
    if (labels or limit) and not examples:
        raise typer.BadParameter("it needs --examples", param_hint="--labels" if labels else "--limit")
    with exit_on_error():
        source, class_only = describe_class(reference)
        schema = json.loads(source.text)
        entry = {
            "name": name or _NEW_WORD.sub("-", re.split("[:.]", reference)[-1]).lower(),
            # The model is shown the schema too, and need not read the docstring twice.
            "instructions": schema.pop("description", "") if instructions is None else instructions,
            "examples": _examples(examples, labels, limit, schema, reference) if examples else [],
            "jsonSchema": json.dumps(schema, indent=2, ensure_ascii=False) + "\n",
        }
    try:
        declaration = Declaration(Source.json_schema(schema), DeclaredSchema.model_validate(entry).prompt())
    except ValidationError as mistake:
        fail(format_validation_error(mistake, DeclaredSchema))
    serving = Serving()
    if error := report_on_declaration(declaration, json_style(serving.key_order, serving.whitespace), True).error:
        fail(f"{reference}: {error}")
    part = manifest_yaml({"schemas": [{field: value for field, value in entry.items() if value}]})
    typer.echo(textwrap.indent(part, "  ", lambda line: line != "\n"), nl=False)
    if class_only:
        typer.echo(f"warning: only the class enforces these, so the server will not: {', '.join(class_only)}", err=True)


def _examples(path: Path, labels: Path | None, limit: int | None, schema: dict[str, Any], reference: str) -> list[Any]:
    from truecast.measure.examples import read_examples
    from truecast.measure.schema import Schema
    from truecast.measure.sets import EvalSet

    cases = EvalSet(path, Schema(schema, reference=reference), labels)
    examples = asyncio.run(read_examples(cases, limit))
    if cases.unlabelled:
        typer.echo(f"warning: {len(cases.unlabelled):,} left out for want of labels", err=True)
    return examples

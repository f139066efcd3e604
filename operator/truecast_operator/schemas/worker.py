"""Checks one schema. This runs in a worker process, because compiling can take unbounded time and memory."""

from truecast import Constraint, ConstraintError
from truecast.constraints.changes import compare
from truecast.constraints.options import JsonStyle
from truecast.spec.declarations import Declaration, check_examples
from truecast.spec.documents import DocumentError
from truecast.spec.schemas import DeclaredSchema
from truecast.spec.status import SchemaState, SchemaStatus
from truecast_operator.status.findings import shortened

MAX_POINTERS = 16


def warm_up() -> None:
    Constraint.from_json_schema({"type": "object", "properties": {"text": {"type": "string"}}})


def check_schema(schema: DeclaredSchema, style: JsonStyle) -> SchemaStatus:
    try:
        source = schema.source()
        assert source is not None, "references are resolved first"
        constraint = Constraint.from_source(source, thorough=True, backend="auto", **style._asdict())
        check_examples(Declaration(source, schema.prompt()))
    except (ConstraintError, DocumentError) as error:
        return invalid_status(schema, str(error))
    if not (checked := constraint.checked):
        return SchemaStatus(name=schema.name, state=SchemaState.EXACT, backend=constraint.backend)
    left_off = len(checked) - MAX_POINTERS
    return SchemaStatus(
        name=schema.name,
        state=SchemaState.CHECKED,
        backend=constraint.backend,
        checked=tuple(shortened(pointer) for pointer in checked[:MAX_POINTERS]),
        message=f"and {left_off} more; `truecast check` lists them all" if left_off > 0 else None,
    )


def describe_changes(schema: DeclaredSchema, served: DeclaredSchema) -> tuple[str, ...]:
    try:
        new, old = schema.source(), served.source()
        changes = compare(new, old).breaking if new and old else []
    except (ConstraintError, DocumentError):  # the served version never had readers
        return ()
    changes.sort(key=lambda change: change.example is None)
    return tuple(
        shortened(
            f"{pointer or 'the root'}: "
            + (f"cannot decide whether {description}" if example is None else f"{description}, as in {example}")
        )
        for pointer, description, example in changes[:MAX_POINTERS]
    )


def invalid_status(schema: DeclaredSchema, message: str) -> SchemaStatus:
    return SchemaStatus(name=schema.name, state=SchemaState.INVALID, message=shortened(message))

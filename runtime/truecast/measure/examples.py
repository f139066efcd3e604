"""Turns labelled cases into the examples of a declared schema."""

import re
from typing import Any

from truecast.client.validators import class_validator
from truecast.constraints.schema.nodes import Node
from truecast.constraints.schema.subschemas import item_nodes, member_names, member_nodes, possible_nodes
from truecast.inputs.values import SpelledNumber, as_text
from truecast.measure.cases import Case
from truecast.measure.schema import Schema
from truecast.measure.sets import EvalSet
from truecast.spec.documents import DocumentError

_DECIMAL = re.compile(r"(?<![0-9.])(?:0|[1-9][0-9]*)\.[0-9]+(?![0-9])")


async def read_examples(cases: EvalSet, limit: int | None) -> list[dict[str, str]]:
    """Raises DocumentError and ClientError."""
    examples = []
    async with class_validator(cases.schema.reference) as validator:
        for place, case in (await cases.read(limit))[:limit]:
            if case.system or not isinstance(case.content, str):
                raise DocumentError(f"{place}: an example is one text, so it can have no image and no system message")
            output = _output(case, cases.schema)
            if validator and (objection := await validator.objection(output)):
                raise DocumentError(f"{place}: the class rejects the expected answer: {objection}")
            examples.append({"input": case.prompt, "output": output})
    return examples


def _output(case: Case, schema: Schema) -> str:
    """The labels as the model should write them: keys in the schema's order, and 10.70 as the document spells it."""
    spellings = {float(each): each for each in _DECIMAL.findall(case.prompt)}

    def written(value: Any, nodes: list[Node]) -> Any:
        possible = possible_nodes(nodes)
        if isinstance(value, list):
            return [written(each, item_nodes(possible)) for each in value]
        if isinstance(value, dict):
            members = {key: member_nodes(possible, key) for key in (*member_names(possible), *value) if key in value}
            return {
                key: written(value[key], inner)
                for key, inner in members.items()
                if not schema.stands_for_absent(value[key], inner)
            }
        if isinstance(value, float) and abs(value) in spellings:
            return SpelledNumber(("-" if value < 0 else "") + spellings[abs(value)])
        return value

    return as_text(written(case.expected, schema.nodes[:1]))

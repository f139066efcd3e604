"""What is generated from the spec model."""

from pathlib import Path

import pytest
from pydantic import BaseModel, Field

from truecast_operator.codegen.__main__ import generated_files
from truecast_operator.codegen.crd import crd
from truecast_operator.codegen.openapi import structural_schema
from truecast_operator.status.faults import NEXT_STEPS

ROOT = Path(__file__).parents[2]


def test_the_committed_files_are_current():
    stale = [str(path) for path, text in generated_files().items() if (ROOT / path).read_text() != text]
    assert not stale, "run `make generate`"


def test_kubectl_explain_has_words_for_every_field():
    def undescribed(path, schema):
        for name, member in schema.get("items", schema).get("properties", {}).items():
            yield from [] if member.get("description") else [f"{path}.{name}"]
            yield from undescribed(f"{path}.{name}", member)

    parts = crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    assert [*undescribed("spec", parts["spec"]), *undescribed("status", parts["status"])] == []


@pytest.mark.parametrize(("annotation", "field"), [(int | str, Field()), (int, Field(multiple_of=2))])
def test_what_a_crd_cannot_express_is_never_dropped_in_silence(annotation, field):
    part = type("Part", (BaseModel,), {"__annotations__": {"value": annotation}, "value": field})
    with pytest.raises(ValueError, match="a CRD cannot express"):
        structural_schema(part)


def test_the_manual_lists_every_fault():
    manual = (ROOT / "docs/operations.md").read_text()
    assert [reason for reason in NEXT_STEPS if f"`{reason}`" not in manual] == []

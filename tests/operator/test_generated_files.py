"""The files that are generated from the spec model."""

from pathlib import Path

import pytest
from pydantic import BaseModel, Field

from truecast_operator.codegen.__main__ import generated_files
from truecast_operator.codegen.crd import crd
from truecast_operator.codegen.openapi import structural_schema
from truecast_operator.status.faults import NEXT_STEPS

ROOT = Path(__file__).parents[2]


def test_the_committed_files_are_current():
    stale = [str(path) for path, text in generated_files(ROOT).items() if (ROOT / path).read_text() != text]
    assert not stale, "run `make generate`"


def test_every_field_has_a_description_for_kubectl_explain():
    def undescribed(path, schema):
        for name, member in schema.get("items", schema).get("properties", {}).items():
            yield from [] if member.get("description") else [f"{path}.{name}"]
            yield from undescribed(f"{path}.{name}", member)

    parts = crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    assert [*undescribed("spec", parts["spec"]), *undescribed("status", parts["status"])] == []


@pytest.mark.parametrize(("annotation", "field"), [(int | str, Field()), (int, Field(multiple_of=2))])
def test_a_type_that_a_crd_cannot_express_raises_an_error(annotation, field):
    part = type("Part", (BaseModel,), {"__annotations__": {"value": annotation}, "value": field})
    with pytest.raises(ValueError, match="a CRD cannot express"):
        structural_schema(part)


def test_the_manual_lists_every_fault():
    manual = (ROOT / "docs/operations.md").read_text()
    assert [reason for reason in NEXT_STEPS if f"`{reason}`" not in manual] == []

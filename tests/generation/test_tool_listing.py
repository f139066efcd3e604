"""Every template shows the model every name, description and constant of its tools, and who is speaking."""

import json
import re
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from tests.generation.test_families import NO_CHAT, PLAIN, prompt
from tests.support import templates
from truecast.constraints.source import Source
from truecast.generation.constraint.spec import Tool
from truecast.generation.request import Message

GEMMA, GPT_OSS = "google-gemma-4-31B-it", "openai-gpt-oss-120b"
CHAT_TEMPLATES = [name for name in templates.NAMES if not NO_CHAT.search(name)]
Size = Enum("Size", {"a": "see_luton", "b": "see_transit"})
Axles = Enum("Axles", {"a": 700102, "b": 700103}, type=int)


class Place(BaseModel):
    """see_about_places"""

    see_postcode: str = Field(description="see_five_figures")
    see_within: "Place | None" = None


class Van(BaseModel):
    see_kind: Literal["see_van"] = "see_van"
    see_size: Size | None = Field(None, description="see_how_large")


class Bike(BaseModel):
    see_kind: Literal["see_bike"]
    see_gears: int = Field(description="see_how_many", le=700104)


class Crate(BaseModel):
    see_weight: float = Field(description="see_in_kilos")
    see_marks: list[Literal["see_fragile", "see_cold"]]


class Booking(BaseModel):
    """see_about_bookings"""

    see_to: Place = Field(description="see_where")
    see_vehicle: Annotated[Van | Bike, Field(discriminator="see_kind")]
    see_crates: list[Crate] | None = None
    see_by_bay: dict[str, Literal["see_full", "see_empty"]]
    see_axles: Axles = Axles.a
    see_slot: tuple[Literal["see_early"], Literal[700105]]
    see_either: Literal["see_unknown"] | int = Field(description="see_a_count")
    description: str = Field(description="see_named_like_a_keyword")


def holding(**properties):
    return {"type": "object", "properties": properties}


SCHEMAS = {
    "pydantic": Booking.model_json_schema(),
    "union": {"type": "object", "anyOf": [holding(see_a={"const": "see_b"}), holding(see_c={"description": "see_d"})]},
    "zod": holding(
        see_e={"type": ["string", "null"], "enum": ["see_f", None]},
        see_g={"allOf": [{"$ref": "#/definitions/h"}], "description": "see_i"},
        see_j={"$ref": "#/properties/see_e"},
        see_k={"allOf": [holding(see_l=True), holding(see_m={"enum": [True, "see_n"]})]},
    )
    | {"definitions": {"h": holding(type={"type": "string", "description": "see_o"})}},
    "gemini": holding(see_p={"type": "ARRAY", "items": {"type": "STRING", "enum": ["see_q"]}}),
    "faulty": holding(see_r={"$ref": "#/nowhere", "description": "see_s"}, see_t={"type": {}, "anyOf": 1}, see_u=3),
}


def listing(template, schema):
    tool = Tool("see_tool", Source.json_schema(schema), "", "see_purpose")
    return prompt(templates.source_of(template), tools=(tool,))


@pytest.mark.parametrize("template", CHAT_TEMPLATES)
def test_every_name_description_and_constant_reaches_the_prompt(template):
    for name, schema in SCHEMAS.items():
        text = listing(template, schema)
        wanted = {"see_tool", "see_purpose", *re.findall(r"see_\w+|7001\d\d", json.dumps(schema))}
        assert wanted - set(re.findall(r"see_\w+|7001\d\d", text)) == set(), name


@pytest.mark.usefixtures("real_templates")
@pytest.mark.parametrize(
    ("template", "native"),
    [(GEMMA, 'size:{enum:[<|"|>luton<|"|>,<|"|>transit<|"|>],'), (GPT_OSS, 'size?: "luton" | "transit"')],
)
def test_a_template_shows_what_it_can_in_its_own_notation_and_nothing_twice(template, native):
    definitions = {
        "Place": holding(postcode={"type": "string", "description": "Five figures"}),
        "Size": {"type": "string", "enum": ["luton", "transit"]},
    }
    size = {"anyOf": [{"$ref": "#/$defs/Size"}, {"type": "null"}], "default": None}
    text = listing(template, holding(to={"$ref": "#/$defs/Place"}, size=size) | {"$defs": definitions})
    assert native in text and "postcode" in text and "$" not in text
    assert (text.count("Five figures"), text.count("luton")) == (1, 1)
    assert listing(template, SCHEMAS["pydantic"]).count("see_in_kilos") == 1
    assert not any("You can call these tools" in listing(template, each) for each in SCHEMAS.values())


@pytest.mark.usefixtures("real_templates")
def test_a_template_that_prints_json_gets_the_schema_as_it_is():
    assert json.dumps(SCHEMAS["pydantic"]) in listing("Qwen-Qwen3-0.6B", SCHEMAS["pydantic"])


@pytest.mark.usefixtures("real_templates")
def test_references_that_multiply_do_not_make_a_huge_prompt():
    definitions = {f"d{n}": holding(**{key: {"$ref": f"#/$defs/d{n + 1}"} for key in "ab"}) for n in range(40)}
    schema = {"$ref": "#/$defs/d0", "$defs": definitions | {"d40": {"const": "see_last"}}}
    text = listing(GEMMA, schema)
    assert "see_last" in text and len(text) < 20 * len(json.dumps(schema))


@pytest.mark.parametrize("template", CHAT_TEMPLATES)
@pytest.mark.parametrize("roles", ["user user", "system user assistant user", "user assistant assistant user"])
def test_every_speakers_name_reaches_the_prompt_once(template, roles):
    messages = tuple(Message(role, "Bay 4 is full.", name=f"Loader_{n}") for n, role in enumerate(roles.split()))
    text = prompt(templates.source_of(template), messages)
    assert [text.count(each.name) for each in messages] == [1] * len(messages)


def test_the_assistants_only_name_is_not_put_where_the_model_would_copy_it():
    text = prompt(PLAIN, (Message("user", "Hi", name="Ann"), Message("assistant", "Hello", name="Clerk")))
    assert "by Clerk.[user]Ann: Hi[assistant]Hello" in text

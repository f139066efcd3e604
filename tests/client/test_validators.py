import datetime
import decimal
import enum
import pathlib
import uuid
from collections.abc import Sequence
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, PastDate, TypeAdapter, field_validator, model_validator

from truecast.client.class_process import class_only_checks
from truecast.client.errors import ClientError
from truecast.client.requests import messages
from truecast.client.validators import RETRIES, class_validator

MODULE = """
import os, pydantic
print("imported")
class Count(pydantic.BaseModel):
    n: int
    @pydantic.field_validator("n")
    def even(cls, n):
        print("validating")
        if n == 99:
            os._exit(1)
        if 10 // n and n % 2:
            raise ValueError("must be even")
        return n
"""


def positive(value):
    return value


class Line(BaseModel):
    metadata: Annotated[float, AfterValidator(positive)]


class Bill(BaseModel):
    lines: list[Line]
    refund: Line | None
    day: PastDate
    due: datetime.date = Field(ge=datetime.date(2020, 1, 1))
    name: str

    @field_validator("name", mode="before")
    def known(cls, name):  # noqa: N805
        return name

    @model_validator(mode="after")
    def adds_up(self):
        return self


class Plain(BaseModel):
    name: str | None = Field(max_length=3, pattern="a")
    count: int = Field(gt=0)
    day: datetime.date
    amount: decimal.Decimal
    colour: enum.Enum("Colour", ["red"])
    ids: Sequence[uuid.UUID]
    path: pathlib.Path
    function: dict = {"function": {"function": 1}}


def test_what_only_the_class_enforces_is_listed():
    assert set(class_only_checks(TypeAdapter(Bill).core_schema)) == {
        "Bill: adds_up",
        "Bill.day: now_op",
        "Bill.due: ge",
        "Bill.name: known",
        "Line.metadata: positive",
    }
    assert not list(class_only_checks(TypeAdapter(Plain).core_schema))


async def test_a_rejected_answer_is_asked_for_again_with_the_message(tmp_path):
    (tmp_path / "counts.py").write_text(MODULE)
    sent = []

    async def ask(*answers):
        async def send(request):
            sent.append(request)
            return answers[len(request["messages"]) // 2]

        return await validator.ask({"messages": messages("How many?")}, send, lambda reply: reply)

    async with class_validator(f"{tmp_path}/counts.py:Count") as validator:
        assert await ask('{"n": 1}', '{"n":\n2}') == ('{"n":\n2}', None)
        assert sent[-1]["messages"][-1]["content"].startswith("That is not valid: n: must be even. ")
        assert await ask(*['{"n": 3}'] * (RETRIES + 1)) == ('{"n": 3}', "n: must be even")
        assert await ask(None) == (None, None)
        assert (await validator.objection('{"n": 0}')).startswith("ZeroDivisionError")
        with pytest.raises(ClientError, match="ended its process"):
            await validator.objection('{"n": 99}')

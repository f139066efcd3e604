"""Two versions of the schema in docs/extraction.md."""

from typing import Annotated

from pydantic import BaseModel, Field, field_validator

Quote = Annotated[str, Field(min_length=1, max_length=40, json_schema_extra={"x-quote": True})]


class Receipt(BaseModel):
    shop: Quote
    total: float = Field(ge=0)

    @field_validator("shop")
    @classmethod
    def is_a_name(cls, shop: str) -> str:
        if not any(map(str.isalpha, shop)):
            raise ValueError("give the shop's name, and not a number")
        return shop


class ReceiptV2(BaseModel):
    shop: Quote | None
    total: float

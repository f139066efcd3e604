"""The content of a message: a string, or a list of text parts and images in any dialect's form."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from truecast.api.fields.base import Lenient, one_or_many
from truecast.generation.limits import MAX_CONTENT_PARTS
from truecast.generation.request import IMAGE_MARK

_IMAGE_TYPES = ("image_url", "input_image", "image")


class Part(Lenient):
    type: Literal["text", "input_text", "output_text", "reasoning_text", "summary_text", "refusal", "image", "document"]
    text: str = ""
    refusal: str = ""
    url: str = ""
    title: str = ""

    @model_validator(mode="before")
    @classmethod
    def _in_one_form(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"type": "text", "text": given}
        if not isinstance(given, dict):
            raise ValueError('must be a string, or parts such as {"type": "text", "text": "Hello"}')
        if (kind := str(given.get("type"))) in _IMAGE_TYPES:
            return {"type": "image", "url": _url_of(given)}
        if any(medium in kind for medium in ("image", "audio", "video", "file")) or (
            kind == "document" and "text" not in given
        ):
            raise ValueError("only text and images are supported")
        fields = ("type", "text", "title" if kind == "document" else "refusal")
        return {name: given[name] for name in fields if given.get(name) is not None}


def _url_of(part: dict[str, Any]) -> str:
    match part:
        case {"image_url": str(url) | {"url": str(url)}} | {"source": {"type": "url", "url": str(url)}}:
            return url
        case {"source": {"type": "base64", "data": str(data)}}:
            return f"data:;base64,{data}"
    raise ValueError("an image needs its data or its URL, since this server stores no files")


def _without_images(parts: list[Part]) -> list[Part]:
    if images_in(parts):
        raise ValueError("only text is supported here")
    return parts


Content = Annotated[list[Part], Field(max_length=MAX_CONTENT_PARTS, fail_fast=True), BeforeValidator(one_or_many)]
Text = Annotated[Content, AfterValidator(_without_images)]


def joined(parts: list[Part]) -> str:
    return "\n".join(map(_text_of, parts))


def _text_of(part: Part) -> str:
    if part.type == "image":
        return IMAGE_MARK
    return f"{part.title}\n{part.text}" if part.title else part.text or part.refusal


def images_in(parts: list[Part]) -> tuple[str, ...]:
    return tuple([part.url for part in parts if part.type == "image"])

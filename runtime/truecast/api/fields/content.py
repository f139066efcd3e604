"""The content of a message: a string, or a list of text parts and images in any dialect's form."""

import json
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from truecast.api.fields.base import Lenient, one_or_many
from truecast.generation.limits import MAX_CONTENT_PARTS, MAX_MESSAGES
from truecast.generation.request import IMAGE_MARK, Message, left_out_note

_IMAGE_TYPES = ("image_url", "input_image", "image", "computer_screenshot")
_MEDIA = ("image", "audio", "video", "file")
_TextType = Literal["text", "input_text", "output_text", "reasoning_text", "summary_text", "refusal", "document"]
_LeftOutType = Literal["left_out_image", "left_out_audio", "left_out_video", "left_out_file", "left_out_summary"]
_LEFT_OUT = "left_out_"
_PART_TYPES = frozenset(get_args(_TextType) + get_args(_LeftOutType))


class Part(Lenient):
    type: Literal[_TextType, "image", _LeftOutType]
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
        require_readable(given)
        if (kind := str(given.get("type"))) in _IMAGE_TYPES:
            return {"type": "image", "url": _url_of(given)}
        if kind not in _PART_TYPES:
            raise ValueError("its type must be that of a text or an image")
        fields = ("type", "text", "title" if kind == "document" else "refusal")
        return {name: given[name] for name in fields if given.get(name) is not None}


def require_readable(part: object) -> object:
    if isinstance(part, dict) and (medium := _unreadable_medium(part)):
        no_image = "an image needs its data or its URL, since this server stores no files"
        raise ValueError(no_image if medium == "image" else "only text and images are supported")
    return part


def left_out(kind: str) -> dict[str, str]:
    """The part that stands for one of this kind, which no model here can read."""
    return {"type": _LEFT_OUT + kind}


def or_left_out(part: object) -> object:
    """For a part that a tool returned. An agent cannot take it back, so a refusal would end its conversation."""
    return left_out(medium) if isinstance(part, dict) and (medium := _unreadable_medium(part)) else part


def leaving_out_old_files(readable: Callable[[list[object]], list[object]] | None = None) -> BeforeValidator:
    """For a list of messages. `readable` takes the parts of a user's message that was answered before the last one."""

    def rewrite(messages: object) -> object:
        if not isinstance(messages, list) or len(messages) > MAX_MESSAGES:
            return messages
        roles = [each.get("role") if isinstance(each, dict) else None for each in messages[:-1]]
        result = messages.copy()
        for at in range(max((at for at, role in enumerate(roles) if role == "assistant"), default=0)):
            if roles[at] == "user" and isinstance(parts := messages[at].get("content"), list):
                result[at] = messages[at] | {"content": readable(parts) if readable else list(map(or_left_out, parts))}
        return result

    return BeforeValidator(rewrite)


def _unreadable_medium(part: dict[str, Any]) -> str | None:
    if (kind := str(part.get("type"))) in _IMAGE_TYPES:
        return None if _url_of(part) else "image"
    if kind == "document":
        return None if "text" in part else "file"
    return None if kind.startswith(_LEFT_OUT) else next((medium for medium in _MEDIA if medium in kind), None)


def as_text(result: object) -> str:
    """The result of a provider's own tool, without what only that provider can read."""

    def readable(value: object) -> object:
        if not isinstance(value, dict):
            return list(map(readable, value)) if isinstance(value, list) else value
        if value.get("type") in ("base64", "image"):
            return left_out_note("file")
        return {name: readable(each) for name, each in value.items() if not name.startswith("encrypted_")}

    return result if isinstance(result, str) else json.dumps(readable(result), ensure_ascii=False)


def _url_of(part: dict[str, Any]) -> str | None:
    match part:
        case {"image_url": str(url) | {"url": str(url)}} | {"source": {"type": "url", "url": str(url)}}:
            return url
        case {"source": {"type": "base64", "data": str(data)}}:
            return f"data:;base64,{data}"
    return None


def _without_images(parts: list[Part]) -> list[Part]:
    if images_in(parts):
        raise ValueError("only text is supported here")
    return parts


FEW_PARTS = Field(max_length=MAX_CONTENT_PARTS, fail_fast=True)
Content = Annotated[list[Part], FEW_PARTS, BeforeValidator(one_or_many)]
ResultContent = Annotated[list[Annotated[Part, BeforeValidator(or_left_out)]], FEW_PARTS, BeforeValidator(one_or_many)]
Text = Annotated[Content, AfterValidator(_without_images)]


def message_of(role: Literal["system", "user", "assistant", "tool"], parts: list[Part], **fields: Any) -> Message:
    kinds = [part.type.removeprefix(_LEFT_OUT) for part in parts if part.type.startswith(_LEFT_OUT)]
    return Message(role, joined(parts), images=images_in(parts), left_out=tuple(kinds), **fields)


def joined(parts: list[Part]) -> str:
    return "\n".join(map(_text_of, parts))


def _text_of(part: Part) -> str:
    if part.type == "image":
        return IMAGE_MARK
    if part.type.startswith(_LEFT_OUT):
        return left_out_note(part.type.removeprefix(_LEFT_OUT))
    return f"{part.title}\n{part.text}" if part.title else part.text or part.refusal


def images_in(parts: list[Part]) -> tuple[str, ...]:
    return tuple([part.url for part in parts if part.type == "image"])

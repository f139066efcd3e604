"""Passes images to a chat template, which takes them as parts of a message's content.

Until then an image is a mark in the text, so that its message can be joined with others like any text.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from truecast.generation.family.probes import Render
from truecast.generation.request import IMAGE_MARK, Conversation, Message, Request, left_out_note

_IMAGE = re.compile(rf"\n?({IMAGE_MARK})\n?")


def with_at_most(count: int, request: Request) -> Request:
    """Leave out the oldest images, or one that an agent has in its history would fail every later request too.

    Those that the user is asking about now are kept, even if the request then fails.
    """
    conversation, excess = request.prompts[0], len(request.image_urls) - count
    if excess <= 0 or not isinstance(conversation, tuple):
        return request
    # Some agents send a tool's images as the user's, just after its result.
    answered = conversation[:-1] if request.prompt_options.continues else conversation
    turns = (at + 1 + (each.role == "tool") for at, each in enumerate(answered) if each.role in ("assistant", "tool"))
    messages, dropped = list(conversation), 0
    for at, message in enumerate(conversation[: max(turns, default=0)]):
        if number := min(len(message.images), excess - dropped):
            content = message.content.replace(IMAGE_MARK, left_out_note("image"), number)
            messages[at], dropped = replace(message, content=content, images=message.images[number:]), dropped + number
    left_out = (*request.left_out, *["image"] * dropped)
    return request._replace(prompts=(tuple(messages),), image_urls=request.image_urls[dropped:], left_out=left_out)


def with_images_from_the_user(messages: Conversation) -> Conversation:
    """Most templates show only a user's images, so those of tool results move to a message after the results."""
    result: list[Message] = []
    for is_result, group in itertools.groupby(messages, lambda each: each.role == "tool"):
        run = list(group)
        if is_result and (count := sum(len(each.images) for each in run)):
            captions = (f"(see image {number} below)" for number in itertools.count(1))
            run = [replace(each, content=_captioned(each.content, captions)) for each in run]
            run.append(Message("user", IMAGE_MARK * count))
        result += run
    return tuple(result)


def _captioned(content: str, captions: Iterator[str]) -> str:
    return re.sub(IMAGE_MARK, lambda _: next(captions), content)


def with_content_parts(render: Render) -> Render:
    """The result gives the template a list of parts where a message has images, or always if it takes no string."""
    needs_parts = not _shows(render, IMAGE_MARK) and _shows(render, [{"type": "text", "text": IMAGE_MARK}])

    def render_parts(messages: list[dict[str, Any]], **variables: Any) -> str:
        converted = [
            each | {"content": list(_parts(text))}
            if isinstance(text := each.get("content"), str) and (needs_parts or IMAGE_MARK in text)
            else each
            for each in messages
        ]
        return render(converted, **variables)

    return render_parts


def _shows(render: Render, content: object) -> bool:
    try:
        return IMAGE_MARK in render([{"role": "user", "content": content}])
    except Exception:  # a template is a program, and may fail in any way
        return False


def _parts(content: str) -> Iterator[dict[str, str]]:
    for index, text in enumerate(_IMAGE.split(content)):
        if index % 2:
            yield {"type": "image"}
        elif text or not content:
            yield {"type": "text", "text": text}

"""What became of a row, and the answer in a reply of any of the four dialects."""

from typing import Any, NamedTuple

from truecast.client.requests import Json

INVALID_ROW = "invalid_row"
BLANK_PAGE = "blank_page"
REJECTED = "rejected_by_class"


class Result(NamedTuple):
    response: Json | None = None
    error: Json | None = None

    @property
    def code(self) -> str | None:
        return self.error["code"] if self.error else None

    @property
    def has_failed(self) -> bool:
        """Whether it has an error other than a blank page, which is normal in a scan."""
        return self.code not in (None, BLANK_PAGE)

    @property
    def is_truncated(self) -> bool:
        body = self._body
        is_cut = any(choice.get("finish_reason") == "length" for choice in body.get("choices") or ())
        return is_cut or body.get("status") == "incomplete" or body.get("stop_reason") == "max_tokens"

    @property
    def marks(self) -> Json:
        """The part of the reply that has Truecast's own fields, such as `overridden_fields`."""
        return next(iter(self._body.get("choices") or ()), self._body)

    @property
    def text(self) -> str | None:
        match self.marks:
            case {"message": {"content": str(text)}} | {"text": str(text)}:
                return text
            case {"output": list(items)}:
                return _joined([part for item in items if item.get("type") == "message" for part in item["content"]])
            case {"content": list(parts)}:
                return _joined(parts)
        return None

    @property
    def whole_text(self) -> str | None:
        """The text, unless the token limit left it unfinished."""
        return None if self.is_truncated and not self.marks.get("force_closed") else self.text

    @property
    def _body(self) -> Json:
        return self.response["body"] if self.response and self.code in (None, REJECTED) else {}


def failure(code: str, message: str, response: Json | None = None) -> Result:
    return Result(response, {"code": code, "message": message})


def _joined(parts: list[Any]) -> str | None:
    return "".join(part["text"] for part in parts if "text" in part) or None

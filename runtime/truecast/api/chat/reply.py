"""A chat completion, whole or in chunks."""

from truecast.answers.events import Answer, ArgumentsDelta, CallStart, ContentDelta, Delta, ReasoningDelta
from truecast.api.choices import ChoicesReply
from truecast.api.reply import Json


class ChatReply(ChoicesReply):
    id_prefix = "chatcmpl-"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def _whole_choice(self, answer: Answer) -> Json:
        content = None if answer.calls and not answer.content else answer.content
        message: Json = {"role": "assistant", "content": content, "refusal": None}
        if answer.reasoning:
            message["reasoning_content"] = answer.reasoning
        if answer.calls:
            message["tool_calls"] = [_call(call.id, call.name, call.arguments) for call in answer.calls]
        return {"message": message}

    def _first_choice(self) -> Json:
        return {"delta": {"role": "assistant", "content": ""}}

    def _last_choice(self, answer: Answer) -> Json:
        """OpenAI's stream helper keeps the unknown fields of a delta, but not those of its choice."""
        return {"delta": {"force_closed": True} if answer.force_closed else {}}

    def _streamed_choice(self, delta: Delta | None) -> Json:
        match delta:
            case ContentDelta():
                return {"delta": {"content": delta.text}}
            case ReasoningDelta():
                return {"delta": {"reasoning_content": delta.text}}
            case CallStart():
                return {"delta": {"tool_calls": [{"index": delta.position, **_call(delta.id, delta.name, "")}]}}
            case ArgumentsDelta():
                return {"delta": {"tool_calls": [{"index": delta.position, "function": {"arguments": delta.text}}]}}
        return {"delta": {}}


def _call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}

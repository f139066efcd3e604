"""An answer as it was streamed."""

from dataclasses import dataclass

from truecast.client.wire import Chunk, Usage


@dataclass
class Completion:
    content: str = ""
    reasoning: str = ""
    finish_reason: str | None = None
    force_closed: bool = False
    constrained: bool = False
    """Whether the server said so."""

    usage: Usage | None = None
    pieces: int = 0
    """How many chunks carried text."""

    first_text_at: float | None = None
    last_text_at: float | None = None

    @property
    def truncated(self) -> bool:
        return self.finish_reason == "length"

    @property
    def prompt_tokens(self) -> int:
        return self.usage.prompt_tokens if self.usage else 0

    @property
    def tokens(self) -> int:
        """Thinking included. Where a server reports no usage, a chunk counts as a token."""
        return self.usage.completion_tokens if self.usage else self.pieces

    def add(self, chunk: Chunk, now: float) -> None:
        self.usage = chunk.usage or self.usage
        self.constrained |= chunk.checked_keywords is not None
        for choice in chunk.choices or ():
            self.finish_reason = choice.finish_reason or self.finish_reason
            self.force_closed |= choice.force_closed
            if choice.delta.content or choice.delta.thought:
                self.content += choice.delta.content or ""
                self.reasoning += choice.delta.thought
                self.pieces += 1
                self.first_text_at, self.last_text_at = self.first_text_at or now, now

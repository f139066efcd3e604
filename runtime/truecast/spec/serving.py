"""How a model answers requests."""

from enum import StrEnum

from pydantic import Field

from truecast.spec.base import SpecPart


class TokenLimitPolicy(StrEnum):
    TRUNCATE = "Truncate"
    CLOSE = "Close"


class ToolSyntaxName(StrEnum):
    AUTO = "Auto"
    HERMES = "Hermes"
    LLAMA3 = "Llama3"
    DEEPSEEK = "DeepSeek"
    DEEPSEEK_R1 = "DeepSeekR1"
    GENERIC = "Generic"


class ReasoningMode(StrEnum):
    AUTO = "Auto"
    ENABLED = "Enabled"
    DISABLED = "Disabled"


class Reasoning(SpecPart):
    """Free thinking before the answer."""

    mode: ReasoningMode = ReasoningMode.AUTO
    """Whether the model thinks when a request does not say. Auto follows its chat template. Enabled also makes a model
    with no native thinking think first."""

    max_tokens: int = Field(default=2048, ge=1)
    """The most tokens spent on thinking when a request sets no budget."""

    answer_tokens: int = Field(default=1024, ge=1)
    """How much of a request's token limit thinking must leave for the answer: this many, or half if that is less."""


class Serving(SpecPart):
    """Defaults and limits of the HTTP server."""

    default_max_tokens: int = Field(default=4096, ge=1)
    """The token limit of a request that sets none. It shrinks to what the context has left."""

    request_timeout_seconds: int = Field(default=600, ge=1)
    """The deadline of every request, queueing included."""

    max_resamples: int = Field(default=2, ge=0, le=10)
    """How many more times an answer that fails validation is sampled before the request fails."""

    max_queued_requests: int = Field(default=256, ge=0)
    """How many requests may wait in each pod for a place in the batch. Further ones get a 429."""

    drain_seconds: int = Field(default=120, ge=0)
    """How long a pod that was told to stop lets its requests finish."""

    engine_stall_seconds: int = Field(default=120, ge=1)
    """How long the engine may hold requests without any progress before the pod fails its liveness probe."""

    on_token_limit: TokenLimitPolicy = TokenLimitPolicy.TRUNCATE
    """Truncate ends the answer where it is. Close stops early, appends the shortest valid ending and marks the answer
    as force-closed."""

    schema_in_prompt: bool = True
    """Whether the model is shown the constraint, descriptions included."""

    declared_schemas_only: bool = False
    """Refuse every request that does not use a schema from spec.schemas, or that brings a constraint or tools."""

    tool_syntax: ToolSyntaxName = ToolSyntaxName.AUTO
    """How the model writes tool calls. Auto detects it from the chat template."""

    reasoning: Reasoning = Reasoning()
    """Free thinking before the answer."""

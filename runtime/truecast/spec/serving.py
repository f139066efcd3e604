"""The defaults and limits that the server applies to requests."""

from enum import StrEnum
from typing import Annotated

from pydantic import ConfigDict, Field, field_validator

from truecast.constraints import options
from truecast.spec.base import Pattern, SpecPart
from truecast.spec.pod import KEY_ADVICE, ObjectName

KEY_LIMITS_FILE = "key-limits.json"

_HOST = Pattern(
    r"^(\*\.)?[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:[0-9]{1,5})?$",
    "write a host in lower case and with no scheme or path, such as *.example.com or minio.storage.svc:9000",
)


class TokenLimitPolicy(StrEnum):
    TRUNCATE = "Truncate"
    CLOSE = "Close"


class OverridePolicy(StrEnum):
    REPAIR = "Repair"
    KEEP = "Keep"
    FAIL = "Fail"


class KeyOrder(StrEnum):
    REQUIRED = "Required"
    SCHEMA = "Schema"
    ANY = "Any"


class Whitespace(StrEnum):
    ONE_LINE = "OneLine"
    AS_WRITTEN = "AsWritten"
    COMPACT = "Compact"


_KEY_ORDERS: dict[KeyOrder, options.KeyOrder] = {
    KeyOrder.REQUIRED: "required",
    KeyOrder.SCHEMA: "schema",
    KeyOrder.ANY: "any",
}


def json_style(key_order: KeyOrder, whitespace: Whitespace) -> options.JsonStyle:
    return options.JsonStyle(_KEY_ORDERS[key_order], indentation=whitespace is not Whitespace.COMPACT, rewritten=True)


class ToolSyntaxName(StrEnum):
    AUTO = "Auto"
    HERMES = "Hermes"
    LLAMA3 = "Llama3"
    DEEPSEEK = "DeepSeek"
    DEEPSEEK_R1 = "DeepSeekR1"
    DEEPSEEK_V32 = "DeepSeekV32"
    QWEN_CODER = "QwenCoder"
    GLM = "GLM"
    MINIMAX = "MiniMax"
    MISTRAL = "Mistral"
    KIMI_K2 = "KimiK2"
    GEMMA4 = "Gemma4"
    GPT_OSS = "GptOss"
    LLAMA4 = "Llama4"
    GENERIC = "Generic"


class ReasoningMode(StrEnum):
    AUTO = "Auto"
    ENABLED = "Enabled"
    DISABLED = "Disabled"


class Reasoning(SpecPart):
    """Settings for reasoning: the unconstrained text that a model writes (its thinking) before the answer."""

    mode: ReasoningMode = ReasoningMode.AUTO
    """Whether the model thinks when the request does not specify it. Auto follows the model's chat template. Enabled
    turns thinking on, even for a model that has no native thinking. Disabled turns it off."""

    max_tokens: int = Field(default=2048, ge=1)
    """The maximum number of thinking tokens for a request that sets no budget of its own."""

    answer_tokens: int = Field(default=1024, ge=1)
    """How many tokens of a request's token limit are reserved for the answer, so that thinking cannot use them. If half
    of the limit is less than this, half is reserved instead."""


class DefaultSampling(SpecPart):
    """The sampling settings of a request that gives none. Each one that is not set here comes from the model's
    generation_config.json, and has no effect if that does not have it either."""

    temperature: float | None = Field(default=None, ge=0, le=2)
    """How far the choice of tokens is left to chance. With 0, the likeliest token is always taken."""

    top_p: float | None = Field(default=None, ge=0, le=1)
    """Only the likeliest tokens are considered, until their probabilities add up to this. 1 keeps all."""

    top_k: int | None = Field(default=None, ge=-1, le=2**31 - 1)
    """Only this many of the likeliest tokens are considered. 0 and -1 keep all."""

    min_p: float | None = Field(default=None, ge=0, le=1)
    """A token is left out if its probability is below this share of the likeliest one's."""

    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    """What is taken from the logit of each token that the answer already has."""

    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    """What is taken from the logit of a token for each time that the answer has it."""

    repetition_penalty: float | None = Field(default=None, ge=0.01, le=10)
    """Above 1, the tokens that the prompt or the answer already has become less likely."""


class Images(SpecPart):
    """Settings for images in requests. They need the engine VLLM, and a model that reads images."""

    max_count: int = Field(default=8, ge=0, le=64)
    """The maximum number of images in one request. With 0, the model's vision encoder is not loaded, which leaves more
    memory for the KV cache."""

    allowed_hosts: tuple[Annotated[str, Field(max_length=260), _HOST], ...] = Field(default=(), max_length=64)
    """The hosts from which the server may fetch an image that a request gives by its URL, such as images.example.com,
    *.example.com or minio.storage.svc:9000. Without any, a request must contain its images as data URLs."""


class ChatTemplateRef(SpecPart):
    """A key of a ConfigMap in the resource's namespace."""

    name: ObjectName
    """The ConfigMap's name."""

    key: str = Field(min_length=1, max_length=253)
    """The key that holds the template, in Jinja."""


class KeyLimit(SpecPart):
    """Limits for the API keys of one name. Each pod applies them by itself."""

    name: Annotated[str, Field(max_length=253), Pattern(r"^[A-Za-z0-9_.-]+$", KEY_ADVICE)]
    """The keys' name, which is that of their entry in the Secret."""

    max_concurrent_requests: int | None = Field(default=None, ge=1)
    """How many requests with these keys a pod works on at once. Further ones get a 429."""

    tokens_per_minute: int | None = Field(default=None, ge=1)
    """How many tokens of prompts and answers these keys may use in a minute on one pod. Further requests get a 429."""


class KeyLimitSet(SpecPart):
    """The file in which the operator passes the limits to all pods of a model. It lies beside the schemas file."""

    model_config = ConfigDict(extra="ignore")

    key_limits: tuple[KeyLimit, ...] = ()


class Serving(SpecPart):
    """Defaults and limits of the HTTP server."""

    default_max_tokens: int = Field(default=4096, ge=1)
    """The token limit for a request that sets none. It is reduced if the context has less room left."""

    sampling: DefaultSampling = DefaultSampling()
    """The sampling settings of a request that gives none. The rest come from the model's generation_config.json."""

    request_timeout_seconds: int = Field(default=600, ge=1)
    """The time limit of each request, including its time in the queue."""

    max_resamples: int = Field(default=2, ge=0, le=10)
    """How many times the server samples an answer again, from the field at fault, after it fails validation. After
    that, the request fails. A streamed answer is never sampled again."""

    max_queued_requests: int = Field(default=256, ge=0)
    """How many requests may wait in each pod for a place in the batch. Further requests get a 429. A request for n
    choices takes n places, but cannot shut out smaller ones: when a request for one choice arrives, every other
    request counts as one."""

    key_limits: tuple[KeyLimit, ...] = Field(
        default=(),
        max_length=256,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    )
    """Limits on what the holders of API keys may use. A key whose name is not listed has none. An edit
    restarts no pod."""

    max_connection_age_seconds: int = Field(default=30, ge=0)
    """After about this long, a pod asks a client to open a new connection for its next request, so that new pods get
    their share. No request is interrupted. With 0, connections are kept."""

    drain_seconds: int = Field(default=120, ge=0)
    """How long a terminating pod waits for its requests to finish."""

    engine_stall_seconds: int = Field(default=120, ge=1)
    """How long the engine may make no progress on its requests before the pod fails its liveness probe."""

    on_token_limit: TokenLimitPolicy = TokenLimitPolicy.TRUNCATE
    """What happens when an answer reaches its token limit. Truncate cuts the answer off there. Close stops generating
    early, appends the shortest valid ending, and marks the answer as force-closed."""

    on_override: OverridePolicy = OverridePolicy.REPAIR
    """What happens to a value at which the constraint overruled the model, unless a request sets otherwise. Repair
    looks for the valid value that the model likes best. Keep leaves the value as the mask made it. Both list the field
    in overridden_fields. Fail makes the request fail. TensorRTLLM cannot repair, and finds few such values."""

    key_order: KeyOrder = KeyOrder.REQUIRED
    """The order in which the model may write an object's keys, unless a request sets another. With Required, required
    keys keep the schema's order and optional ones may come anywhere, and a tool's arguments may come in any order. With
    Schema, all keys keep the schema's order. With Any, none has to."""

    whitespace: Whitespace = Whitespace.ONE_LINE
    """What happens to line breaks and indentation in JSON, unless a request sets otherwise. With OneLine, the model may
    write them, and the server removes them from the reply. With AsWritten, they stay in the reply. With Compact, the
    model may not write them, which saves tokens but can change its answer."""

    schema_in_prompt: bool = True
    """Whether the constraint, including its descriptions, is added to the prompt, unless a request sets otherwise."""

    declared_schemas_only: bool = False
    """When true, the server refuses any request that does not select a schema from spec.schemas, or that sends its own
    constraint or tools."""

    chat_template_ref: ChatTemplateRef | None = None
    """A chat template to use in place of the model's own. An edit of its text is rolled out as a new revision."""

    tool_syntax: ToolSyntaxName = ToolSyntaxName.AUTO
    """The format in which the model writes tool calls. Auto detects it from the chat template, and status.toolSyntax
    shows the result."""

    reasoning: Reasoning = Reasoning()
    """Settings for reasoning: the unconstrained text that a model writes (its thinking) before the answer."""

    images: Images = Images()
    """Settings for images in requests. They need the engine VLLM, and a model that reads images."""

    @field_validator("key_limits")
    @classmethod
    def _has_each_name_once(cls, limits: tuple[KeyLimit, ...]) -> tuple[KeyLimit, ...]:
        if len({each.name for each in limits}) < len(limits):
            raise ValueError("two of them have the same name")
        return limits

    @property
    def style(self) -> options.JsonStyle:
        return json_style(self.key_order, self.whitespace)

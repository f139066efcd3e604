"""The request fields that turn thinking on or off and set its token budget, and the chat template's variables."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from truecast.api.fields.base import Lenient, Tolerant
from truecast.generation.limits import MAX_TEMPLATE_VARIABLE_CHARACTERS
from truecast.generation.request import Thinking
from truecast.protocol.errors import RequestError

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

_SHARE_OF_BUDGET: dict[Effort | None, float] = {"minimal": 1 / 8, "low": 1 / 4, "medium": 1 / 2}
# Transformers takes a template's variables and its own arguments in one list.
_RESERVED_VARIABLES = frozenset(
    {"self", "conversation", "conversations", "messages", "tools", "chat_template", "add_generation_prompt"}
    | {"continue_final_message", "tokenize", "padding", "truncation", "max_length", "tokenizer_kwargs"}
    | {"return_tensors", "return_dict", "return_assistant_tokens_mask", "bos_token", "eos_token"}
)


class _TemplateVariables(Lenient):
    model_config = Lenient.model_config | {"extra": "allow"}
    enable_thinking: bool | None = None
    thinking: bool | None = None

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if reserved := _RESERVED_VARIABLES.intersection(self.model_extra or ()):
            raise ValueError(f"{min(reserved)} is set by the server")
        if len(json.dumps(self.model_extra, ensure_ascii=False)) > MAX_TEMPLATE_VARIABLE_CHARACTERS:
            raise ValueError(f"it has more than {MAX_TEMPLATE_VARIABLE_CHARACTERS:,} characters")
        return self


def _as_object(switch: object) -> object:
    return {"type": "enabled" if switch else "disabled"} if isinstance(switch, bool) else switch


class _Reasoning(Tolerant):
    ignored = frozenset({"summary", "generate_summary"})  # the whole thinking is returned
    effort: Effort | None = None
    enabled: bool | None = None
    max_tokens: int | None = Field(default=None, ge=0)
    exclude: bool = False


class _Thinking(Tolerant):
    type: Literal["enabled", "disabled", "adaptive", "auto"] = "auto"
    budget_tokens: int | None = Field(default=None, ge=0)


class ThinkingFields(Tolerant):
    reasoning_effort: Effort | None = None
    reasoning: _Reasoning = _Reasoning()
    thinking_: Annotated[_Thinking, BeforeValidator(_as_object)] = Field(default=_Thinking(), alias="thinking")
    enable_thinking: bool | None = None
    chat_template_kwargs: _TemplateVariables = _TemplateVariables()
    thinking_token_budget: int | None = Field(default=None, ge=0)
    thinking_budget: int | None = Field(default=None, ge=0)
    include_reasoning: bool = True

    def template_variables(self) -> dict[str, Any]:
        return self.chat_template_kwargs.model_extra or {}

    def requested_thinking(self, effort: Effort | None = None) -> Thinking:
        """`effort` comes from a field that does not turn thinking on."""
        if effort is None and _FIELDS.isdisjoint(self.model_fields_set):
            return _UNSET
        switches = {
            "reasoning_effort": self.reasoning_effort and self.reasoning_effort != "none",
            "reasoning.effort": self.reasoning.effort and self.reasoning.effort != "none",
            "reasoning.enabled": self.reasoning.enabled,
            "thinking.type": {"enabled": True, "disabled": False}.get(self.thinking_.type),
            "enable_thinking": self.enable_thinking,
            "chat_template_kwargs.enable_thinking": self.chat_template_kwargs.enable_thinking,
            "chat_template_kwargs.thinking": self.chat_template_kwargs.thinking,
        }
        named = {bool(on): param for param, on in switches.items() if on is not None}
        if len(named) > 1:
            raise RequestError(f"{named[True]} switches thinking on, and {named[False]} off", named[False])
        budgets = (
            self.thinking_token_budget,
            self.reasoning.max_tokens,
            self.thinking_.budget_tokens,
            self.thinking_budget,
        )
        budget = next((each for each in budgets if each is not None), None)
        enabled = next(iter(named), None if budget is None else budget > 0)
        effort = self.reasoning_effort or self.reasoning.effort or effort
        is_low = enabled is False or effort in ("minimal", "low")
        return Thinking(
            enabled,
            budget,
            _SHARE_OF_BUDGET.get(effort, 1),
            level="low" if is_low else "medium" if effort in (None, "medium") else "high",
            is_returned=self.include_reasoning and not self.reasoning.exclude,
        )


_FIELDS = frozenset(ThinkingFields.model_fields)
_UNSET = Thinking()

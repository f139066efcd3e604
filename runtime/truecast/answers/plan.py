"""A question that has passed every check, ready for the engine."""

from dataclasses import dataclass

from truecast.answers.shape.blueprint import Blueprint
from truecast.answers.shape.parts import Shape
from truecast.engines.interface import Sampling
from truecast.grammars.compiled import CompiledGrammar


@dataclass(frozen=True, slots=True)
class Guide:
    blueprint: Blueprint
    grammar: CompiledGrammar
    answer_grammar: CompiledGrammar
    """The same without the thinking."""


@dataclass(frozen=True, slots=True)
class Plan:
    """For one prompt."""

    prompt: list[int]
    sampling: Sampling
    shape: Shape
    guide: Guide | None
    thinking_budget: int = 0
    stop: tuple[str, ...] = ()
    shortest_answer: str | None = None
    """Set when the answer is to be closed at the token limit."""

    is_chat: bool = True

"""What the planner works out for each of a request's prompts."""

import sys
from array import array
from collections.abc import Awaitable, Callable, Sequence, Sized
from typing import Any, NamedTuple

from truecast.engines.interface import Sampling
from truecast.generation.constraint.guide import Guide
from truecast.generation.constraint.spec import OutputSpec
from truecast.generation.events import Chunk
from truecast.generation.limits import PROMPT_LOGPROB_BYTES, RETURNED_TOKEN_BYTES
from truecast.generation.output.reader import ReaderSettings
from truecast.generation.request import Request
from truecast.grammars.compiled import CompiledGrammar
from truecast.spec.serving import OverridePolicy


class Plan(NamedTuple):
    """How to answer one prompt. It adds to the request, and repeats none of it."""

    request: Request
    """Its conversation has been dropped, since a plan may wait for long and needs only the tokens."""

    prompt: "array[int]"
    images: Any
    sampling: Sampling
    """The request's, with the token limit that this prompt leaves."""

    output: OutputSpec
    reading: ReaderSettings
    guide: Guide | None = None
    grammar: CompiledGrammar | None = None
    grammar_after_thinking: CompiledGrammar | None = None
    """Only for an engine that cannot resume a grammar, and must start a new one when the thinking budget runs out."""

    thinking_budget: int = 0
    end_of_thinking: Sequence[int] = ()
    shortest_answer: Chunk | None = None
    """It is set only if the answer is to be force-closed at the token limit."""

    echo: str = ""
    """The text that is put before the answer's content."""

    drops_leading_space: bool = False
    skips_control_tokens: bool = False

    on_override: OverridePolicy = OverridePolicy.REPAIR
    has_reports: bool = False
    """Whether the engine reports on its masks, and the answer has fields that one could bend."""

    resumes: bool = True

    narrowed_grammar: Callable[[tuple[str, ...]], Awaitable[CompiledGrammar]] | None = None
    """If it is set, a quote in `grammar` is any string, and this compiles the grammar that allows only spans.

    Its argument is further texts to quote from.
    """

    @property
    def repairs(self) -> bool:
        return self.on_override is OverridePolicy.REPAIR and self.has_reports and self.resumes

    @property
    def unmasked(self) -> "Plan":
        """For what the model likes best without the constraint."""
        return self._replace(guide=None, grammar=None, sampling=self.sampling._replace(temperature=0))


def prompt_logprobs_in(request: Request, prompts: Sequence[Sized]) -> int:
    """How many the request's reply has."""
    alternatives = request.prompt_options.logprobs
    return 0 if alternatives is None else sum(map(len, prompts)) * request.choices_per_prompt * (1 + alternatives)


def size_of(plans: Sequence[Plan]) -> int:
    """About how many bytes one request's plans hold that no other request shares, with an echo in each answer."""
    request, guide, grammar = plans[0].request, plans[0].guide, plans[0].grammar
    size = sum(plan.prompt.itemsize * len(plan.prompt) for plan in plans) + len(request.prediction.encode())
    size += sum(sys.getsizeof(plan.echo) for plan in plans if plan.echo) * request.choices_per_prompt
    size += prompt_logprobs_in(request, [plan.prompt for plan in plans]) * PROMPT_LOGPROB_BYTES
    if request.returns_token_ids:
        size += sum(len(plan.prompt) for plan in plans) * request.choices_per_prompt * RETURNED_TOKEN_BYTES
    size += sum(tool.size for tool in request.tool_settings.tools)
    size += sum(sys.getsizeof(each.text) for each in request.user_texts)
    if request.format and not request.format.declared:
        size += OutputSpec(request.format).size
    return size + (len(grammar.text) + len(grammar.compressed) if guide and grammar and guide.has_quotes else 0)

"""Dividing the context between the prompt, the thinking and the answer."""

from truecast.answers.errors import ContextLengthError
from truecast.answers.question import Thinking
from truecast.spec.serving import Reasoning


def token_limit(asked: int, default: int, prompt_tokens: int, context_length: int) -> int:
    """A limit beyond the context shrinks to fit: many clients send one large limit with every prompt."""
    if prompt_tokens >= context_length:
        raise ContextLengthError(
            f"the prompt has {prompt_tokens} tokens, and the model's context holds {context_length}, answer included"
        )
    return min(asked or default, context_length - prompt_tokens)


def thinking_budget(asked: Thinking, settings: Reasoning, limit: int, shortest_answer: int) -> int:
    """The tokens that thinking may take of `limit`."""
    wanted = int(settings.max_tokens * asked.effort) if asked.budget is None else asked.budget
    reserve = max(min(settings.answer_tokens, -(-limit // 2)), shortest_answer)
    return max(0, min(wanted, limit - reserve))

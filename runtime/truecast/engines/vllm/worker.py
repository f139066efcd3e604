"""The methods that Truecast adds to vLLM's worker. None may raise: vLLM would leave the other ranks' replies unread."""

from collections.abc import Callable
from typing import Any

from vllm.lora.request import LoRARequest

from truecast.engines.vllm import prompt_logprobs
from truecast.engines.vllm.masks import worker as masks


class Extension(masks.Extension, prompt_logprobs.Extension):
    def truecast_add_adapter(self: Any, number: int, folder: str) -> str | None:
        """Returns why it cannot."""
        return _problem_of(self.add_lora, LoRARequest(str(number), number, folder))

    def truecast_remove_adapter(self: Any, number: int) -> str | None:
        return _problem_of(self.remove_lora, number)


def _problem_of(call: Callable[[Any], object], argument: object) -> str | None:
    try:
        call(argument)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None

"""Works out a prompt's log probabilities step by step, so that the logits of all its tokens are never held at once."""

from collections.abc import Sequence

import numpy
import torch

from truecast.engines.interface import PromptLogprobs


class PromptScorer:
    def __init__(self, prompt: Sequence[int], alternatives: int) -> None:
        self._prompt = prompt
        self._alternatives = alternatives
        shape = len(prompt) - 1, 1 + alternatives
        self.result = PromptLogprobs(
            numpy.empty(shape, numpy.int32), numpy.empty(shape, numpy.float32), numpy.empty(shape[0], numpy.int32)
        )

    def add(self, start: int, logits: torch.Tensor) -> None:
        """Take the logits that follow each of the prompt's tokens from `start` on."""
        written = torch.tensor(self._prompt[start + 1 : start + len(logits) + 1], dtype=torch.int64)[:, None]
        rows, logprobs = slice(start, start + len(written)), logits[: len(written)].log_softmax(dim=1)
        tokens = torch.cat([written, logprobs.topk(self._alternatives).indices], dim=1)
        picked = logprobs.gather(1, tokens)
        self.result.tokens[rows], self.result.logprobs[rows] = tokens.numpy(), picked.numpy()
        self.result.ranks[rows] = numpy.count_nonzero((logprobs >= picked[:, :1]).numpy(), axis=1)

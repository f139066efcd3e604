"""The KV cache of one sequence, in tensors of its own, so that changes to the batch need no copying or padding."""

from typing import Self

import torch

from truecast.engines.batching.runner import KvCache

GROWTH_TOKENS = 128


class TensorCache(KvCache):
    def __init__(self, salt: str | None) -> None:
        super().__init__(salt)
        self._layers: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def append(self, layer: int, keys: torch.Tensor, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Store new keys and values, shaped (1, heads, tokens, size), and return all that the layer holds."""
        start = len(self.tokens)
        end = start + keys.shape[2]
        held = self._layers.get(layer) or (keys[:, :, :0], values[:, :, :0])
        if held[0].shape[2] < end:
            held = self._layers[layer] = (_grown(held[0], end), _grown(held[1], end))
        held[0][:, :, start:end] = keys
        held[1][:, :, start:end] = values
        return held[0][:, :, :end], held[1][:, :, :end]

    def fork(self, length: int) -> Self:
        """It shares this one's tensors until its first append."""
        other = type(self)(self.salt)
        other.tokens = self.tokens[:length]
        other._layers = {layer: (k[:, :, :length], v[:, :, :length]) for layer, (k, v) in self._layers.items()}
        return other


def _grown(held: torch.Tensor, needed: int) -> torch.Tensor:
    batch, heads, length, size = held.shape
    grown = held.new_empty(batch, heads, needed + GROWTH_TOKENS, size)
    grown[:, :, :length] = held
    return grown

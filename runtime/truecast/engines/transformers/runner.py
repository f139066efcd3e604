"""One forward pass for many sequences: their new tokens are packed into one row, and attention keeps them apart."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AutoModelForCausalLM

from truecast.engines.batching.runner import Chunk, ModelRunner
from truecast.engines.interface import EngineError
from truecast.engines.transformers.kv_cache import TensorCache

_ATTENTION = "truecast_packed"
_SUPPORTED_LAYERS = {"full_attention", "sliding_attention"}


class TransformersRunner(ModelRunner[TensorCache]):
    def __init__(self, folder: Path, *, trust_remote_code: bool) -> None:
        AttentionInterface.register(_ATTENTION, _packed_attention)
        # Most CPUs emulate 16-bit arithmetic, slowly.
        self._model = AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, trust_remote_code=trust_remote_code
        ).eval()
        config = self._model.config.get_text_config()
        layers = set(getattr(config, "layer_types", None) or ())
        if not self._model.is_backend_compatible() or not layers <= _SUPPORTED_LAYERS:
            raise EngineError(
                f"the Transformers engine cannot batch {type(self._model).__name__}: "
                "it needs a model whose every layer uses Transformers' attention interface, as Llama and Qwen do"
            )
        self._model.set_attn_implementation(_ATTENTION)
        self.logits_width: int = config.vocab_size
        self.context_length: int = config.max_position_embeddings

    def new_cache(self, salt: str | None) -> TensorCache:
        return TensorCache(salt)

    def forward(self, chunks: Sequence[Chunk[TensorCache]]) -> torch.Tensor:
        positions = [len(cache.tokens) + offset for cache, tokens, _ in chunks for offset in range(len(tokens))]
        ends = accumulate(len(chunk.tokens) for chunk in chunks)
        output = self._model(
            input_ids=torch.tensor([[token for chunk in chunks for token in chunk.tokens]]),
            position_ids=torch.tensor([positions]),
            logits_to_keep=torch.tensor(
                [row for chunk, end in zip(chunks, ends, strict=True) for row in range(end - chunk.rows, end)],
                dtype=torch.int64,
            ),
            use_cache=False,
            chunks=chunks,
        )
        for cache, tokens, _ in chunks:
            cache.tokens.extend(tokens)
        logits: torch.Tensor = output.logits[0]
        return logits


def _packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    *,
    chunks: Sequence[Chunk[TensorCache]],
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: object,
) -> tuple[torch.Tensor, None]:
    lengths = [len(chunk.tokens) for chunk in chunks]
    parts = zip(chunks, *(torch.split(tensor, lengths, dim=2) for tensor in (query, key, value)), strict=True)
    outputs = [
        _attend(queries, chunk.cache.append(module.layer_idx, keys, values), scaling, sliding_window)
        for chunk, queries, keys, values in parts
    ]
    return torch.cat(outputs, dim=2).transpose(1, 2), None


def _attend(
    queries: torch.Tensor, held: tuple[torch.Tensor, torch.Tensor], scale: float | None, window: int | None
) -> torch.Tensor:
    keys, values = held
    _, heads, new, size = queries.shape
    total = keys.shape[2]
    if new == 1 and (window is None or total <= window):
        # No mask is needed, so the query heads that share a KV head can be treated as a sequence of queries for it,
        # which is much faster.
        grouped = queries.reshape(1, keys.shape[1], -1, size)
        return scaled_dot_product_attention(grouped, keys, values, scale=scale).reshape(1, heads, 1, -1)
    distance = torch.arange(total - new, total)[:, None] - torch.arange(total)
    visible = (distance >= 0) & (distance < (window or total))
    return scaled_dot_product_attention(queries, keys, values, attn_mask=visible, scale=scale, enable_gqa=True)

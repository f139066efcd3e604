"""Works out the figures of a MaskReport from logits, on the device that has them.

A mask is applied in place, so one half is taken before it and the other after. Nothing here waits for a GPU.
"""

import torch

from truecast.engines.mask_report import REPORTED_TOKENS

_BLOCK = 128
_NEGLIGIBLE = -60
"""Adds nothing to a sum in 32 bits. A CPU takes several times as long for the exponential of minus infinity."""

_ROWS_AT_ONCE = 128
"""Bounds the temporary memory, for which an engine has left no room beside its KV cache."""


def before_mask(logits: torch.Tensor) -> torch.Tensor:
    """For each row: the log of the sum of the exponentials, the likeliest tokens, and their logits."""
    return torch.cat([_summary(rows) for rows in torch.split(logits, _ROWS_AT_ONCE)])


def after_mask(before: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    """Both summaries side by side, as rows for `MaskReport.from_row`."""
    return torch.cat([before, before_mask(logits)], dim=1)


def _summary(logits: torch.Tensor) -> torch.Tensor:
    values, tokens = _top(logits)
    values = values.float()
    total = (logits - values[:, :1]).clamp_(min=_NEGLIGIBLE).exp_().sum(dim=1, keepdim=True).log_() + values[:, :1]
    return torch.cat([total, tokens.float(), values], dim=1)  # 32 bits hold a token exactly


def _top(logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The same as `topk`, in one pass: the largest values are all in the blocks that have the largest maxima."""
    rows, width = logits.shape
    whole = width - width % _BLOCK
    maxima = logits[:, :whole].view(rows, whole // _BLOCK, _BLOCK).amax(dim=2)
    blocks = maxima.topk(min(REPORTED_TOKENS, maxima.shape[1])).indices
    candidates = (blocks.unsqueeze(2) * _BLOCK + torch.arange(_BLOCK, device=logits.device)).flatten(1)
    if whole < width:
        candidates = torch.cat([candidates, torch.arange(whole, width, device=logits.device).expand(rows, -1)], dim=1)
    values, places = logits.gather(1, candidates).topk(REPORTED_TOKENS)
    return values, candidates.gather(1, places)

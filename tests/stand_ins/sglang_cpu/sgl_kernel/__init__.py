"""Stands in for SGLang's compiled kernels, which are published only for GPUs. SGLang then falls back on torch's."""

import numpy as np
import torch
from hollow_package import hollow_out

hollow_out(__name__, NotImplementedError("SGLang's kernels are only a stand-in here"))


@torch.library.custom_op("sgl_kernel::murmur_hash32_cpu", mutates_args=())
def _random_bits(seeds: torch.Tensor, positions: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    """Seeded sampling has no fallback. It needs a hash of each seed, position and token, and any good one will do."""
    generators = map(np.random.default_rng, zip(seeds.tolist(), positions.tolist(), strict=True))
    return torch.from_numpy(np.stack([each.integers(2**32, size=len(tokens), dtype=np.uint32) for each in generators]))


def _is_weight(tensor):
    return isinstance(tensor, torch.nn.Parameter) and tensor.dtype == torch.float32 and not torch.is_grad_enabled()


def _linear(inputs, weight, bias=None, plain=torch.nn.functional.linear):
    """Like the real kernels, it lays each weight out once. On some CPUs, torch's default takes three times as long."""
    if not _is_weight(weight) or not inputs.numel():
        return plain(inputs, weight, bias)
    if not hasattr(weight, "laid_out"):
        weight.laid_out = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), None)
    return torch.ops.mkldnn._linear_pointwise(inputs, weight.laid_out, bias, "none", [], "")


def _matmul(inputs, other, *, out=None, plain=torch.matmul):
    """SGLang multiplies by the last layer's weight in this way."""
    if out is None and _is_weight(weight := other._base) and other.is_set_to(weight.T):
        return _linear(inputs, weight)
    return plain(inputs, other, out=out)


torch.nn.functional.linear, torch.matmul = _linear, _matmul


def _unpinned(make):
    return lambda *arguments, pin_memory=False, **options: make(*arguments, **options)


# SGLang's code for adapters always pins memory, which torch can do only beside a GPU.
torch.tensor, torch.zeros = _unpinned(torch.tensor), _unpinned(torch.zeros)
torch.Tensor.pin_memory = lambda tensor: tensor

"""For the V2 model runner, which keeps drafts on the GPU, and reads only their number from the scheduler's output."""

from typing import Any

import numpy
import torch
from vllm.v1.worker.gpu.model_runner import GPUModelRunner
from vllm.v1.worker.gpu.spec_decode.speculator import BaseSpeculator

_NO_TOKEN = -1
_prepare_inputs = GPUModelRunner.prepare_inputs


class NoSpeculator(BaseSpeculator):  # type: ignore[misc]
    """The runner verifies drafts only if it has a speculator."""

    def __init__(self, config: Any, device: torch.device) -> None:
        shape = (config.scheduler_config.max_num_seqs, config.num_speculative_tokens)
        self._nothing = torch.full(shape, _NO_TOKEN, dtype=torch.int64, device=device)
        GPUModelRunner.prepare_inputs = _prepare_inputs_with_drafts

    def init_cudagraph_manager(self, *_: Any, **__: Any) -> None:
        pass

    def capture(self) -> None:
        pass

    def propose(self, input_batch: Any, *_: Any, **__: Any) -> torch.Tensor:
        return self._nothing[: input_batch.num_reqs]


def _prepare_inputs_with_drafts(runner: Any, scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
    if drafts := scheduler_output.scheduled_spec_decode_tokens:
        states = runner.req_states
        rows = numpy.full(states.draft_tokens.shape, _NO_TOKEN, dtype=numpy.int64)
        for request, tokens in drafts.items():
            rows[states.req_id_to_index[request], : len(tokens)] = tokens
        states.draft_tokens.copy_(torch.from_numpy(rows))
    return _prepare_inputs(runner, scheduler_output, *args, **kwargs)

"""For the V2 model runner, which keeps drafts on the GPU, and reads only their number from the scheduler's output."""

import copy
from types import SimpleNamespace
from typing import Any

import numpy
import torch
from vllm.v1.worker.gpu.model_runner import GPUModelRunner
from vllm.v1.worker.gpu.spec_decode.speculator import BaseSpeculator
from vllm.v1.worker.gpu.structured_outputs import StructuredOutputsWorker

_NO_TOKEN = -1
_prepare_inputs = GPUModelRunner.prepare_inputs
_apply_masks = StructuredOutputsWorker.apply_grammar_bitmask


class NoSpeculator(BaseSpeculator):  # type: ignore[misc]
    """The runner verifies drafts only if it has a speculator."""

    def __init__(self, config: Any, device: torch.device) -> None:
        shape = (config.scheduler_config.max_num_seqs, config.num_speculative_tokens)
        self._nothing = torch.full(shape, _NO_TOKEN, dtype=torch.int64, device=device)
        GPUModelRunner.prepare_inputs = _prepare_inputs_with_drafts
        StructuredOutputsWorker.apply_grammar_bitmask = _apply_packed_masks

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


def _apply_packed_masks(worker: Any, logits: torch.Tensor, batch: Any, requests: list[Any], masks: Any) -> None:
    """Our scheduler sends only the masks in use. So each row of logits is shown to vLLM as a request with one mask."""
    if len(masks) < len(requests) * worker.mask_stride:
        starts = batch.cu_num_logits_np.tolist()
        rows = dict(zip(batch.req_ids, map(range, starts, starts[1:]), strict=True))
        requests = [row for request in requests for row in rows[request]]
        ends = torch.arange(len(logits) + 1, dtype=torch.int32, device=logits.device)
        batch = SimpleNamespace(req_ids=range(len(logits)), cu_num_logits=ends)
        worker = copy.copy(worker)
        worker.mask_stride = 1
    _apply_masks(worker, logits, batch, requests, masks)

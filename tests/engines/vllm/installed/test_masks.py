"""The reports of the V2 model runner. Its `sample` is vLLM's own, and the model and the GPU's kernels are stand-ins."""

import math
from types import SimpleNamespace

import pytest
import torch
from vllm.v1.outputs import AsyncModelRunnerOutput, ModelRunnerOutput
from vllm.v1.worker.gpu.model_runner import GPUModelRunner

from truecast.engines import mask_scores
from truecast.engines.interface import EngineError
from truecast.engines.vllm.masks import transport
from truecast.engines.vllm.masks.worker import Extension

WIDTH = 300
ROWS = {"drafted": 4, "free": 2, "prompt": 1, "plain": 1}
FIRSTS = [0, 4, 6, 7, 8]
SAMPLED = {"drafted": [10, 12, 14], "free": [5], "prompt": [], "plain": [298]}
GRAMMAR = SimpleNamespace(
    structured_output_request_ids=["plain", "prompt", "drafted"], grammar_bitmask=None, num_acceptable_drafts=[0, 0, 3]
)


class Output(AsyncModelRunnerOutput):
    def get_output(self):
        older = {"req_id_to_index": {}} if "req_id_to_index" in ModelRunnerOutput.__dataclass_fields__ else {}
        return ModelRunnerOutput(req_ids=list(SAMPLED), sampled_token_ids=list(SAMPLED.values()), **older)

    def get_kv_connector_output(self):
        return None


class Runner(GPUModelRunner):
    batch_sharder = masked_token_ids = None

    def __init__(self, logits):
        self.model = self.model_state = SimpleNamespace(compute_logits=torch.clone, compute_sample_logits=torch.clone)
        self.structured_outputs_worker = SimpleNamespace(apply_grammar_bitmask=self._allow_even_tokens)
        self.speculator = SimpleNamespace(draft_logits=None)
        self._logits = logits

    def sample_tokens(self, grammar_output):
        batch = SimpleNamespace(req_ids=list(ROWS), num_reqs=4, num_draft_tokens=4, cu_num_logits=torch.tensor(FIRSTS))
        batch.logits_indices = torch.arange(FIRSTS[-1])
        batch.num_draft_tokens_per_req = [rows - 1 for rows in ROWS.values()]
        self.sample(self._logits, batch, grammar_output)
        return Output()

    def rejection_sampler(self, logits, *_):
        if logits.dtype is torch.float32:
            logits /= 2
        padded = [[*tokens, -1, 10**9, -1, -1, -1][:5] for tokens in SAMPLED.values()]
        return SimpleNamespace(sampled_token_ids=torch.tensor(padded), num_sampled=None, num_rejected=None)

    def _allow_even_tokens(self, logits, *_):
        logits[:, 1::2] = -math.inf


def started(logits):
    worker = Extension()
    worker.model_runner = Runner(logits)
    assert worker.truecast_start_reports() is None
    return worker


def received(worker, request):
    reports = transport.receive(worker.model_runner.sample_tokens(GRAMMAR).get_output())
    return transport.read([SimpleNamespace(new_token_ids=SAMPLED[request], routed_experts=reports.get(request))])


@pytest.fixture
def logits():
    return torch.randn(FIRSTS[-1], WIDTH, generator=torch.Generator().manual_seed(0)) * 3


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("name", "first"), [("drafted", 0), ("plain", 7), ("prompt", 6)])
def test_each_new_token_gets_the_report_of_its_own_row(logits, dtype, name, first):
    reports = received(started(logits.to(dtype)), name)
    expected = logits.to(dtype).float().log_softmax(dim=1)[first:]
    assert len(reports) == len(SAMPLED[name])
    for report, token, row in zip(reports, SAMPLED[name], expected, strict=False):
        assert report.logprob == pytest.approx(float(row[token]), abs=1e-4)
        assert report.log_kept == pytest.approx(float(row[::2].logsumexp(0)), abs=1e-4)
        assert max(report.favourites.values()) == pytest.approx(float(row.max()), abs=1e-4)


def test_a_fault_fails_the_requests_of_one_step_and_not_the_engine(logits, monkeypatch):
    worker = started(logits)
    with monkeypatch.context() as patch:
        patch.setattr(mask_scores, "after_mask", lambda *_: 1 / 0)
        with pytest.raises(EngineError, match="without a report"):
            received(worker, "plain")
    assert len(received(worker, "plain")) == 1


def test_a_stopped_reporter_leaves_the_runner_as_it_was(logits):
    worker = started(logits)
    worker.truecast_stop_reports()
    assert isinstance(worker.model_runner.sample_tokens(GRAMMAR), Output)


def test_a_runner_that_does_not_fit_is_named():
    worker = Extension()
    worker.model_runner = SimpleNamespace(sample_tokens=print)
    assert "_sample" in worker.truecast_start_reports()
    assert worker.model_runner.sample_tokens is print

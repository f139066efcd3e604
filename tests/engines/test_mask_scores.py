import math

import pytest
import torch

from truecast.engines import mask_scores
from truecast.engines.mask_report import REPORTED_TOKENS, MaskReport


def reports(logits, allowed, sampled):
    before = mask_scores.before_mask(logits)
    rows = mask_scores.after_mask(before, logits.masked_fill(~allowed, -math.inf)).tolist()
    return [MaskReport.from_row(row, float(each[sampled])) for row, each in zip(rows, logits, strict=True)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("rows", "width"), [(1, 50), (3, 300), (130, 2048), (2, 32_003)])
def test_a_report_agrees_with_a_plain_softmax(rows, width, dtype):
    torch.manual_seed(width)
    logits = (torch.randn(rows, width) * 5).to(dtype)
    logits[0, -1] = 40  # beyond the last whole block
    allowed = torch.rand(rows, width) < 0.3
    allowed[:, 7] = True
    expected = logits.double().log_softmax(dim=1)
    for report, logprobs, mask in zip(reports(logits, allowed, 7), expected, allowed, strict=True):
        assert report.log_kept == pytest.approx(float(logprobs[mask].logsumexp(0)), abs=1e-4)
        assert report.logprob == pytest.approx(float(logprobs[7]), abs=1e-4)
        for found, among in ((report.favourites, logprobs), (report.allowed, logprobs[mask])):
            assert list(found.values()) == pytest.approx(among.topk(REPORTED_TOKENS).values.tolist(), abs=1e-4)
            assert list(found.values()) == pytest.approx(logprobs[list(found)].tolist(), abs=1e-4)
        assert mask[list(report.allowed)].all()
        assert not mask[list(report.refused)].any()


def test_a_forced_token_that_the_model_never_wanted_keeps_its_tiny_probability():
    logits = torch.zeros(1, 1000)
    logits[0, 3], logits[0, 900] = 400, -400
    (report,) = reports(logits, torch.arange(1000)[None] == 900, 900)
    assert (report.log_kept, report.logprob, report.allowed) == (-800, -800, {900: -800})
    assert next(iter(report.refused)) == 3

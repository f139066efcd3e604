"""Takes the model's own scores beside SGLang's sampler, which changes the logits in place.

They give the reports on the masks, and log probabilities that no penalty or bias has moved.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend as Bitmasks
from sglang.srt.managers.auxiliary_output import append_auxiliary_output

from truecast.engines import mask_scores
from truecast.engines.sglang.plugin.backend import Backend, Grammar


def install(runner: Any, backend: Backend) -> None:
    """Wrap the model runner's `sample`. Nothing here waits for a GPU."""
    original = runner.sample
    write_logprobs = runner.sampling_pipeline.sampler.output_logprob_processor.compute_logprobs

    def sample(output: Any, batch: Any, **arguments: Any) -> Any:
        facts = batch.sampling_info.facts
        has_moved_logprobs = batch.return_logprob and (facts.penalties or facts.logit_bias)
        if not (facts.grammar or has_moved_logprobs):
            return original(output, batch, **arguments)
        logits = output.next_token_logits.clone()
        tokens = original(output, batch, **arguments)
        if facts.grammar:
            before = mask_scores.before_mask(logits)
            Bitmasks.apply_vocab_mask(logits, backend.last_masks)
            sampled = logits.gather(1, tokens.long().unsqueeze(1)).float()
            rows = _Rows(torch.cat([mask_scores.after_mask(before, logits), sampled], dim=1))
            output.auxiliary_device_output = append_auxiliary_output(output.auxiliary_device_output, rows)
        if has_moved_logprobs:
            logprobs = logits.log_softmax(dim=1)
            write_logprobs(logprobs, batch.top_logprobs_nums, batch.token_ids_logprobs, tokens).write_output_to(output)
        return tokens

    runner.sample = sample


class _Rows(NamedTuple):
    """One step's reports, each with its sampled token's logit last. SGLang carries them along with the tokens."""

    rows: torch.Tensor

    def copy_to_host(self, copy: Callable[[torch.Tensor], torch.Tensor]) -> Self:
        return self._replace(rows=copy(self.rows))

    def consume(self, batch: Any, commits: Sequence[object]) -> None:
        for request, commit, row in zip(batch.reqs, commits, self.rows.tolist(), strict=False):
            if commit and isinstance(request.grammar, Grammar):
                request.grammar.mask_rows.append(row)

"""A plug-in for vLLM that makes random weights write known answers. Put this folder on PYTHONPATH.

The model's steps and the grammar's masks are real. Each mask is then narrowed to the known answer's token, if it allows
that. LABELLED_TOKENS names a JSON file with a list of answers, as tokens, and a request's seed picks one.
"""

import functools
import json
import os
from pathlib import Path


@functools.cache
def register():
    from vllm.v1.structured_output import StructuredOutputManager

    answers = json.loads(Path(os.environ["LABELLED_TOKENS"]).read_text())
    real = StructuredOutputManager.grammar_bitmask

    def narrowed(manager, requests, names, drafts, *args, **kwargs):
        masks, row = real(manager, requests, names, drafts, *args, **kwargs), 0
        counts = [1 + len(drafts.get(name, ())) for name in names]
        is_packed = masks is None or len(masks) == sum(counts)  # from 0.35 on, all requests have as many rows
        for name, rows in zip(names, counts, strict=True):
            request = requests[name]
            seed, start = request.sampling_params.seed, request.num_output_tokens
            for at, token in enumerate([] if seed is None else answers[seed][start : start + rows], row):
                words = masks[at].view("uint32")
                if bit := int(words[token // 32]) & 1 << token % 32:
                    words[:] = 0
                    words[token // 32] = bit
            row += rows if is_packed else len(masks) // len(names)
        return masks

    StructuredOutputManager.grammar_bitmask = narrowed

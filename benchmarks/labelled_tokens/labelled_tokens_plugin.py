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
        for name in names:
            request, rows = requests[name], 1 + len(drafts.get(name, ()))
            seed, start = request.sampling_params.seed, request.num_output_tokens
            for at, token in enumerate([] if seed is None else answers[seed][start : start + rows], row):
                words = masks[at].view("uint32")
                if bit := int(words[token // 32]) & 1 << token % 32:
                    words[:] = 0
                    words[token // 32] = bit
            row += rows
        return masks

    StructuredOutputManager.grammar_bitmask = narrowed

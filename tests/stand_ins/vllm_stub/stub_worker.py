"""The platform and the worker that stub_platform_plugin.py names."""

import json
import math
import os
import random
import time
from dataclasses import dataclass
from itertools import repeat

import numpy
import torch
from vllm.platforms.interface import Platform, PlatformEnum

END_CHANCE = 0.2
KV_CACHE_BYTES = 256 << 20
LAYER, HEADS = "model.layers.0.attn", {"num_kv_heads": 1, "head_size": 64, "dtype": torch.float16}
STEP_SECONDS = float(os.environ.get("STUB_STEP_SECONDS", "0"))


class StubPlatform(Platform):
    _enum = PlatformEnum.CPU
    device_name = device_type = "cpu"
    dist_backend = "gloo"

    @classmethod
    def import_kernels(cls):
        pass

    @classmethod
    def check_and_update_config(cls, vllm_config):
        vllm_config.parallel_config.worker_cls = "stub_worker.StubWorker"

    @classmethod
    def update_block_size_for_backend(cls, vllm_config):
        pass


@dataclass(slots=True)
class Sequence:
    prompt_length: int
    script: list[int]
    seed: object
    logprobs: int | None
    generator: random.Random | None = None
    written: int = 0


class _Base:
    """vLLM can add an extension only to a class that has a base."""


class StubWorker(_Base):
    def __init__(self, vllm_config, **_):
        from transformers import AutoTokenizer

        self._config = vllm_config
        tokenizer = AutoTokenizer.from_pretrained(vllm_config.model_config.model)
        self._size, self._end = len(tokenizer), tokenizer.eos_token_id
        self._closers = [self._end, *tokenizer.convert_tokens_to_ids(list('"]},'))]
        texts = json.loads(os.environ.get("STUB_SCRIPTS", "[]"))
        self._scripts = [[*tokenizer.encode(text, add_special_tokens=False), self._end] for text in texts]
        self._sequences = {}
        self._scheduled = []

    def __getattr__(self, name):
        """Ignore unknown calls, since vLLM releases differ in the calls that they make to a worker."""
        if name.startswith("_") or name.startswith("get_"):
            raise AttributeError(name)
        return lambda *_, **__: None

    def load_model(self):
        if message := os.environ.get("STUB_LOAD_ERROR"):
            raise RuntimeError(message)

    def get_supported_tasks(self):
        return ("generate",)

    def get_kv_cache_spec(self):
        from vllm.v1.kv_cache_interface import FullAttentionSpec

        return {LAYER: FullAttentionSpec(self._config.cache_config.block_size, **HEADS)}

    def get_kv_cache_layer_configs(self):
        """Later releases call this instead of get_kv_cache_spec."""
        from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
        from vllm.v1.kv_cache_interface import AttentionSpec

        return {LAYER: FullAttentionManager.layer_config(AttentionSpec(self._config.cache_config.block_size, **HEADS))}

    def get_supported_kv_cache_layouts(self):
        return ["LBHNC"]

    def get_kv_connector_handshake_metadata(self):
        return None

    def determine_available_memory(self):
        return KV_CACHE_BYTES

    def compile_or_warm_up_model(self):
        from vllm.v1.worker.worker_base import CompilationTimes

        return CompilationTimes(0.0, 0.0)

    def execute_model(self, scheduled):
        for request_id in scheduled.finished_req_ids:
            self._sequences.pop(request_id, None)
        computed = {}
        for request in scheduled.scheduled_new_reqs:
            self._sequences.setdefault(request.req_id, self._new_sequence(request))
            computed[request.req_id] = request.num_computed_tokens
        cached = scheduled.scheduled_cached_reqs
        computed.update(zip(cached.req_ids, cached.num_computed_tokens, strict=True))
        totals = {name: computed[name] + count for name, count in scheduled.num_scheduled_tokens.items()}
        if not totals:
            return _output({})
        self._scheduled.append((totals, scheduled.scheduled_spec_decode_tokens))
        return None

    def sample_tokens(self, grammar_output):
        if STEP_SECONDS:
            time.sleep(STEP_SECONDS)
        totals, drafts = self._scheduled.pop(0)
        rows = _masks_by_request(grammar_output, drafts) if grammar_output else {}
        sampled = {name: [] for name in totals}
        for name, total in totals.items():
            sequence = self._sequences.get(name)
            if sequence and total >= sequence.prompt_length + sequence.written:
                for mask, drafted in zip(rows.get(name, repeat(None)), [*drafts.get(name, ()), None], strict=False):
                    sampled[name].append(self._next_token(sequence, mask))
                    if sampled[name][-1] != drafted:
                        break
        output = _output(sampled)
        if most := max((self._sequences[name].logprobs or 0 for name in sampled if sampled[name]), default=0):
            output.logprobs = self._uniform_logprobs(sampled, rows, most)
        return output

    def _uniform_logprobs(self, sampled, rows, count):
        """Each row has the sampled token and then the likeliest ones. As in vLLM, masked tokens pad the row."""
        from vllm.v1.outputs import LogprobsLists

        ids, logprobs, starts = [], [], []
        for name, tokens in sampled.items():
            starts.append(len(ids))
            for token, mask in zip(tokens or [0], rows.get(name, repeat(None)), strict=False):
                legal = [token for token in range(self._size) if _allows(mask, token)]
                ids.append([token, *[*legal, *range(count)][:count]])
                logprobs.append([-math.log(len(legal)) if token in legal else -math.inf for token in ids[-1]])
        ranks = numpy.ones(len(ids), dtype=int)
        return LogprobsLists(numpy.array(ids), numpy.array(logprobs), ranks, [*starts, len(ids)])

    def _new_sequence(self, request):
        sampling, prompt = request.sampling_params, request.prompt_token_ids
        if sampling.temperature and sampling.top_k != 1:
            return Sequence(len(prompt), [], sampling.seed, sampling.logprobs)
        scripted = sampling.seed is not None and sampling.seed < len(self._scripts)
        return Sequence(len(prompt), self._scripts[sampling.seed] if scripted else [], len(prompt), sampling.logprobs)

    def _next_token(self, sequence, mask):
        position, sequence.written = sequence.written, sequence.written + 1
        if position < len(sequence.script) and _allows(mask, sequence.script[position]):
            return sequence.script[position]
        generator = sequence.generator = sequence.generator or random.Random(sequence.seed)
        if generator.random() < END_CHANCE:
            for token in self._closers:
                if _allows(mask, token):
                    return token
        if mask is None:
            return generator.randrange(self._size)
        word = int(generator.choice(mask.nonzero()[0]))  # an empty mask ends the engine
        return generator.choice([token for token in range(32 * word, 32 * word + 32) if _allows(mask, token)])


def _masks_by_request(grammar_output, drafts):
    """Either each request has just the rows that it needs, or all have as many as the longest draft would."""
    names, masks = grammar_output.structured_output_request_ids, grammar_output.grammar_bitmask
    counts = [1 + len(drafts.get(name, ())) for name in names]
    blocks = numpy.split(masks, numpy.cumsum(counts[:-1], dtype=int) if len(masks) == sum(counts) else len(names))
    return dict(zip(names, blocks, strict=True))


def _allows(mask, token):
    return mask is None or mask.item(token // 32) >> token % 32 & 1


def _output(sampled):
    from vllm.v1.outputs import ModelRunnerOutput

    output = {"req_ids": list(sampled), "sampled_token_ids": list(sampled.values())}
    if "req_id_to_index" in ModelRunnerOutput.__dataclass_fields__:
        output["req_id_to_index"] = {name: index for index, name in enumerate(sampled)}
    return ModelRunnerOutput(**output)

"""The executor's loop. Matchers are made and masks are filled on this one thread, while the GPU runs the model."""

import math
import os
import time
from dataclasses import dataclass, field
from itertools import islice
from random import Random

import xgrammar

from tensorrt_llm._torch.pyexecutor.grammar_matcher import XGrammarMatcherFactory
from tensorrt_llm._torch.pyexecutor.sampler import Sampler
from tensorrt_llm.executor.messages import Abort, Request, Response

STEP_SECONDS = float(os.environ.get("STAND_IN_STEP_SECONDS", "0"))
TOKENS_PER_BLOCK = 32


@dataclass
class Sequence:
    request: Request
    generator: Random
    matcher: xgrammar.GrammarMatcher | None = None
    tokens: list[int] = field(default_factory=list)
    sent: int = 0


class PyExecutor:
    def __init__(self, args, model_config, guided_decoding_config):
        self._args = args
        self._max_seq_len = args.max_seq_len or model_config["max_position_embeddings"]
        ranks = args.tensor_parallel_size
        padded_size = math.ceil(model_config["vocab_size"] / ranks) * ranks
        self._factory = args.guided_decoding_backend and XGrammarMatcherFactory(guided_decoding_config, padded_size)
        self._sampler = Sampler(args.sampler_type, guided_decoding_config.encoded_vocab)
        self._bitmask = xgrammar.allocate_token_bitmask(1, padded_size)
        self._mask = self._bitmask.numpy()[0]
        self._sequences = {}

    @property
    def busy(self):
        return bool(self._sequences)

    def step(self, messages):
        logits_ready = time.monotonic() + STEP_SECONDS
        responses = []
        for message in messages:
            if not isinstance(message, Abort):
                self._sequences[message.id] = Sequence(message, self._sampler.generator(message))
            elif self._sequences.pop(message.id, None):
                responses.append(Response(message.id, [], "cancelled"))
        for sequence in self._batch():
            response = self._advance(sequence)
            if response.finish_reason or response.error:
                del self._sequences[response.id]
            elif not sequence.request.streaming:
                continue
            sequence.sent = len(sequence.tokens)
            responses.append(response)
        time.sleep(max(0, logits_ready - time.monotonic()))
        return responses

    def statistics(self):
        if not self._args.enable_iter_perf_stats:
            return []
        batch = self._batch()
        used = sum(math.ceil((len(s.request.prompt) + len(s.tokens)) / TOKENS_PER_BLOCK) for s in batch)
        blocks = self._args.max_batch_size * math.ceil(self._max_seq_len / TOKENS_PER_BLOCK)
        return [{"numActiveRequests": len(batch), "kvCacheStats": {"usedNumBlocks": used, "maxNumBlocks": blocks}}]

    def _batch(self):
        return list(islice(self._sequences.values(), self._args.max_batch_size))

    def _advance(self, sequence):
        request, parameters = sequence.request, sequence.request.parameters
        room = min(parameters.max_tokens, self._max_seq_len - len(request.prompt))
        if room <= 0 or not 0 <= (parameters.seed or 0) < 2**64:
            return Response(request.id, [], error="Encountered an error when fetching new request")
        if self._factory and parameters.guided_decoding:
            try:
                sequence.matcher = sequence.matcher or self._factory.create(parameters.guided_decoding)
                sequence.matcher.fill_next_token_bitmask(self._bitmask, 0)
            except Exception as error:
                return Response(request.id, [], error=f"Guided decoding error: {error}")
        token = self._sampler.sample(sequence.generator, self._mask if sequence.matcher else None, parameters.end_id)
        assert not sequence.matcher or sequence.matcher.accept_token(token)
        if token != parameters.end_id or not self._sampler.native:  # only the native sampler drops the end token
            sequence.tokens.append(token)
        stopped = token == parameters.end_id or token in parameters.stop_token_ids
        finish_reason = "stop" if stopped else "length" if len(sequence.tokens) >= room else None
        return Response(request.id, sequence.tokens[sequence.sent :], finish_reason)

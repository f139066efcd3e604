"""The executor's loop. Matchers are made and masks are filled on this one thread, while the GPU runs the model."""

import math
import os
import threading
import time
from dataclasses import dataclass, field
from itertools import islice
from random import Random

import xgrammar

from tensorrt_llm.executor.messages import Abort, Request, Response

STEP_SECONDS = float(os.environ.get("STAND_IN_STEP_SECONDS", "0"))
CUDA_ERROR_TOKEN = int(os.environ.get("STAND_IN_CUDA_ERROR", "-1"))
TOKENS_PER_BLOCK = 32


@dataclass
class Sequence:
    request: Request
    generator: Random
    matcher: xgrammar.GrammarMatcher | None = None
    tokens: list[int] = field(default_factory=list)
    sent: int = 0
    cached_tokens: int | None = None


class PyExecutor:
    def __init__(self, args, model_engine, factory, sampler, channel, max_seq_len):
        self.global_rank = channel.rank
        self.model_engine = model_engine
        self.max_seq_len = max_seq_len
        self.event_loop = self._executor_loop
        self._args = args
        self._factory = factory
        self._sampler = sampler
        self._channel = channel
        self._bitmask = xgrammar.allocate_token_bitmask(1, model_engine.model.vocab_size_padded)
        self._mask = self._bitmask.numpy()[0]
        self._sequences = {}
        self._cached_prefixes = set()

    def start_worker(self):
        """Start the executor's thread. An error ends that thread, but not the process."""
        self.worker_thread = threading.Thread(target=self.event_loop, daemon=True)
        self.worker_thread.start()

    def _executor_loop(self):
        while (messages := self._channel.fetch(wait=not self._sequences)) is not None:
            responses = self._step(messages)
            assert responses is not None, "Sampling failed"
            self._channel.finish_step(responses, self._statistics())

    def _handle_errors(self, error_msg=None, *, requests=None):
        return [Response(request_id, [], error=error_msg) for request_id in requests or self._sequences]

    def _step(self, messages):
        logits_ready = time.monotonic() + STEP_SECONDS
        responses = []
        for message in messages:
            if not isinstance(message, Abort):
                self._sequences[message.id] = Sequence(message, self._sampler.generator(message))
            elif self._sequences.pop(message.id, None):
                responses.append(Response(message.id, [], "cancelled"))
        for sequence in self._batch():
            if (
                sequence.request.prompt[0] == CUDA_ERROR_TOKEN
                and self.global_rank == self._args.tensor_parallel_size - 1
            ):
                self._channel.respond(self._handle_errors("CUDA error: an illegal memory access was encountered"))
                return None
            response = self._advance(sequence)
            if response.finish_reason or response.error:
                del self._sequences[response.id]
            elif not sequence.request.streaming:
                continue
            sequence.sent = len(sequence.tokens)
            responses.append(response)
        time.sleep(max(0, logits_ready - time.monotonic()))
        return responses

    def _statistics(self):
        if not self._args.enable_iter_perf_stats:
            return []
        batch = self._batch()
        used = sum(math.ceil((len(s.request.prompt) + len(s.tokens)) / TOKENS_PER_BLOCK) for s in batch)
        blocks = self._args.max_batch_size * math.ceil(self.model_engine.max_seq_len / TOKENS_PER_BLOCK)
        return [{"numActiveRequests": len(batch), "kvCacheStats": {"usedNumBlocks": used, "maxNumBlocks": blocks}}]

    def _batch(self):
        return list(islice(self._sequences.values(), self._args.max_batch_size))

    def _reuse_prefix(self, request):
        """Return how many prompt tokens are in whole blocks cached by earlier requests with the same salt."""
        if not self._args.kv_cache_config.enable_block_reuse:
            return 0
        reused, prefix = 0, request.cache_salt
        for end in range(TOKENS_PER_BLOCK, len(request.prompt), TOKENS_PER_BLOCK):
            prefix = hash((prefix, *request.prompt[end - TOKENS_PER_BLOCK : end]))
            reused += TOKENS_PER_BLOCK * (prefix in self._cached_prefixes)
            self._cached_prefixes.add(prefix)
        return reused

    def _advance(self, sequence):
        request, parameters = sequence.request, sequence.request.parameters
        token_limit = min(parameters.max_tokens, self.max_seq_len - len(request.prompt))
        if token_limit <= 0 or not 0 <= (parameters.seed or 0) < 2**64:
            return Response(request.id, [], error="Encountered an error when fetching new request")
        if sequence.cached_tokens is None:
            sequence.cached_tokens = self._reuse_prefix(request)
        if self._factory and parameters.guided_decoding:
            try:
                sequence.matcher = sequence.matcher or self._factory.create(parameters.guided_decoding)
                sequence.matcher.fill_next_token_bitmask(self._bitmask, 0)
            except Exception as error:
                return self._handle_errors(f"Guided decoding error: {error}", requests=[request.id])[0]
        token = self._sampler.sample(sequence.generator, self._mask if sequence.matcher else None, parameters.end_id)
        token = _steered(token, parameters, len(sequence.tokens))
        ends = token == parameters.end_id and not parameters.ignore_eos
        assert ends or not sequence.matcher or sequence.matcher.accept_token(token)
        if not ends or not self._sampler.native:  # only the native sampler drops the end token
            sequence.tokens.append(token)
        stopped = ends or token in parameters.stop_token_ids
        finish_reason = "stop" if stopped else "length" if len(sequence.tokens) >= token_limit else None
        new_tokens = sequence.tokens[sequence.sent :]
        mask = self._mask if sequence.matcher else None
        logprobs = (self._sampler.logprobs(mask, parameters.logprobs),) if parameters.logprobs else ()
        return Response(request.id, new_tokens, finish_reason, None, sequence.cached_tokens, logprobs)


def _steered(token, parameters, written):
    """The fake model has no logits, so the token with the largest bias simply wins."""
    if parameters.embedding_bias is not None:
        token = int(parameters.embedding_bias.argmax())
    return token + 100 if token == parameters.end_id and written < (parameters.min_tokens or 0) else token

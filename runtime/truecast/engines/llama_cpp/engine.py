"""The llama.cpp engine."""

from truecast.engines.batching.engine import BatchingEngine
from truecast.engines.interface import EngineConfig
from truecast.engines.llama_cpp.runner import LlamaCppRunner
from truecast.engines.llama_cpp.tokenizer import read_vocabulary


class LlamaCppEngine(BatchingEngine):
    def __init__(self, config: EngineConfig) -> None:
        runner = LlamaCppRunner(config)
        vocabulary = read_vocabulary(runner.vocab, config.end_tokens)
        super().__init__(runner, vocabulary, runner.context_length, config.tuning)

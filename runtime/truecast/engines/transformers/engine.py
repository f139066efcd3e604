"""The Transformers engine."""

from truecast.engines.batching.engine import BatchingEngine
from truecast.engines.interface import EngineConfig
from truecast.engines.pretrained import load_tokenizer
from truecast.engines.transformers.runner import TransformersRunner
from truecast.grammars.tokenizer_reader import read_vocabulary


class TransformersEngine(BatchingEngine):
    def __init__(self, config: EngineConfig) -> None:
        runner = TransformersRunner(config.model, trust_remote_code=config.trust_remote_code)
        tokenizer = load_tokenizer(config.model, trust_remote_code=config.trust_remote_code)
        vocabulary = read_vocabulary(tokenizer, runner.logits_width, config.end_tokens)
        super().__init__(runner, vocabulary, config.tuning.context_length or runner.context_length, config.tuning)

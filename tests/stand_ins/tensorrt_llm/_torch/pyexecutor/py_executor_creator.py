import math
from types import SimpleNamespace

from tensorrt_llm._torch.model_config import load_config
from tensorrt_llm._torch.pyexecutor.grammar_matcher import XGrammarMatcherFactory
from tensorrt_llm._torch.pyexecutor.model_engine import PyTorchModelEngine
from tensorrt_llm._torch.pyexecutor.py_executor import TOKENS_PER_BLOCK, PyExecutor
from tensorrt_llm._torch.pyexecutor.sampler import Sampler


def create_py_executor(args, guided_decoding_config, channel):
    """Create the executor without starting it."""
    engine = PyTorchModelEngine(args.model, args)
    if draft := getattr(args.speculative_config, "speculative_model_dir", None):
        load_config(draft)
    is_hybrid = hasattr(engine.config, "hybrid_override_pattern") or "Qwen3NextForCausalLM" in engine.architectures
    assert not (is_hybrid and args.kv_cache_config.enable_block_reuse), "a Mamba hybrid cannot reuse blocks"
    size = engine.model.vocab_size_padded
    drafted = getattr(args.speculative_config, "max_draft_len", 0)
    factory = args.guided_decoding_backend and XGrammarMatcherFactory(guided_decoding_config, size, drafted)
    sampler = Sampler(getattr(args, "sampler_type", None), guided_decoding_config.encoded_vocab)

    # A first executor, with a small KV cache, only measures the memory.
    no_requests = SimpleNamespace(rank=channel.rank, fetch=lambda wait: None)
    measuring = PyExecutor(args, engine, factory, sampler, no_requests, TOKENS_PER_BLOCK)
    measuring.start_worker()
    measuring.worker_thread.join()

    spare_slots = 0 if args.disable_overlap_scheduler else 1
    max_seq_len = min(engine.max_seq_len + spare_slots, args.kv_cache_config.max_tokens or math.inf)
    return PyExecutor(args, engine, factory, sampler, channel, max_seq_len)

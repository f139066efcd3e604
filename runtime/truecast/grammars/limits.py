"""Every limit on grammars and their caches. Costs are for a vocabulary of REFERENCE_VOCABULARY tokens."""

MIB = 1 << 20

REFERENCE_VOCABULARY = 128_256
"""Llama 3's. The ceiling on size grows in step with a larger vocabulary, as the grammars themselves do."""

MAX_SERIALIZED_BYTES = 8 * MIB
"""The cost ceiling. An engine loads about 70 MB a second, and its whole batch waits meanwhile."""

MAX_MASK_SECONDS = 0.02
"""Processor time for one token's mask, on average over REHEARSED_TOKENS. A usual grammar takes a thousandth of it."""

REHEARSED_TOKENS = 32

MAX_COMPILE_SECONDS = 20.0
"""Processor time. A grammar at the ceiling on size takes about 4 s."""

MAX_COMPILE_MEMORY_BYTES = 1024 * MIB
"""What one compiler process may grow by."""

COMPILER_CACHE_BYTES = 96 * MIB
"""XGrammar's own cache in a compiler process, which lets grammars share the work on equal rules."""

MEMORY_CACHE_BYTES = 64 * MIB
"""Compressed grammars in the server."""

LOADED_CACHE_BYTES = 256 * MIB
"""Grammars that are ready to mask, in each process of an engine."""

OFFERED_BYTES = 64 * MIB
"""Compressed grammars in the temporary folder that TensorRT-LLM's ranks load from."""

MAX_ENTRY_BYTES = 4 * MIB
"""One entry in Redis. A grammar at the ceiling compresses to well under 1 MiB."""

ENTRY_SECONDS = 7 * 24 * 3600
"""How long Redis keeps a grammar after it was last read."""

FAILURE_SECONDS = 60
"""How long a grammar that failed is refused without another try."""

FAILURE_CACHE_BYTES = 1 * MIB

POPULAR_GRAMMARS = 32
"""How many of the fleet's most used grammars a new pod loads."""

"""Size and time limits for compiled grammars and their caches. Costs assume REFERENCE_VOCABULARY tokens.

The limits on queued compiles are in isolation/pool.py. Redis timeouts are in redis_connection.py and shared.py.
"""

MIB = 1 << 20

REFERENCE_VOCABULARY = 128_256
"""The size of Llama 3's vocabulary. For a larger one, MAX_SERIALIZED_BYTES is scaled up in proportion."""

MAX_SERIALIZED_BYTES = 8 * MIB
"""The largest compiled grammar that is accepted. An engine's whole batch waits while it loads a grammar."""

LOAD_BYTES_PER_SECOND = {"xgrammar": 60_000_000, "llguidance": 10_000_000}
"""An estimate of how fast an engine loads XGrammar's serialized form, and llguidance's Lark."""

QUOTE_BYTES_PER_SECOND = 1_200_000
"""The same for Lark that holds a request's text, from which llguidance builds an automaton of all its spans."""

UNPACED_SECONDS = 0.0175
"""A load this short fits in while the GPU runs one step, so it is never delayed. It is 1 MiB for XGrammar."""

LOAD_PERCENT = 1.5
"""The share of a busy engine's time that it may spend loading grammars for more than UNPACED_SECONDS. At this share,
fewer than 1 step in 100 takes over 50% longer, whatever the duration of a step.
"""

LOAD_BURST_SECONDS = 0.1
"""How far loading may exceed LOAD_PERCENT in a burst, so that an occasional large grammar is not delayed."""

LONG_LOAD_SECONDS = 0.25
"""Of the grammars that an engine loads beside its batch, those that take longer than this are loaded one at a time."""

MAX_WAITING_LOADS = 16

MAX_MASK_SECONDS = 0.02
"""The CPU time allowed for one token's mask. A typical grammar takes a thousandth of this."""

MASK_BURST_SECONDS = 0.25
"""By how much one answer's masks may exceed MAX_MASK_SECONDS in total before its grammar is refused."""

# llguidance's own limits. They are above its defaults, since MAX_MASK_SECONDS already stops a slow grammar.
MAX_PARSER_ITEMS = 50_000
MAX_PARSER_ITEMS_PER_MASK = 1_000_000
MAX_LEXER_STEPS = 5_000_000
MAX_LEXER_STATES = 500_000
QUOTE_LEXER_STEPS = 10
"""The further steps that each byte of a grammar with quotes is allowed, since its work grows with the user's text."""

RANDOM_WALK_TOKENS = 32

MAX_MESSAGE_LENGTH = 300
"""How much of a backend's own error message a client is shown."""

MAX_COMPILE_SECONDS = 20.0
"""The CPU time allowed for one compile. A grammar of MAX_SERIALIZED_BYTES takes about 4 s."""

MAX_COMPILE_MEMORY_BYTES = 1024 * MIB
"""How much memory one compiler process may allocate after it has started."""

COMPILER_CACHE_BYTES = 96 * MIB
"""The size of XGrammar's own cache in a compiler process, which lets grammars share the work on equal rules."""

MEMORY_CACHE_BYTES = 64 * MIB
"""The size of the server's cache of compressed grammars."""

LOADED_CACHE_BYTES = 256 * MIB
"""The size of the cache of loaded grammars in each process of an engine, for each of the two lifetimes."""

LOADED_OVERHEAD_BYTES = 16 << 10
"""The memory per loaded grammar that XGrammar does not count. It matters when there are many small grammars."""

HOOK_FOLDER_BYTES = 64 * MIB
"""The total size of the compressed grammars in the temporary folder that an engine's processes load from."""

MAX_ENTRY_BYTES = 4 * MIB
"""The largest entry in Redis. A grammar of MAX_SERIALIZED_BYTES compresses to well under 1 MiB."""

ENTRY_SECONDS = 7 * 24 * 3600
"""How long Redis keeps a grammar after it was last read."""

FAILURE_SECONDS = 60
"""How long a grammar that failed is refused without another try."""

POPULAR_GRAMMARS = 32
"""How many of the most used grammars a new pod loads from Redis."""

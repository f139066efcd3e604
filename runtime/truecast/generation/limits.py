"""The server's limits on a request, and the sizes of its caches.

The limits on a body are in truecast.protocol.http. Those on a constraint are in
truecast.constraints.limits.
"""

MAX_MESSAGES = 8192
RENDERING_SECONDS = 10
"""A model gets a lower limit on messages if its chat template would take longer than this."""
MAX_CONTENT_PARTS = 1024
MAX_PARTS_AND_CALLS = 32_768
"""The content parts and past tool calls of all messages together."""
MAX_TOOLS = 512
MAX_CHOICES = 128
MAX_STOP_STRINGS = 16
MAX_STOP_LENGTH = 256
MAX_TAG_FORMATS = 4096
MAX_CACHE_SALT_LENGTH = 1024
MAX_TOP_LOGPROBS = 20
MAX_PROMPT_LOGPROBS = 400_000
"""The most that one reply may have: one for each token of each choice's prompt, and one for each alternative."""
MAX_QUOTABLE_CHARACTERS = 1 << 20
"""The most user text in a request whose schema has quotes."""

LONG_QUOTABLE_CHARACTERS = 4_000
"""From here on, the grammar of a text's spans takes so long to load that it is loaded only if the model needs it."""
MAX_IMAGE_BYTES = 8 << 20
MAX_IMAGE_PIXELS = 40_000_000
"""The most pixels in all the images of one request."""
MAX_JPEG_SCANS = 64
"""Each scan is a pass over all the pixels, however few bytes it has. Encoders write about ten."""
IMAGE_DECODING_SECONDS = 3
"""The CPU time for decoding all the images of one request."""
IMAGE_FETCH_SECONDS = 15
MAX_HELD_IMAGES = 64
"""How many decoded images the server holds, since each takes tens of MiB. Each priority has that many."""
MAX_LISTED_TOKENS = 1024
"""The most tokens in each of `logit_bias`, `stop_token_ids` and `allowed_token_ids`. More end vLLM's GPU worker."""
MAX_TEMPLATE_VARIABLE_CHARACTERS = 32 << 10
MAX_COUNTED_TOKENS = 1 << 18
"""A prompt that is only counted or truncated may have this many tokens, even if the context holds fewer."""
MAX_UNKNOWN_FIELDS = 64
"""The most different names of unknown fields in a request, and the most that get a label of their own in metrics."""
MAX_FIELD_LABELS = 64
"""The most fields of one declared schema that get a label of their own in metrics."""
MAX_KEY_LABELS = 300
"""The most names of API keys that get a label of their own in metrics. It is above the most that may have limits."""
MAX_WAITING_FOR_TOKENS = 256
"""How many requests of one key's name may wait for the tokens that its running requests have set aside."""

MAX_HELD_TOKENS = 64
"""A value of more tokens is not held back, and so is not repaired."""
MAX_TRIES_PER_VALUE = 4
MAX_TRIES_PER_ANSWER = 64
"""Each try at a repair is one short engine request."""
MAX_NAMED_FIELDS = 10
"""How many overridden fields an error names."""

BATCH_RESERVE = 0.25
"""The share of the batch that is left to first choices by later ones, and to all others by requests of low priority."""
LOW_PRIORITY_QUEUE_SHARE = 0.25
"""The share of the queue's size that such requests may have waiting. They are not counted against other requests."""
LOW_PRIORITY_PREFILL_TOKENS = 2048
"""How many tokens of their prompts a GPU reads at once. A CPU reads one such prompt at a time."""

WRITE_PAUSE_FACTOR = 3
"""The pause after a round of writes to streams, as a multiple of the round's duration."""
MAX_WRITE_PAUSE_SECONDS = 0.02

WORKERS_PER_POOL = 2
# The CPU time and memory that one job may use in a worker process.
GRAMMAR_BUILD_SECONDS = 20
VALIDATION_SECONDS = 10
WORKER_MEMORY_BYTES = 1 << 30

SHARED_BUILD_SECONDS = 0.02
"""A guide is published in Redis if it took longer than this to build."""

HELD_REQUEST_BYTES = 256 << 20
"""The memory for all requests together. Each counts as its body, then its plans, then its reply, plus an overhead."""
REQUEST_OVERHEAD_BYTES = 32 << 10
PROMPT_LOGPROB_BYTES = 256
RETURNED_TOKEN_BYTES = 8
SMALL_REQUEST_BYTES = 128 << 10
PENDING_CONSTRAINT_BYTES = 32 << 20
"""The total size of the constraints that are being built or wait for a worker.

Above it, only small ones are accepted.
"""

# Work up to these sizes takes a few milliseconds at worst, and is done on the event loop. For small work, the trip to a
# thread or to a worker process would cost more than the work itself.
INLINE_PROMPT_CHARACTERS = 4096
INLINE_CONSTRAINT_CHARACTERS = 4096
INLINE_ANSWER_CHARACTERS = 8192
INLINE_REWRITE_CHARACTERS = 4096
INLINE_STEPS_PER_CHARACTER = 500
INLINE_VALIDATION_STEPS = 200_000

LONG_PROMPT_CHARACTERS = 64 << 10
"""Longer prompts are rendered and encoded in threads of their own, so that they do not delay shorter ones."""
LONG_PROMPT_THREADS = 2

ENCODED_CACHE_BYTES = 32 << 20
"""The size of the cache that maps prompt segments to their tokens."""
GUIDE_CACHE_BYTES = 64 << 20
WORKER_GRAMMAR_CACHE_BYTES = 32 << 20
WORKER_VALIDATOR_CACHE_BYTES = 8 << 20

MAX_TRIED_READINGS = 64
"""If several arguments of a call may be strings or not, this many guesses at them are validated."""
MAX_TRIED_READING_CHARACTERS = 1 << 20
"""The validator names such arguments one by one, and is asked until it has read this much."""

MAX_TRIED_CORRECTIONS = 8
"""If an answer is invalid with all its misspelt keys corrected, this many are tried one by one."""

MAX_PREDICTION_CHARACTERS = 65_536
"""Drafts are taken from this much of a prediction. A longer one is not refused, since it can only save time."""

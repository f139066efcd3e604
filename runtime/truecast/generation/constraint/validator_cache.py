"""Validates text against one constraint, with a per-process cache of validators."""

from operator import itemgetter

from cachetools import LRUCache

from truecast.constraints.limits import MAX_SOURCE_CHARACTERS
from truecast.constraints.schema.extensions.quote import Quote
from truecast.constraints.source import Source
from truecast.constraints.validation import Fault, SchemaValidator, Validator, validator_for
from truecast.generation.limits import WORKER_VALIDATOR_CACHE_BYTES

_OVERHEAD_BYTES = 4096
_BYTES_PER_CHARACTER = 16
_LARGE_CHARACTERS = 64 << 10
_SMALL: LRUCache[Source, tuple[Validator, int]] = LRUCache(WORKER_VALIDATOR_CACHE_BYTES, itemgetter(1))
# A request's body has room for four schemas of the largest size, and its answer may need them all.
_LARGE: LRUCache[Source, tuple[Validator, int]] = LRUCache(
    4 * (_OVERHEAD_BYTES + _BYTES_PER_CHARACTER * MAX_SOURCE_CHARACTERS), itemgetter(1)
)


def violation(source: Source, text: str) -> str | None:
    return _validator(source).violation(text)


def fault(source: Source, text: str) -> Fault | None:
    if isinstance(validator := _validator(source), SchemaValidator):
        return validator.fault(text)
    return Fault(message) if (message := validator.violation(text)) else None


def early_fault(source: Source, beginning: str) -> Fault | None:
    validator = _validator(source)
    return validator.early_fault(beginning) if isinstance(validator, SchemaValidator) else None


def quotes(source: Source, text: str) -> dict[str, str]:
    validator = _validator(source)
    if not Quote.may_be_in(source) or not isinstance(validator, SchemaValidator):
        return {}
    return {at: value for at, value in validator.leaves_under(Quote.name, text).items() if isinstance(value, str)}


def _validator(source: Source) -> Validator:
    """Large validators are kept apart, so that one does not evict all the small ones."""
    cache = _LARGE if len(source.text) > _LARGE_CHARACTERS else _SMALL
    if source not in cache:
        cache[source] = validator_for(source), _OVERHEAD_BYTES + _BYTES_PER_CHARACTER * len(source.text)
    return cache[source][0]

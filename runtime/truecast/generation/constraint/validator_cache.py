"""Validates text against one constraint, with a per-process cache of validators."""

from cachetools import LRUCache, cached

from truecast.constraints.schema.extensions.quote import Quote
from truecast.constraints.source import Source
from truecast.constraints.validation import SchemaValidator, Validator, validator_for
from truecast.generation.limits import WORKER_VALIDATOR_CACHE_BYTES


def violation(source: Source, text: str) -> str | None:
    return _validator(source)[0].violation(text)


def quotes(source: Source, text: str) -> dict[str, str]:
    validator = _validator(source)[0]
    if not Quote.may_be_in(source) or not isinstance(validator, SchemaValidator):
        return {}
    return {at: value for at, value in validator.leaves_under(Quote.name, text).items() if isinstance(value, str)}


# A validator is many times the size of its source.
@cached(LRUCache(WORKER_VALIDATOR_CACHE_BYTES, getsizeof=lambda entry: entry[1]))
def _validator(source: Source) -> tuple[Validator, int]:
    return validator_for(source), 4096 + 16 * len(source.text)

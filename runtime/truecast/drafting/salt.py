"""A cache salt: only requests with the same one share prefixes, or what the drafter has learnt."""

import hashlib
import json

_OWNER_LENGTH = 16


def cache_salt(api_key: str | None, requested: str | None) -> str | None:
    """Each API key has its own. Otherwise `cached_tokens` and the counts of drafts would reveal other clients' text."""
    if api_key is None and requested is None:
        return None
    return _digest(api_key)[:_OWNER_LENGTH] + _digest(api_key, requested)[_OWNER_LENGTH:]


def owner(salt: str | None) -> str | None:
    """It is the same for all the salts of one API key."""
    return salt and salt[:_OWNER_LENGTH]


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

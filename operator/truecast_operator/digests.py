"""Short fingerprints, for telling whether something changed."""

import hashlib
import json


def digest(value: object) -> str:
    """The order of a dict's keys does not count."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]

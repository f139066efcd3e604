"""The groups of request fields that the dialects share."""

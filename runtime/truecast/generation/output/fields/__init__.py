"""Finds the values of an answer among its tokens, and decides what the model thought of each. It does no I/O."""

"""Truecast: every successful answer matches its schema."""

"""Transformers on a CPU."""

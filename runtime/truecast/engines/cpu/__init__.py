"""Transformers on a CPU, with XGrammar masks and continuous batching."""

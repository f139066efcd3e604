"""Continuous batching, sampling and drafting, for the engines that bring only a forward pass."""

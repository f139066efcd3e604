"""Turns an engine's tokens into an answer as they arrive. Start at `stages`."""

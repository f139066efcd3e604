"""Decides which revision runs, and when a new one may replace the old one. It does no I/O."""

"""Measuring quality, speed and cost."""

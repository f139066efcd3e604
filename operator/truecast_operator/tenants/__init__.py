"""Keeping namespaces apart in the shared grammar cache."""

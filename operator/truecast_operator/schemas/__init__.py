"""Examining declared schemas before a pod is given them."""

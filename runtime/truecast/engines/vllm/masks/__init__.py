"""Mask reports on vLLM. The worker that samples makes them, and the scheduler passes them on to the server."""

"""A streaming chat client for any OpenAI-compatible server."""

"""Drafts on vLLM. Its scheduler has the matchers, so it drafts there, and the model runner only verifies."""

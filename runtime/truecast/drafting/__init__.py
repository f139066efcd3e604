"""Guesses an answer's next tokens from its grammar, its prompt and earlier answers, for any engine to verify."""

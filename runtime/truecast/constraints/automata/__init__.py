"""Sets of characters, and deterministic automata over them."""

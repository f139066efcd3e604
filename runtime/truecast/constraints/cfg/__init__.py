"""Context-free grammars, whatever the backend: the Grammar structure, its notations, analysis and recognition."""

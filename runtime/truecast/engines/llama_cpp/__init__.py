"""llama.cpp, through its C API. Its own server would answer without the constraint if a grammar failed to parse."""

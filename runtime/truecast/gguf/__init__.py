"""GGUF, the format of llama.cpp's models: which files make a model, and what their headers say."""

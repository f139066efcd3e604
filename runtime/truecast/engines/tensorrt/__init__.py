"""TensorRT-LLM, embedded through its LLM API, with a hook that has its ranks load shared grammars."""

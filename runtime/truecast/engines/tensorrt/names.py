"""The names that the server and the hook in its ranks must agree on."""

FOLDER_VARIABLE = "TRUECAST_HOOK_FOLDER"
NO_CODE_VARIABLE = "TRUECAST_HOOK_REFUSES_CODE"
MATCHER_MODULE = "tensorrt_llm._torch.pyexecutor.grammar_matcher"

UNPADDED_VOCABULARY = "unpadded"
"""The name under which the server gives the ranks its reading of the tokenizer."""

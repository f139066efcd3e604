import os

import xgrammar

COMPILER = "_grammar_compiler" if os.environ.get("STAND_IN_OTHER_RELEASE") else "_xgrammar_compiler"


class XGrammarMatcherFactory:
    def __init__(self, guided_decoding_config, vocab_size_padded, max_num_draft_tokens=0):
        self.max_num_draft_tokens = max_num_draft_tokens
        tokenizer = guided_decoding_config.tokenizer_str
        info = xgrammar.TokenizerInfo(
            guided_decoding_config.encoded_vocab,
            vocab_size=vocab_size_padded,
            stop_token_ids=guided_decoding_config.stop_token_ids,
            **({} if tokenizer is None else xgrammar.TokenizerInfo._detect_metadata_from_hf(tokenizer)),
        )
        setattr(self, COMPILER, xgrammar.GrammarCompiler(info, cache_limit_bytes=1 << 30))

    def create(self, guide):
        compiler = getattr(self, COMPILER)
        if guide.json is not None:
            return xgrammar.GrammarMatcher(compiler.compile_json_schema(guide.json))
        if guide.regex is not None:
            return xgrammar.GrammarMatcher(compiler.compile_regex(guide.regex))
        return xgrammar.GrammarMatcher(compiler.compile_grammar(guide.grammar))

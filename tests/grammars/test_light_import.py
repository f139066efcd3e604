from tests.grammars.support import VOCABULARY, compile_here
from truecast.grammars import compiler
from truecast.grammars.store import compiler_pool


async def test_a_compiler_process_has_no_torch_and_compiles_the_same():
    ebnf = 'root ::= [a-z]+ "!"'
    async with compiler_pool(VOCABULARY, size=1) as pool:
        assert await pool.run(compiler.compile_grammar, ebnf, "xgrammar") == compile_here(VOCABULARY, ebnf).compressed
        assert not {"torch", "transformers"} & await pool.run(eval, "set(__import__('sys').modules)")

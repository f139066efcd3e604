"""The test that a plug-in must pass at the start. Without the plug-in no constraint would work."""

from truecast.drafting.answers import Hints
from truecast.engines.interface import Engine, EngineError, EngineRequest, Finish, Sampling
from truecast.grammars.compiled import CompiledGrammar

_TEXT = "42"
GRAMMAR = f'root ::= "{_TEXT}"'


async def find_problem(engine: Engine, grammar: CompiledGrammar) -> str | None:
    """Why the engine does not follow GRAMMAR, which is given in its compiled form."""
    sampling = Sampling(max_tokens=len(_TEXT) + 1, temperature=0)
    request = EngineRequest(engine.vocabulary.end_tokens[:1], sampling, grammar, hints=Hints(script=()))
    try:
        steps = [step async for step in engine.generate(request)]
    except EngineError as error:
        return str(error)
    text = b"".join(engine.vocabulary.tokens[token] for step in steps for token in step.token_ids)
    return None if (text, steps[-1].finish) == (_TEXT.encode(), Finish.END) else "an answer did not follow its grammar"

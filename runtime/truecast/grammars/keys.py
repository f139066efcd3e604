"""The names under which compiled grammars are cached."""

import hashlib
from importlib.metadata import version

from truecast.grammars.compiled import Vocabulary


class GrammarKeys:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.scope = _digest(f"xgrammar {version('xgrammar')}\n{vocabulary.serialized}")
        """Covers the XGrammar version and the vocabulary: its tokens, its padded size and its stop tokens."""

    def of(self, ebnf: str) -> str:
        return _digest(f"{self.scope}\n{ebnf}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()

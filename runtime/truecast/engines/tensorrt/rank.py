"""What the hook does inside a rank: load the grammars that the server has compiled, and report how that goes."""

import contextlib
import os
import threading
from importlib.metadata import version
from pathlib import Path
from typing import Any

from truecast.engines.tensorrt.folder import HookFolder, RankReport
from truecast.grammars.compiled import Vocabulary
from truecast.grammars.keys import GrammarKeys
from truecast.grammars.loading import LoadedGrammars

_REPORTED_LOADS = 64


def attach(factory: Any, path: Path) -> None:
    """Put a LoadingCompiler in the place of an XGrammarMatcherFactory's own, or report why not."""
    folder = HookFolder(path)
    folder.mark_alive()
    report = RankReport(os.getpid(), version("xgrammar"))
    try:
        factory._xgrammar_compiler = LoadingCompiler(factory._xgrammar_compiler, folder, report)
    except Exception as error:
        report.problem = f"the hook does not fit this release of TensorRT-LLM ({error})"
    folder.write_report(report)


class LoadingCompiler:
    """Acts as an xgrammar.GrammarCompiler, and leaves to the real one whatever it cannot load.

    Keys are derived from the rank's own vocabulary, so a grammar that was compiled for another can only be a miss.
    """

    def __init__(self, compiler: Any, folder: HookFolder, report: RankReport) -> None:
        self._compiler = compiler
        self._folder = folder
        self._report = report
        self._lock = threading.Lock()
        tokenizer_info = compiler.compile_regex("a").tokenizer_info
        vocabulary = Vocabulary(tokenizer_info.serialize_json())
        self._keys = GrammarKeys(vocabulary)
        self._loaded = LoadedGrammars(tokenizer_info, on_load=self._report_load)
        folder.write_vocabulary(self._keys.scope, vocabulary)
        report.scope = self._keys.scope

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiler, name)

    def compile_grammar(self, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            try:
                return self._load(*args, **kwargs)
            except Exception as error:
                self._report_compile(error)
        return self._compiler.compile_grammar(*args, **kwargs)

    def _load(self, grammar: str) -> Any:
        key = self._keys.of(grammar)
        return self._loaded.get_or_load(key, lambda: self._folder.read_grammar(key))

    def _report_load(self, seconds: float) -> None:
        self._report.loads += 1
        self._report.latest_load_seconds = [*self._report.latest_load_seconds, seconds][-_REPORTED_LOADS:]
        self._report.problem = None
        self._send_report()

    def _report_compile(self, error: Exception) -> None:
        self._report.compiles += 1
        self._report.problem = f"a rank could not load its latest grammar ({type(error).__name__})"
        self._send_report()

    def _send_report(self) -> None:
        with contextlib.suppress(OSError):
            self._folder.write_report(self._report)

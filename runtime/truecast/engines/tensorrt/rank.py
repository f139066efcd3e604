"""The part of the hook that runs in a rank. It loads the server's grammars, and reports mask and executor errors."""

import functools
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xgrammar

from truecast.engines.hook.folder import HookFolder
from truecast.engines.hook.reporter import Reporter
from truecast.engines.hook.ticket import Ticket
from truecast.engines.tensorrt.names import FOLDER_VARIABLE, UNPADDED_VOCABULARY
from truecast.grammars.backends import XGrammarParser, require_llguidance
from truecast.grammars.compiled import GrammarKeys
from truecast.grammars.loading import LoadedGrammars
from truecast.grammars.matcher import MaskFault, Matcher, Parser
from truecast.grammars.vocabulary import Vocabulary

_CANNOT_PATCH = "the hook cannot patch this release of TensorRT-LLM"


@functools.cache
def _connect() -> tuple[HookFolder, Reporter]:
    folder = HookFolder(Path(os.environ[FOLDER_VARIABLE]))
    return folder, Reporter(folder)


def attach(factory: Any) -> None:
    """Replace an XGrammarMatcherFactory's compiler with a LoadingCompiler, or report why that failed."""
    folder, reporter = _connect()
    with reporter.updating() as report:
        try:
            require_llguidance()
            factory._xgrammar_compiler = compiler = LoadingCompiler(factory._xgrammar_compiler, folder, reporter)
            has_drafts = bool(getattr(factory, "max_num_draft_tokens", 0))
            factory.create = functools.partial(compiler.create, factory.create, has_drafts)
            report.scope = compiler.keys.scope
        except Exception as error:
            report.problem = f"{_CANNOT_PATCH} ({error})"


def expose_vocabulary_size(model_engine: Any) -> None:
    """Copy the vocabulary size from a multimodal model's `llm` to the model, where guided decoding reads it."""
    model = model_engine.model
    if not hasattr(model, "vocab_size_padded"):
        model.vocab_size_padded = model.llm.vocab_size_padded


def watch_executor(executor: Any) -> None:
    """Report a PyExecutor's context length, and any error that ends its thread, since the process survives that.

    The engine first starts a smaller executor to measure memory. The real executor's report replaces that one's.
    """
    _, reporter = _connect()
    run, handle_errors = executor.event_loop, executor._handle_errors
    batch_error = ""

    @functools.wraps(handle_errors)
    def remember_error(error_msg: str | None = None, *args: Any, **kwargs: Any) -> Any:
        # The engine catches a CUDA error and passes it here. The thread then ends with a less informative error.
        nonlocal batch_error
        if error_msg and kwargs.get("requests") is None:  # other clients must not see one request's error
            batch_error = f"; the last batch to fail had this error: {error_msg}"
        return handle_errors(error_msg, *args, **kwargs)

    @functools.wraps(run)
    def run_watched() -> Any:
        try:
            return run()
        except BaseException as error:
            reporter.engine_failed(f"{type(error).__name__}: {error}{batch_error}")
            raise

    executor.event_loop, executor._handle_errors = run_watched, remember_error
    with reporter.updating() as report:
        if not report.scope and not report.problem:
            report.problem = f"{_CANNOT_PATCH} (it saw no matcher factory)"
        if executor.global_rank == 0:  # other ranks may still be on their first executor when the engine is ready
            # The executor's limit is what the KV cache holds. It can exceed the model's by the slots for draft tokens.
            report.context_length = min(executor.max_seq_len, executor.model_engine.max_seq_len)


class RankMatcher:
    """A Matcher in TensorRT-LLM's terms. It raises at a dead end, which fails one request and not every rank."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher

    def rollback(self, count: int) -> None:
        self._matcher.rollback(count)

    def accept_token(self, token: int) -> bool:
        return bool(self._matcher.accept([token]))

    def is_terminated(self) -> bool:
        return self._matcher.is_terminated

    def fill_next_token_bitmask(self, bitmask: Any, index: int) -> None:
        # Ranks that each went by their own clock could disagree, so it is the server that aborts a slow request.
        if (fault := self._matcher.fill_mask(bitmask.numpy(), index)) and fault is not MaskFault.TOO_SLOW:
            self._meet(fault, bitmask.numpy()[index])

    def _meet(self, fault: MaskFault, mask: Any) -> None:
        raise ValueError(fault.value)


class DraftedMatcher(RankMatcher):
    """For an engine that speculates. There a dead end may lie behind a draft that the model is about to reject.

    So it allows only an end token, and tells the server, which looks for that report when an answer ends.
    """

    def __init__(self, matcher: Matcher, end_token: int, report: Callable[[MaskFault | None], None]) -> None:
        super().__init__(matcher)
        self._end_token = end_token
        self._report = report
        self._is_stuck = False

    def rollback(self, count: int) -> None:
        super().rollback(count)
        if count and self._is_stuck:
            self._is_stuck = False
            self._report(None)

    def _meet(self, fault: MaskFault, mask: Any) -> None:
        if fault is not MaskFault.DEAD_END:
            raise ValueError(fault.value)
        self._is_stuck = True
        self._report(fault)
        word, bit = divmod(self._end_token, 32)
        mask.view("uint32")[word] = 1 << bit


def _vocabulary(info: xgrammar.TokenizerInfo, folder: HookFolder) -> Vocabulary:
    """The server's reading of the tokenizer, at the size of the engine's. Only a rank knows how far its model pads."""
    try:
        vocabulary = folder.read_vocabulary(UNPADDED_VOCABULARY)
    except FileNotFoundError:  # a dry run has no model
        vocabulary = Vocabulary(tuple(info.decoded_vocab), tuple(info.stop_token_ids), info.add_prefix_space)
    return vocabulary.resized(info.vocab_size)


class LoadingCompiler:
    """Stands in for a factory's xgrammar.GrammarCompiler, which is the one place where a rank shows a grammar's text.

    It loads grammars from the folder, and compiles those that it cannot load. Keys are derived from the rank's own
    vocabulary, so a grammar compiled for another vocabulary is never loaded.
    """

    def __init__(self, compiler: Any, folder: HookFolder, reporter: Reporter) -> None:
        self._folder = folder
        self._reporter = reporter
        self._latest = threading.local()
        self._placeholder = compiler.compile_regex("a")
        self._vocabulary = _vocabulary(self._placeholder.tokenizer_info, folder)
        self.keys = GrammarKeys(self._vocabulary)
        self._loaded = LoadedGrammars(self._vocabulary, on_load=reporter.grammar_loaded)
        self._compiler = xgrammar.GrammarCompiler(
            self._loaded.backends.tokenizer_info, cache_limit_bytes=compiler.cache_limit_bytes
        )
        folder.write_vocabulary(self.keys.scope, self._vocabulary)

    def create(self, create: Callable[..., Any], has_drafts: bool, *args: Any, **kwargs: Any) -> RankMatcher:
        """Call the factory's own `create`, only to have it pass the request's text to `compile_grammar`."""
        create(*args, **kwargs)
        ticket, text = Ticket.detach(vars(self._latest).pop("text"))
        on_fault = functools.partial(self._reporter.mask_failed, ticket.request)
        matcher = Matcher(self._parser(ticket, text), self._vocabulary, ticket.resume, on_fault)
        return DraftedMatcher(matcher, self._vocabulary.end_tokens[0], on_fault) if has_drafts else RankMatcher(matcher)

    def compile_grammar(self, text: str, *_: object, **__: object) -> Any:
        self._latest.text = text
        return self._placeholder

    def _parser(self, ticket: Ticket, text: str) -> Parser:
        key = self.keys.of(ticket.backend, text)
        load = functools.partial(self._loaded.get, key, ticket.backend, ticket.lifetime)
        if ticket.backend == "llguidance":
            return load(lambda: text).new_parser()
        try:
            return load(lambda: self._folder.read_grammar(key)).new_parser()
        except Exception as error:
            with self._reporter.updating() as report:
                report.compiles += 1
                report.problem = f"a rank could not load its latest grammar ({type(error).__name__})"
        return XGrammarParser(self._compiler.compile_grammar(text))

"""The hook's side of a ticket: the matcher that it stands for."""

import functools
from typing import Any

from truecast.engines.hook.folder import HookFolder
from truecast.engines.hook.reporter import Reporter
from truecast.engines.hook.ticket import Ticket
from truecast.grammars.loading import LoadedGrammars
from truecast.grammars.matcher import Matcher


class TicketMatchers:
    """Loads grammars from the folder, for either backend, and reports each load and each fault."""

    def __init__(self, folder: HookFolder, scope: str, reporter: Reporter) -> None:
        self._folder = folder
        self._reporter = reporter
        self.vocabulary = folder.read_vocabulary(scope)
        self._loaded = LoadedGrammars(self.vocabulary, on_load=reporter.grammar_loaded)

    def matcher(self, attached: str) -> Matcher:
        """For the text of a request's grammar. It blocks, and raises OSError if the grammar's file is gone."""
        (request, key, backend, lifetime, resume), _ = Ticket.detach(attached)
        parser = self._loaded.get(key, backend, lifetime, lambda: self._folder.read_grammar(key)).new_parser()
        return Matcher(parser, self.vocabulary, resume, functools.partial(self._reporter.mask_failed, request))


def allow_only(token: int, masks: Any, row: int) -> None:
    """For an answer that cannot go on. Sampling from an empty mask would end the engine."""
    masks[row] = 0
    masks[row].view("uint32")[token // 32] = 1 << token % 32

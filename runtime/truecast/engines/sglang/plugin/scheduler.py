"""SGLang's scheduler, with our grammars and our end tokens.

SGLang only logs a plug-in that fails at its entry point. This one is the process's main function instead.
"""

import contextlib
import logging
import os
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from sglang.srt.managers import scheduler
from sglang.srt.managers.scheduler_components.output_streamer import SchedulerOutputStreamer
from sglang.srt.runtime_context import get_parallel

from truecast import logs
from truecast.engines.hook.folder import HookFolder
from truecast.engines.hook.matchers import TicketMatchers
from truecast.engines.hook.reporter import Reporter
from truecast.engines.sglang.messages import FOLDER_VARIABLE, SCOPE_VARIABLE
from truecast.engines.sglang.outputs import BROKEN, MASKS
from truecast.engines.sglang.plugin import adapters, scores, seeds
from truecast.engines.sglang.plugin.backend import Backend, Grammar

NO_TOKENIZER = SimpleNamespace(eos_token_id=None, additional_stop_token_ids=None)
"""SGLang wants one for min_tokens, and only asks it for further stop tokens."""


def run_scheduler(*arguments: Any) -> None:
    scheduler.Scheduler = Scheduler
    scheduler.run_scheduler_process(*arguments)


class Scheduler(scheduler.Scheduler):  # type: ignore[misc]
    def __init__(self, server_args: Any, port_args: Any) -> None:
        logs.configure()
        logging.getLogger("sglang").setLevel(server_args.log_level.upper())
        folder, scope = HookFolder(Path(os.environ[FOLDER_VARIABLE])), os.environ[SCOPE_VARIABLE]
        self._reporter = Reporter(folder)
        with self._reporting_faults():
            super().__init__(server_args, port_args)
            # Or an end token of generation_config.json that the grammar reads as text would stop an answer in a string.
            self.model_config.hf_eos_token_id = set()
            self.tokenizer = NO_TOKENIZER
            backend = Backend(TicketMatchers(folder, scope, self._reporter), sends_outputs=get_parallel().tp_rank == 0)
            self.grammar_manager.grammar_backend = backend
            seeds.install()
            adapters.install(self)
            if backend.sends_outputs:
                scores.install(self.tp_worker.model_runner, backend)
        with self._reporter.updating() as report:
            report.scope = scope

    def get_init_info(self) -> dict[str, Any]:
        return {**super().get_init_info(), "batch_size": self.max_running_requests}

    def get_output_streamer_class(self) -> type:
        return _Streamer

    def run_event_loop(self) -> None:
        with self._reporting_faults():
            super().run_event_loop()

    @contextlib.contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        """SGLang tells the driver only that something has failed."""
        try:
            yield
        except Exception as error:
            self._reporter.engine_failed(traceback.format_exception_only(error)[0].strip())
            raise


class _Streamer(SchedulerOutputStreamer):  # type: ignore[misc]
    has_additional_customized_info = True

    def build_additional_customized_info(self, requests: list[Any]) -> dict[str, list[Any]]:
        grammars = [each.grammar if isinstance(each.grammar, Grammar) else None for each in requests]
        return {
            BROKEN: [bool(each and each.is_broken) for each in grammars],
            MASKS: [each.take_mask_rows() if each else [] for each in grammars],
        }

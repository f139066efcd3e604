"""Starts SGLang's schedulers from the driver, by the steps of SGLang's own Engine."""

import difflib
import os
import signal
import tempfile
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from sglang.srt.arg_groups.model_override_base import model_config_of
from sglang.srt.entrypoints.engine import Engine, _set_envs_and_config
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import publish
from sglang.srt.server_args import PortArgs, ServerArgs

from truecast.engines.hook.folder import HookFolder
from truecast.engines.interface import EngineError
from truecast.engines.pretrained import load_tokenizer
from truecast.engines.sglang.messages import FOLDER_VARIABLE, SCOPE_VARIABLE, Launch, Ready
from truecast.engines.sglang.plugin.scheduler import run_scheduler
from truecast.grammars.compiled import GrammarKeys
from truecast.grammars.tokenizer_reader import read_vocabulary


class Schedulers(NamedTuple):
    processes: list[BaseProcess]
    ports: Any
    vocabulary_size: int
    ready: Ready


def launch(order: Launch) -> Schedulers:
    """Blocks until the model is loaded."""
    load_plugins()
    arguments = _server_arguments(order.arguments)
    arguments.resolve_once()
    _set_envs_and_config(arguments)
    signal.signal(signal.SIGQUIT, _give_up)
    arguments.check_server_args()
    publish(arguments, role="tokenizer")
    size = model_config_of(arguments).vocab_size
    _share_vocabulary(order, size)
    tempfile.tempdir = os.environ[FOLDER_VARIABLE]  # its sockets go there, and the server removes them
    ports = PortArgs.init_new(arguments)
    tempfile.tempdir = None
    started, processes = Engine._launch_scheduler_processes(arguments, ports, run_scheduler)
    started.wait_for_ready()
    limits = started.scheduler_infos[0]
    if limits["max_req_len"] < (order.arguments["context_length"] or 0):
        raise EngineError(f"its KV cache holds {limits['max_req_len']} tokens, fewer than tuning.contextLength")
    return Schedulers(processes, ports, size, Ready(limits["max_req_input_len"] + 1, limits["batch_size"]))


def _server_arguments(given: dict[str, Any]) -> Any:
    known = ServerArgs.__struct_fields__
    for name in given:
        if name not in known:
            hint = "".join(f" (did you mean {each}?)" for each in difflib.get_close_matches(name, known, n=1))
            raise EngineError(f"tuning.engineOptions.{name} is not one of its arguments{hint}")
    return ServerArgs(**given)


def _share_vocabulary(order: Launch, size: int) -> None:
    tokenizer = load_tokenizer(order.model, trust_remote_code=order.arguments["trust_remote_code"])
    vocabulary = read_vocabulary(tokenizer, size, order.end_tokens)
    os.environ[SCOPE_VARIABLE] = scope = GrammarKeys(vocabulary).scope
    HookFolder(Path(os.environ[FOLDER_VARIABLE])).write_vocabulary(scope, vocabulary)


def _give_up(*_: object) -> NoReturn:
    """A scheduler sends SIGQUIT after an exception, which the plug-in has reported, and from its watchdog."""
    raise EngineError("a scheduler has hung or failed; the server's log has the cause")

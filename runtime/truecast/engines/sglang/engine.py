"""The server's side of the engine: it starts the driver, passes it requests, and hands out what comes back."""

import asyncio
import contextlib
import itertools
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import AsyncGenerator, Iterator
from importlib import metadata

from truecast import tasks
from truecast.engines import peft
from truecast.engines.hook import probe
from truecast.engines.hook.processes import HookedProcesses
from truecast.engines.hook.ticket import Ticket
from truecast.engines.interface import (
    Capabilities,
    Engine,
    EngineConfig,
    EngineError,
    EngineRequest,
    EngineStats,
    LoraAdapter,
    Step,
)
from truecast.engines.mask_proof import prove_reports
from truecast.engines.sglang import messages, options
from truecast.engines.sglang.messages import Failed, Ready, Result, Results, Stopped
from truecast.grammars.compiler import Compiler
from truecast.isolation.messages import LENGTH, encode, receive
from truecast.spec.adapters import ADAPTER_CONFIG

SHUTDOWN_SECONDS = 10.0

_DRIVER = "truecast.engines.sglang.driver"
_DRIVER_DIED = Stopped("its driver has died")
_UNKNOWN_VARIANTS = ("use_rslora", "rank_pattern")

logger = logging.getLogger(__name__)


class SglangEngine(Engine):
    def __init__(self, config: EngineConfig) -> None:
        _require_hardware(config.gpus)
        self._speculates = options.speculation_of(config) is not None
        self._requests: dict[str, asyncio.Queue[Result]] = {}
        self._names = map(messages.request_name, itertools.count())
        self._tasks: list[asyncio.Task[None]] = []
        self._writer: asyncio.StreamWriter | None = None
        self._kv_cache_usage = 0.0
        self._fault: str | None = None
        self.schedulers = HookedProcesses(messages.FOLDER_VARIABLE, max(config.gpus, 1))
        self._connection, theirs = socket.socketpair()
        with theirs:
            self._driver = subprocess.Popen(
                [sys.executable, "-P", "-m", _DRIVER, str(theirs.fileno())],
                env=options.variables(config.gpus, os.environ),
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C must reach only the server, which drains first
            )
        try:
            self._load(config)
        except BaseException:
            self._connection.close()
            self._end_processes()
            raise

    def _load(self, config: EngineConfig) -> None:
        launch = messages.Launch(config.model, config.end_tokens, options.server_arguments(config))
        try:
            self._connection.sendall(encode(launch))
            first: Ready | Stopped = pickle.loads(receive(self._connection))
        except (EOFError, OSError):
            first = _DRIVER_DIED
        self.schedulers.refresh()
        if isinstance(first, Stopped):
            raise EngineError(f"SGLang did not start: {self.schedulers.fault or first.cause}")
        vocabulary = self.schedulers.vocabulary()
        if self.schedulers.problem or not vocabulary:
            raise EngineError(f"Truecast's plug-in does not work with this SGLang: {self.schedulers.problem}")
        self.vocabulary = vocabulary
        self._probe = Compiler(vocabulary).compile(probe.GRAMMAR)
        self.capabilities = Capabilities(
            context_length=first.context_length,
            batch_size=first.batch_size,
            ignored_sampling=options.ignored_sampling(config),
        )

    async def start(self) -> None:
        reader, self._writer = await asyncio.open_unix_connection(sock=self._connection, limit=1 << 20)
        self._tasks = [
            tasks.start("engine_outputs", self._read_results(reader)),
            tasks.keep_running("engine_reports", self.schedulers.keep_refreshing),
        ]
        if problem := await probe.find_problem(self, self._probe):
            raise EngineError(self._fault or f"Truecast's plug-in does not work with this SGLang: {problem}")
        await prove_reports(
            self, "SGLang makes none for the drafts of tuning.speculation" if self._speculates else None
        )
        if self._fault:
            raise EngineError(self._fault)

    async def generate(self, request: EngineRequest) -> AsyncGenerator[Step, None]:
        if request.grammar and (problem := await self.schedulers.write_grammar(request.grammar)):
            raise EngineError(f"the grammar cannot reach the engine: {problem}")
        with self._new_request() as name:
            self._send(self._command(name, request))
            finish = None
            try:
                while finish is None:
                    step = await self._next_result(name)
                    if isinstance(step, Failed):
                        raise await self.schedulers.explain(name, request.grammar, step.reason)
                    assert step is not None
                    finish = step.finish
                    yield step if self.capabilities.reports_masks else step._replace(masks=())
            finally:
                if finish is None:
                    self._send(messages.Abort(name))

    async def load_adapter(self, adapter: LoraAdapter) -> None:
        if setting := await asyncio.to_thread(peft.ignored_setting, adapter.folder, *_UNKNOWN_VARIANTS):
            raise EngineError(f"SGLang would ignore the {setting} of its {ADAPTER_CONFIG}: merge it into the model")
        with self._new_request() as name:
            self._send(messages.LoadAdapter(name, adapter))
            if isinstance(result := await self._next_result(name), Failed):
                await self.unload_adapter(adapter)
                raise EngineError(f"SGLang refused it: {result.reason}")

    async def unload_adapter(self, adapter: LoraAdapter) -> None:
        self._send(messages.UnloadAdapter(adapter.number))

    def stats(self) -> EngineStats:
        # An idle engine sends nothing, so its last figure would stand for ever.
        return EngineStats(kv_cache_usage=self._kv_cache_usage if self._requests else 0.0, fault=self._fault)

    async def close(self) -> None:
        self._fail("the engine was shut down")
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        (self._writer or self._connection).close()
        await asyncio.to_thread(self._end_processes)

    def _command(self, name: str, request: EngineRequest) -> messages.Generate:
        sampling = options.sampling_arguments(request.sampling, self.vocabulary.end_tokens)
        if request.grammar:
            sampling["ebnf"] = Ticket.of(name, request.grammar, request.resume).attach("")
        return messages.Generate(
            name,
            [*request.prompt, *request.resume],
            sampling,
            request.cache_salt,
            request.logprobs,
            request.priority,
            request.adapter.number if request.adapter else None,
        )

    @contextlib.contextmanager
    def _new_request(self) -> Iterator[str]:
        name = next(self._names)
        self._requests[name] = asyncio.Queue()
        try:
            yield name
        finally:
            del self._requests[name]

    def _send(self, command: messages.Command) -> None:
        if self._writer and not self._writer.is_closing():
            self._writer.write(encode(command))

    async def _next_result(self, name: str) -> Result:
        result = None if self._fault else await self._requests[name].get()
        if self._fault:
            raise EngineError(self._fault)
        return result

    async def _read_results(self, reader: asyncio.StreamReader) -> None:
        try:
            while isinstance(message := await _receive(reader), Results):
                self._kv_cache_usage = message.kv_cache_usage
                for name, result in message.by_request.items():
                    if results := self._requests.get(name):
                        results.put_nowait(result)
            await asyncio.to_thread(self.schedulers.refresh)
            cause = self.schedulers.fault or message.cause
            logger.error("the engine has stopped", extra={"cause": cause})
            self._fail(f"the engine has stopped: {cause}")
        finally:
            self._fail("the engine has stopped")  # even if its cause cannot be found, no request may wait for it

    def _fail(self, fault: str) -> None:
        self._fault = self._fault or fault
        for results in self._requests.values():
            results.put_nowait(None)

    def _end_processes(self) -> None:
        """Blocks until the schedulers have let go of their GPUs."""
        if self._driver.returncode is None:  # until it is waited for, no other group can have its number
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._driver.pid, signal.SIGKILL)
            self._driver.wait()
            deadline = time.monotonic() + SHUTDOWN_SECONDS
            while len(self.schedulers.refresh()) < len(self.schedulers.reports) and time.monotonic() < deadline:
                time.sleep(0.05)
        self.schedulers.close()


def _require_hardware(gpus: int) -> None:
    """SGLang's own error would name only a missing library."""
    has_gpu_kernels = any(metadata.distributions(name="sglang-kernel"))
    if has_gpu_kernels and not gpus:
        raise EngineError("spec.gpus is 0, but this build of SGLang is for GPUs: on a CPU, set spec.engine to VLLM")
    if gpus and not has_gpu_kernels:
        raise EngineError(
            "this build of SGLang runs only on a CPU: set spec.gpus to 0, or use the image truecast-sglang"
        )


async def _receive(reader: asyncio.StreamReader) -> Results | Stopped:
    try:
        (length,) = LENGTH.unpack(await reader.readexactly(LENGTH.size))
        message: Results | Stopped = pickle.loads(await reader.readexactly(length))
    except (EOFError, OSError):
        return _DRIVER_DIED
    return message

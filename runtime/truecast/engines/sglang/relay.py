"""The driver's loop. It passes the server's commands to the first scheduler, and that one's outputs back."""

import logging
import pickle
import signal
import socket
from array import array
from collections import deque
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NoReturn

import zmq
from sglang.srt.managers import io_struct
from sglang.srt.managers.load_snapshot import ShmLoadSnapshotReader, shm_path_for
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang.srt.utils.network import get_zmq_socket

from truecast.engines.interface import EngineError
from truecast.engines.sglang.launch import Schedulers
from truecast.engines.sglang.messages import (
    Abort,
    Command,
    Failed,
    Generate,
    LoadAdapter,
    Result,
    Results,
    UnloadAdapter,
)
from truecast.engines.sglang.outputs import result_of
from truecast.engines.sglang.plugin.scheduler import NO_TOKENIZER
from truecast.isolation.messages import encode, receive

logger = logging.getLogger(__name__)


class Relay:
    def __init__(self, server: socket.socket, schedulers: Schedulers) -> None:
        self._server = server
        self._schedulers = schedulers
        context, ports = zmq.Context(), schedulers.ports
        self._inputs = get_zmq_socket(context, zmq.PUSH, ports.scheduler_input_ipc_name, bind=True)
        self._outputs = get_zmq_socket(context, zmq.PULL, ports.tokenizer_ipc_name, bind=True)
        self._load = ShmLoadSnapshotReader(shm_path_for(ports.instance_id), 1)
        Path(self._load.path).unlink(missing_ok=True)  # both sides have it open, and nothing else would remove it
        self._running: dict[str, int | None] = {}
        """Each request's adapter, until the scheduler has let go of the request. An aborted one runs one more step."""
        self._retired_adapters: set[int] = set()
        self._adapter_requests: deque[str] = deque()
        """The scheduler's replies about adapters have no names, but come in order."""

    def run(self) -> NoReturn:
        """Raises EngineError when a scheduler dies."""
        poller = zmq.Poller()
        processes = {process.sentinel: process for process in self._schedulers.processes}
        for source in (self._outputs, self._server.fileno(), *processes):
            poller.register(source, zmq.POLLIN)
        while True:
            for source, _ in poller.poll():
                if source is self._outputs:
                    self._pass_back(io_struct.sock_recv(self._outputs))
                elif source in processes:
                    raise EngineError(_exit_of(processes[source]))
                else:
                    self._obey(pickle.loads(receive(self._server)))
            self._unload_unused_adapters()

    def _obey(self, command: Command) -> None:
        match command:
            case Generate():
                self._generate(command)
            case Abort(request):
                io_struct.sock_send(self._inputs, io_struct.AbortReq(rid=request))
            case LoadAdapter(request, (number, folder)):
                self._update_adapter(request, io_struct.LoadLoRAAdapterReqInput, number, lora_path=str(folder))
            case UnloadAdapter(number):
                self._retired_adapters.add(number)

    def _generate(self, command: Generate) -> None:
        try:
            request = _tokenized(command, self._schedulers.vocabulary_size)
        except (ValueError, OverflowError) as error:
            logger.warning("the engine refused a request", extra={"cause": repr(error)})
            self._reply({command.request: Failed("refused")})
        else:
            self._running[command.request] = command.adapter
            io_struct.sock_send(self._inputs, request)

    def _update_adapter(self, request: str, kind: Any, number: int, **fields: str) -> None:
        self._adapter_requests.append(request)
        io_struct.sock_send(self._inputs, kind(lora_name=str(number), lora_id=str(number), **fields))

    def _unload_unused_adapters(self) -> None:
        """A step without its adapter would end the engine."""
        for number in self._retired_adapters and self._retired_adapters.difference(self._running.values()):
            self._retired_adapters.remove(number)
            self._update_adapter("", io_struct.UnloadLoRAAdapterReqInput, number)

    def _pass_back(self, output: Any) -> None:
        if isinstance(output, io_struct.BatchTokenIDOutput):
            additions = io_struct.unwrap_from_pickle(output.customized_info) or {}
            self._reply({name: result_of(output, additions, index) for index, name in enumerate(output.rids)})
            for name, reason in zip(output.rids, output.finished_reasons, strict=True):
                if reason:
                    self._running.pop(name, None)
        elif isinstance(output, io_struct.AbortReq):  # for a request that was not in the batch
            self._running.pop(output.rid, None)
            self._reply({output.rid: Failed("abort")})
        elif isinstance(output, io_struct.LoRAUpdateOutput):
            self._reply({self._adapter_requests.popleft(): None if output.success else Failed(output.error_message)})

    def _reply(self, results: dict[str, Result]) -> None:
        load = self._load.read(0)
        self._server.sendall(encode(Results(results, load.token_usage if load else 0.0)))


def _tokenized(command: Generate, vocabulary_size: int) -> Any:
    """Raises ValueError. A scheduler checks little, and ends on what it cannot take."""
    if not command.tokens or not 0 <= min(command.tokens) <= max(command.tokens) < vocabulary_size:
        raise ValueError("the prompt is empty, or has a token that is not in the vocabulary")
    sampling = SamplingParams(**command.sampling | {"repetition_penalty": 1})
    sampling.normalize(NO_TOKENIZER)
    sampling.verify(vocabulary_size)
    sampling.repetition_penalty = command.sampling["repetition_penalty"]  # only that check limits it to 2
    return io_struct.TokenizedGenerateReqInput(
        rid=command.request,
        input_ids=array("q", command.tokens),
        sampling_params=sampling,
        stream=True,
        return_logprob=command.logprobs is not None,
        top_logprobs_num=command.logprobs or 0,
        logprob_start_len=-1,
        cache_salt=command.cache_salt,
        priority=command.priority,
        lora_id=None if command.adapter is None else str(command.adapter),
        input_text=None,
        input_embeds=None,
        mm_inputs=None,
        token_type_ids=None,
        token_ids_logprob=None,
    )


def _exit_of(process: BaseProcess) -> str:
    process.join()
    code = process.exitcode or 0
    return f"its process was ended by {signal.Signals(-code).name}" if code < 0 else f"it exited with {code}"

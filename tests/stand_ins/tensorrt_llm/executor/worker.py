"""A rank. Rank 0 passes each step's new messages on, and all ranks take the step together."""

import contextlib
import os
import queue
import sys
import threading
from multiprocessing.connection import Connection

from tensorrt_llm._torch.pyexecutor.py_executor import PyExecutor


def lead(proxy, followers):
    setup = proxy.recv()
    for follower in followers:
        follower.send(setup)
    executor = PyExecutor(*setup)
    for follower in followers:
        follower.recv()
    proxy.send("ready")

    inbox = queue.SimpleQueue()
    threading.Thread(target=listen, args=(proxy, inbox), daemon=True).start()
    while True:
        messages = [] if executor.busy else [inbox.get()]
        messages += [inbox.get() for _ in range(inbox.qsize())]
        if None in messages:
            return
        for follower in followers:
            follower.send(messages)
        responses = executor.step(messages)
        for follower in followers:
            assert follower.recv() == [response[:3] for response in responses], "the ranks have diverged"
        proxy.send((responses, executor.statistics()))


def listen(proxy, inbox):
    with contextlib.suppress(EOFError, OSError):
        while True:
            inbox.put(proxy.recv())
    inbox.put(None)


def follow(leader):
    executor = PyExecutor(*leader.recv())
    leader.send("ready")
    while True:
        leader.send([response[:3] for response in executor.step(leader.recv())])


if __name__ == "__main__":
    rank, *descriptors = map(int, sys.argv[1:])
    first, *others = map(Connection, descriptors)
    with contextlib.suppress(EOFError, OSError):
        lead(first, others) if rank == 0 else follow(first)
    os._exit(0)

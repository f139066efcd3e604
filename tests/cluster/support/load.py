"""Callers who each send their next request as soon as they have an answer."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor


@contextlib.contextmanager
def load(client, model, callers, **options):
    """Yields the list of responses, which grows until the block ends."""
    responses, stop = [], threading.Event()

    def call():
        with client.another() as own:
            while not stop.is_set():
                responses.append(own.chat(model.url, model.name, **options))

    with ThreadPoolExecutor(callers) as threads:
        calling = [threads.submit(call) for _ in range(callers)]
        try:
            yield responses
        finally:
            stop.set()
        for caller in calling:
            caller.result()

"""The processor time that looking for overrides adds to answers that have none, with a real model.

The engine's part is timed where it runs, in the engine's thread. The server's part is the event loop's time, less that
for the same answers without reports. Processor time does not depend much on what else the machine does.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from benchmarks.stand_in import print_table
from tests.support import api
from tests.support.model import model_folder
from tests.support.threaded_server import ThreadedServer
from truecast.engines import mask_scores
from truecast.engines.mask_report import MaskReport
from truecast.engines.transformers.engine import TransformersEngine

FIELDS = {"name": {"type": "string", "maxLength": 40}, "city": {"type": "string"}}
SCHEMA = {"type": "object", "properties": FIELDS, "required": list(FIELDS)}
ANSWERS = 16


class Stopwatch:
    """Adds up the time of the outermost of the calls that it wraps."""

    def __init__(self):
        self.seconds, self._is_running = 0, False

    def around(self, owner, name):
        function = getattr(owner, name)

        def timed(*arguments):
            was_running, self._is_running, start = self._is_running, True, time.thread_time()
            result = function(*arguments)
            self.seconds += 0 if was_running else time.thread_time() - start
            self._is_running = was_running
            return result

        return mock.patch.object(owner, name, timed)


def answer_all(server, at_once, *, has_reports):
    """Return the tokens, and the seconds of the process, of the event loop and of the engine's reports."""

    async def loop_time():
        return time.thread_time()

    def ask(number):
        messages = [{"role": "user", "content": f"Maria Lopez is {20 + number} years old and lives in Buenos Aires."}]
        reply = api.ask(server, stream=True, messages=messages, guided_json=SCHEMA, temperature=0, max_tokens=60)
        assert reply.finish == "stop" and not reply.overridden_fields, reply
        return reply.tokens

    planner, reports = server._server._state.loaded().planner, Stopwatch()
    planner._capabilities = server.engine.capabilities._replace(reports_masks=has_reports)
    process, loop = time.process_time(), server.run(loop_time())
    with (
        reports.around(mask_scores, "before_mask"),
        reports.around(mask_scores, "after_mask"),
        reports.around(MaskReport, "from_row"),
        ThreadPoolExecutor(at_once) as threads,
    ):
        tokens = sum(threads.map(ask, range(max(at_once, ANSWERS // 4))))
    return tokens, time.process_time() - process, server.run(loop_time()) - loop, reports.seconds


def main():
    rows = []
    with ThreadedServer(
        {"model": str(model_folder()), "tuning": {"maxBatchSize": ANSWERS}}, TransformersEngine
    ) as server:
        for at_once in (1, ANSWERS):
            answer_all(server, at_once, has_reports=True)  # fills the prefix cache, so that little time is the prompts'
            _, _, plain_loop, _ = answer_all(server, at_once, has_reports=False)
            tokens, whole, loop, reports = answer_all(server, at_once, has_reports=True)
            parts = whole, reports, loop - plain_loop
            added = sum(parts[1:]) / (whole - sum(parts[1:]))
            rows.append([at_once, tokens, *(f"{each / tokens * 1000:.2f} ms" for each in parts), f"{added:.1%}"])
    header = ["Answers at once", "Tokens", "Time for a token", "Of that, the report", "And the server's check", "Added"]
    print_table("Answers without an override", header, *rows)


if __name__ == "__main__":
    main()

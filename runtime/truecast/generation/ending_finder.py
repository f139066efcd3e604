"""Finds how to end an unfinished answer, for a forced close or at one of the model's further end tokens."""

from truecast.constraints.cfg.recognizer import Ending, PackedProgress, shortest_ending
from truecast.generation.answer_validator import AnswerValidator
from truecast.generation.workers import request_errors
from truecast.isolation.pool import WorkerPool
from truecast.protocol.errors import InvalidAnswerError


class EndingFinder:
    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        self.validator = AnswerValidator(pool)
        """For trying out endings, away from the pool that validates every client's answers."""

    async def shortest(self, rules: bytes, text: str, after: PackedProgress | None = None) -> Ending | None:
        """The shortest ending for `text`, which follows the text that led to `after`. None if there is no ending."""
        with request_errors("finding the answer's ending", InvalidAnswerError):
            return await self._pool.run(shortest_ending, rules, text, after)

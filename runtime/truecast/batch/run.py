"""Runs a batch: checks the whole input, and then sends each row of the shard that has no answer yet."""

import asyncio
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from truecast import tasks
from truecast.batch.backlog import Backlog, id_key
from truecast.batch.output import Kept, Output
from truecast.batch.results import BLANK_PAGE, INVALID_ROW, REJECTED, Result, failure
from truecast.batch.rows import Row
from truecast.batch.sending import Sender
from truecast.batch.sources import Source, fingerprint
from truecast.client.requests import Json
from truecast.client.validators import ClassValidator
from truecast.inputs.content import with_paging_hint
from truecast.inputs.reader import READ_AHEAD, BlankPageError
from truecast.spec.documents import DocumentError


class Shard(NamedTuple):
    number: int = 0
    total: int = 1

    def holds(self, row: Row) -> bool:
        """Whether the row is in this shard. Its id decides, so adding or removing other rows does not move it."""
        digest = hashlib.sha256(id_key(row.custom_id)).digest()
        return int.from_bytes(digest[:8]) % self.total == self.number


@dataclass
class Tally:
    total: int = 0
    kept: int = 0
    """The rows that an earlier run has answered."""

    answered: int = 0
    failed: int = 0
    blank: int = 0
    truncated: int = 0
    partly_empty: int = 0

    @property
    def finished(self) -> int:
        return self.kept + self.answered + self.failed + self.blank

    def count(self, result: Result) -> None:
        self.answered += result.error is None
        self.failed += result.has_failed
        self.blank += result.code == BLANK_PAGE
        self.truncated += result.is_truncated


class Progress(Protocol):
    def finished(self, row: Row, result: Result) -> None: ...

    def waiting(self, row: Row, cause: Exception) -> None: ...


@dataclass(frozen=True)
class Job:
    source: Source
    backlog: Backlog
    output: Output
    shard: Shard
    sender: Sender
    validator: ClassValidator | None

    async def survey(self) -> Tally:
        """Fill the backlog, so that a fault of the whole input shows before any row is sent. Raises DocumentError."""
        tally, first_fault, has_usable_row = Tally(), None, False
        async for bare in self.source.rows():
            row = bare if bare.fault else self.source.with_request(bare)
            if row.body is not None and (first := self.backlog.claim_id(row)) != row.line:
                row = row._replace(body=None, fault=f"line {first} has the same id")
            has_usable_row |= row.body is not None
            first_fault = first_fault or (row.fault and f"line {row.line}: {row.fault}")
            kept = None if row.body is None else self.output.kept(row.custom_id)
            if kept and not await self._still_holds(kept, row):
                self.output.forget(row.custom_id)
                kept = None
            if self.shard.holds(row):
                self.backlog.add(row, is_pending=not kept)
                tally.total += 1
                tally.kept += bool(kept)
                tally.truncated += bool(kept and kept.result.is_truncated)
                tally.partly_empty += bool(not row.fault and self.source.empty_fields(row))
        if not has_usable_row:
            raise DocumentError(f"{self.source.path} has no usable row{f'; {first_fault}' if first_fault else ''}")
        return tally

    async def run(self, concurrency: int, tally: Tally, progress: Progress) -> None:
        """Raises ClientError."""
        self.output.start()
        pending, slots = self.backlog.rows(only_pending=True), asyncio.Semaphore(concurrency)

        async def work() -> None:
            for bare in pending:
                row, result = (bare, failure(INVALID_ROW, bare.fault)) if bare.fault else await answer(bare)
                self.output.write(row, result)
                tally.count(result)
                progress.finished(row, result)

        async def answer(bare: Row) -> tuple[Row, Result]:
            row = self.source.with_request(bare)
            try:
                read = await self.source.with_content(row)
            except DocumentError as error:
                return row, failure(BLANK_PAGE if isinstance(error, BlankPageError) else INVALID_ROW, str(error))
            async with slots:
                return read._replace(body=row.body), await self._send(read, progress)

        await tasks.all_or_first_error(work() for _ in range(concurrency + READ_AHEAD))

    def results(self) -> Iterator[tuple[Row, Result]]:
        """What became of each row, in the input's order."""
        for row in self.backlog.rows():
            yield row, failure(INVALID_ROW, row.fault) if row.fault else self.output.result(row)

    async def _still_holds(self, kept: Kept, row: Row) -> bool:
        """Whether an earlier answer need not be redone. Raises DocumentError if it belongs to another job."""
        if not self.shard.holds(row) or kept.digest not in self._digests(row):
            raise DocumentError(
                f"{self.output.path.name} has an answer to another request for {row.place}: the input or an option "
                "has changed, so name a new output file, or delete that one"
            )
        text = kept.result.whole_text
        return not (
            row.fault
            or kept.digest != row.digest
            or (kept.result.is_truncated and kept.limit_digest != row.limit_digest)
            or (row.document and kept.fingerprint != fingerprint(row.document.path))
            or (self.validator and text is not None and await self.validator.objection(text))
        )

    def _digests(self, row: Row) -> Iterator[str]:
        yield row.digest
        # Version 0.2.0 wrote a row's 1.10 as 1.1.
        yield self.source.with_request(row._replace(fields=json.loads(json.dumps(row.fields)))).digest

    async def _send(self, row: Row, progress: Progress) -> Result:
        async def send(body: Json) -> Result:
            return await self.sender.send(row._replace(body=body), progress.waiting)

        assert row.body is not None
        if self.validator is None:
            result = await send(row.body)
        else:
            result, objection = await self.validator.ask(row.body, send, lambda each: each.whole_text)
            result = failure(REJECTED, objection, result.response) if objection else result
        if result.error and row.document:
            result.error["message"] = with_paging_hint(result.error["message"], result.code, row.document)
        return result

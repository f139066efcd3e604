"""Puts a batch together from the command's options, and runs it."""

import contextlib
import itertools
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from truecast.batch.output import open_output
from truecast.batch.progress import progress_display
from truecast.batch.run import Job, Shard, Tally
from truecast.batch.sending import Sender
from truecast.batch.sources import Data, Documents, Requests, Source
from truecast.batch.table.files import answers_file
from truecast.batch.table.writing import Table, is_table_output
from truecast.client.chat import ChatClient
from truecast.client.requests import Endpoint, Json
from truecast.client.selection import Selection, select
from truecast.client.thresholds import read_thresholds
from truecast.client.validators import class_validator
from truecast.inputs.documents import names_documents
from truecast.inputs.reader import DocumentReader
from truecast.inputs.tables import read_records
from truecast.spec.documents import DocumentError

SHOWN_NAMES = 5


@dataclass(frozen=True)
class Options:
    source: Path
    out: Path
    has_documents: bool
    prompt: str | None
    system: str | None
    by_page: bool
    sheet: str | None
    model: str | None
    schema: str | None
    confidence: bool | None
    thresholds: Path | None
    max_tokens: int | None
    temperature: float | None
    concurrency: int
    shard: Shard
    flex: bool

    @property
    def writes_requests(self) -> bool:
        return self.has_documents or self.prompt is not None

    @property
    def has_constraint(self) -> bool:
        """Whether --schema is given, or --model may name a declared schema, as orders/order does."""
        return bool(self.schema) or "/" in (self.model or "")


class Outcome(NamedTuple):
    tally: Tally
    warnings: list[str]
    to_review: int | None
    """How many rows of the table a person should look at, if there is a table."""

    input_has_changed: bool


def holds_documents(path: Path) -> bool:
    """Whether the input is documents, and not rows. A .txt file that starts with a line of JSON is rows."""
    if path.suffix.lower() == ".txt" and path.is_file():
        with contextlib.suppress(DocumentError):
            return all(record.fault for record in itertools.islice(read_records(path), 1))
    return names_documents(path)


async def run_batch(options: Options, endpoint: Endpoint) -> Outcome:
    """Raises ClientError and DocumentError."""
    has_table = is_table_output(options.out)
    thresholds = read_thresholds(options.thresholds) if options.thresholds else None
    tries_confidence = has_table and options.confidence is None and (options.has_constraint or bool(thresholds))
    defaults = {"service_tier": "flex"} if options.flex else {}
    async with ChatClient(endpoint) as client, DocumentReader() as reader, class_validator(options.schema) as validator:
        sender = Sender(client, defaults, endpoint.timeout_seconds or 0, tries_confidence=tries_confidence)
        selects = options.model or options.schema or options.writes_requests
        selection = await select(client, options.model, options.schema) if selects else None
        source = replace(_source(options, _settings(options, selection), reader), selection=selection)
        table = Table(options.out, await _json_schema(source.settings, client), thresholds) if has_table else None
        with open_output(answers_file(options.out) if table else options.out) as (output, backlog):
            job, version = Job(source, backlog, output, options.shard, sender, validator), source.version()
            tally = await job.survey()
            with progress_display(tally) as progress:
                await job.run(options.concurrency, tally, progress)
            to_review, moved = table.write(job) if table else (None, {})
    warnings = _warnings(job, tally, options.out)
    warnings += [f"{old.name} was changed by someone else, so that version is now {new}" for old, new in moved.items()]
    if tries_confidence and tally.answered and not sender.has_confidence:
        warnings.append("the server gives no confidence, so the table cannot show where the model was unsure")
    return Outcome(tally, warnings, to_review, source.version() != version)


def _settings(options: Options, selection: Selection | None) -> Json:
    """The fields that every request gets."""
    temperature = 0 if options.temperature is None and options.writes_requests else options.temperature
    given = {"max_tokens": options.max_tokens, "temperature": temperature}
    settings: Json = {name: value for name, value in given.items() if value is not None}
    if selection:
        settings |= selection.fields
    if options.confidence:
        settings["structured_outputs"] = settings.get("structured_outputs", {}) | {"confidence": True}
    return settings


def _source(options: Options, settings: Json, reader: DocumentReader) -> Source:
    if options.has_documents:
        schema_file = Path(re.sub("[#:][^/]*$", "", options.schema)) if options.schema else None
        own_files = list(filter(None, (options.out, options.thresholds, schema_file)))
        return Documents(options.source, settings, reader, options.prompt, options.system, options.by_page, own_files)
    if options.prompt is None:
        return Requests(options.source, settings)
    return Data(options.source, settings, options.prompt, options.system, options.sheet)


async def _json_schema(settings: Json, client: ChatClient) -> Any:
    if "response_format" in settings:
        return settings["response_format"]["json_schema"]["schema"]
    return await client.declared_schema(settings["model"]) if "/" in settings.get("model", "") else None


def _warnings(job: Job, tally: Tally, out: Path) -> list[str]:
    warnings = [
        f"the answers follow {len(digests)} versions of {name}; see their schema_digest"
        for name, digests in job.output.schema_digests.items()
        if len(digests) > 1
    ]
    left_out = job.source.left_out if isinstance(job.source, Documents) else []
    if others := [name for name in left_out if not Path(name).name.startswith(out.stem)]:
        names = ", ".join(others[:SHOWN_NAMES]) + (", ..." if len(others) > SHOWN_NAMES else "")
        warnings.append(f"{len(others):,} left out, since they hold rows or labels: {names}")
    if tally.partly_empty:
        warnings.append(f"{tally.partly_empty:,} had an empty cell in their prompt, so check that nothing is invented")
    if tally.truncated:
        warnings.append(f"{tally.truncated:,} cut short; run this again with a higher token limit to redo only those")
    return warnings

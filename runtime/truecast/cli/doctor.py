"""`truecast doctor`."""

import asyncio
import logging
import textwrap
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from truecast.cli.options import fail, fail_for_missing_package
from truecast.engines.checks import Finding, Verdict
from truecast.environment import SettingsError
from truecast.gguf.files import names_gguf
from truecast.grammars.settings import CacheSettings
from truecast.profiles.table import DEFAULT_ENGINE, GGUF_ENGINE, PROFILES, EngineName
from truecast.spec.documents import DocumentError
from truecast.spec.manifest import format_validation_error, load_manifest
from truecast.spec.resource import ModelSpec

_COLOURS = {Verdict.OK: "green", Verdict.SKIPPED: None, Verdict.WARNING: "yellow", Verdict.FAILURE: "red"}
_NAME_WIDTH = 14
_MARGIN = " " * (_NAME_WIDTH + 7)


def doctor(
    manifest: Annotated[Path | None, typer.Argument(help="A StructuredModel manifest to load and test.")] = None,
    model: Annotated[
        str | None, typer.Option(help="A Hugging Face model id or a folder, in place of a manifest.")
    ] = None,
    gpus: Annotated[int | None, typer.Option(min=0, help="How many GPUs --model uses. The default is 1.")] = None,
    engine: Annotated[
        EngineName | None,
        typer.Option(
            case_sensitive=False,
            help="The engine to check when there is no manifest. The default is the installed GPU engine.",
        ),
    ] = None,
    redis: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The Redis of the grammar cache. The default is TRUECAST_REDIS_URL."),
    ] = None,
) -> None:
    """Check that this machine can serve a model: the installation, the GPUs, Redis and, with a model, the engine.

    Without a model it uses no GPU memory, so it can run in a serving pod. The exit code is 1 if a check fails.
    """
    if manifest and engine:
        fail("--engine cannot be used with a manifest; set spec.engine there")
    engine = engine or (GGUF_ENGINE if model and names_gguf(model) else _installed_gpu_engine())
    try:
        spec, cache = _spec(manifest, model, gpus, engine), CacheSettings.from_environment(redis)
    except (DocumentError, SettingsError) as error:
        fail(error)
    logging.getLogger("truecast.grammars").setLevel(logging.ERROR)  # Its warnings would repeat the findings.
    verdicts = asyncio.run(_report(spec.engine if spec else engine, spec, cache))
    counts = {"passed": Verdict.OK, "warned": Verdict.WARNING, "failed": Verdict.FAILURE, "skipped": Verdict.SKIPPED}
    typer.echo("\n" + ", ".join(f"{verdicts[verdict]} {word}" for word, verdict in counts.items() if verdicts[verdict]))
    if verdicts[Verdict.FAILURE]:
        raise typer.Exit(1)


def _installed_gpu_engine() -> EngineName:
    return next((name for name, each in PROFILES.items() if each.on_gpus and each.is_installed), DEFAULT_ENGINE)


def _spec(manifest: Path | None, model: str | None, gpus: int | None, engine: EngineName) -> ModelSpec | None:
    if manifest and model is not None:
        fail("name a manifest or --model, not both")
    if model is None:
        if gpus is not None:
            fail("--gpus needs --model; in a manifest, set spec.gpus")
        return load_manifest(manifest).spec if manifest else None
    if gpus is None and engine is GGUF_ENGINE:  # most of its builds are for a CPU
        gpus = min(PROFILES[engine].count_gpus(), 1)
    try:
        return ModelSpec.model_validate({"model": model, "engine": engine, "gpus": gpus})
    except ValidationError as error:
        fail(format_validation_error(error, ModelSpec))


async def _report(engine: EngineName, spec: ModelSpec | None, cache: CacheSettings) -> Counter[Verdict]:
    try:
        from truecast.doctor.run import run_checks
    except ModuleNotFoundError as error:
        fail_for_missing_package(error)
    verdicts: Counter[Verdict] = Counter()
    async for name, finding in run_checks(PROFILES[engine], spec, cache):
        verdicts[finding.verdict] += 1
        _print(name, finding)
    return verdicts


def _print(name: str, finding: Finding) -> None:
    verdict = typer.style(f"{finding.verdict:4}", fg=_COLOURS[finding.verdict])
    typer.echo(f"{verdict}  {name:{_NAME_WIDTH}} {textwrap.indent(finding.detail, _MARGIN).lstrip()}")
    if finding.remedy:
        typer.echo(f"{_MARGIN}To do: {finding.remedy}")

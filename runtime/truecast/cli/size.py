"""`truecast size`."""

from pathlib import Path
from typing import Annotated

import typer

from truecast.cli.options import exit_on_error, fail, not_negative, positive
from truecast.cli.reporting import HtmlFile, JsonFile, check_outputs, write_outputs
from truecast.measure.sizing import memory
from truecast.spec.ignored import ignored_settings
from truecast.spec.manifest import load_manifest


def _known_gpu(text: str) -> str:
    try:
        memory.memory_bytes(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return text


def size(
    manifest: Annotated[Path, typer.Argument(help="A StructuredModel manifest, as for `kubectl apply`.")],
    gpu: Annotated[
        str | None,
        typer.Option(
            parser=_known_gpu, metavar="NAME|SIZE", help=f"A size such as 48GiB, or one of {', '.join(memory.NAMES)}."
        ),
    ] = None,
    bench: Annotated[
        Path | None, typer.Option(help="A result of `truecast bench --json`, measured on that GPU.")
    ] = None,
    rate: Annotated[
        float | None, typer.Option(parser=positive, metavar="NUMBER", help="The valid answers needed each second.")
    ] = None,
    gpu_price: Annotated[
        float | None,
        typer.Option(parser=positive, metavar="NUMBER", help="The hourly price of one GPU, in any currency."),
    ] = None,
    overhead: Annotated[
        float,
        typer.Option(
            parser=not_negative, metavar="GIB", help="The memory assumed for CUDA and activations on each GPU."
        ),
    ] = 3,
    checkpoint: Annotated[
        Path | None,
        typer.Option(
            help="A folder with the model's config.json or GGUF file, if spec.model cannot be read from here."
        ),
    ] = None,
    json_file: JsonFile = None,
    html_file: HtmlFile = None,
) -> None:
    """Say whether a model fits in a GPU and, from a benchmark, how many replicas it needs and what they cost.

    The exit code is 1 if it does not fit, or if the benchmark has no throughput to size from.
    """
    from truecast.measure.load.result import read_bench_result
    from truecast.measure.sizing.checkpoint import read_shape
    from truecast.measure.sizing.estimate import Hardware, estimate
    from truecast.measure.sizing.summary import summarise

    if bench is None and (rate or gpu_price):
        raise typer.BadParameter("--rate and --gpu-price need --bench, because throughput must be measured")
    if bench and rate is None:
        raise typer.BadParameter("--bench needs --rate, the valid answers that you expect to need each second")
    check_outputs([json_file, html_file], [manifest, bench])
    with exit_on_error():
        resource = load_manifest(manifest)
    if messages := ignored_settings(resource.spec):  # the estimate would count on them
        fail(f"{manifest}: {'; '.join(messages)}")
    gpu = memory.slice_size(resource.spec) or gpu
    if gpu is None and bench is None:
        raise typer.BadParameter("give --gpu to see whether the model fits, --bench for replicas and cost, or both")
    with exit_on_error():
        measured = read_bench_result(bench) if bench else None
        hardware = Hardware(gpu, overhead, read_shape(resource.spec, checkpoint)) if gpu else None
    result = estimate(resource, hardware, measured, rate, gpu_price)
    write_outputs(result, summarise(result), json_file, html_file)
    if (result.memory and not result.memory.fits) or (bench and result.constrained is None):
        raise typer.Exit(1)

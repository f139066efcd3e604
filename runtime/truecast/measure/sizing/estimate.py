"""Combining the memory, replica and cost estimates, with warnings about their accuracy."""

from collections.abc import Iterator
from dataclasses import dataclass

from truecast.measure.load import summary
from truecast.measure.load.result import BenchResult
from truecast.measure.report.parts import figure
from truecast.measure.sizing.fleet import Demand, fleet
from truecast.measure.sizing.memory import fit, gibibytes, slice_size
from truecast.measure.sizing.result import SizeResult
from truecast.measure.sizing.shape import ModelShape
from truecast.profiles.llama_cpp import CPU_CACHE_BYTES
from truecast.spec.resource import ModelSpec, StructuredModel


@dataclass(frozen=True)
class Hardware:
    gpu: str
    overhead_gib: float
    shape: ModelShape


def estimate(
    resource: StructuredModel,
    hardware: Hardware | None,
    bench: BenchResult | None,
    rate: float | None,
    gpu_price: float | None,
) -> SizeResult:
    spec, gpus = resource.spec, max(resource.spec.gpu_count, 1) * resource.spec.nodes
    constrained = retry_loop = None
    if bench and bench.best and rate:
        demand = Demand(rate, gpus, gpu_price)
        constrained = fleet(bench.best, bench.settings.replicas, demand)
        retry_loop = bench.unconstrained and fleet(bench.unconstrained, bench.settings.replicas, demand)
    warnings = [
        *_spec_warnings(spec, hardware, constrained.replicas if constrained else 0),
        *(_bench_warnings(bench, resource) if bench else ()),
    ]
    return SizeResult(
        model=spec.model,
        gpus=gpus,
        shape=hardware.shape if hardware else None,
        memory=fit(spec, hardware.shape, hardware.gpu, hardware.overhead_gib, bench) if hardware else None,
        bench=bench.origin if bench else None,
        rate=rate,
        gpu_price=gpu_price,
        constrained=constrained,
        retry_loop=retry_loop,
        warnings=tuple(warnings),
    )


def _spec_warnings(spec: ModelSpec, hardware: Hardware | None, needed: int) -> Iterator[str]:
    if hardware and spec.profile.reads_gguf and not spec.gpu_count:
        yield (
            "The manifest uses no GPU, so read the figures as those of the pod's memory. The cache above is what would "
            f"fit. The server takes at most {gibibytes(CPU_CACHE_BYTES)} for it, unless tuning.contextLength or "
            "engineOptions.n_ctx asks for more."
        )
    elif not spec.gpu_count:
        yield "The manifest uses no GPU. A replica is priced as one GPU, and its speed says nothing about a GPU's."
    if spec.gpu_resource_name.endswith(".shared"):
        yield "Other pods use this GPU's memory too. " + (
            "Give --gpu the whole GPU, and set tuning.kvCache.memoryPercent to this model's share."
            if spec.profile.kv_percent_is_of_whole_gpu
            else "Give --gpu only the memory that they leave free."
        )
    if slice_size(spec):
        yield f"The manifest asks for {spec.gpu_resource_name}, so memory and price are those of one slice."
    if hardware and hardware.shape.host_bytes:
        yield f"The experts take {gibibytes(hardware.shape.host_bytes)} of host memory; request that in pod.resources."
    if hardware and spec.profile.reads_gguf and spec.tuning.engine_options:
        yield "tuning.engineOptions is not counted: all layers are taken to be on a GPU, with a 16-bit cache."
    if hardware and spec.lora:
        yield "The adapters' memory is not counted; add it to --overhead."
    if hardware and hardware.shape.windowed:
        yield "Sliding-window layers are counted as full ones, so the cache holds at least this much."
    if hardware and spec.tuning.engine_speculation:
        yield "Speculation's memory is not counted; add it to --overhead."
    field, allowed = (
        ("autoscaling.maxReplicas", spec.autoscaling.max_replicas) if spec.autoscaling else ("replicas", spec.replicas)
    )
    if needed > allowed:
        yield f"The manifest's {field} is {allowed}, and the traffic needs {needed}."


def _bench_warnings(bench: BenchResult, resource: StructuredModel) -> Iterator[str]:
    measured, unconstrained = bench.origin.model, bench.unconstrained
    if measured != resource.spec.model and measured.partition("/")[0] != resource.metadata.name:
        yield f"The benchmark measured {measured}, but the manifest is {resource.metadata.name}."
    yield from summary.warnings(bench)
    if bench.best and bench.best.accepted_drafts and not resource.spec.tuning.drafts_by_grammar:
        yield "The benchmark's server used drafts from the grammar, and this manifest does not, so it may be slower."
    elif bench.best and bench.best.accepted_drafts:
        yield (
            f"The throughput rests on drafts, which gave {figure(bench.best.tokens_per_step)} tokens a step. "
            "Answers that are harder to predict than the benchmark's need more replicas."
        )
    if bench.best is None:
        yield "No load in the benchmark met its objective, so there is no throughput to size from."
    elif not bench.best.valid:
        yield "No answer at the benchmark's highest load was valid, so there is no throughput to size from."
    elif unconstrained is None:
        yield "The benchmark has no unconstrained run, so there is no retry loop to compare with."
    elif not unconstrained.valid:
        yield f"None of {unconstrained.requests} unconstrained answers was valid, so a retry loop has no finite cost."
    elif unconstrained.valid < summary.MIN_REQUESTS:
        yield f"The retry loop's cost is based on only {unconstrained.valid} valid answers."
    if unconstrained and unconstrained.valid and unconstrained.misses:
        yield (
            f"The unconstrained run missed the objective ({', '.join(unconstrained.misses)}), "
            "so retries look too cheap."
        )

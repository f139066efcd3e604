"""The description of an engine."""

import importlib.util
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from pydantic import BaseModel, ValidationError


@dataclass(frozen=True, slots=True)
class PodRequirements:
    """What an engine's pods need on one kind of hardware."""

    image: str
    """The image's key under the chart's runtime.images."""

    variables: Mapping[str, str] = field(default_factory=dict)
    runs_as_root: bool = False
    writes_to_its_image: bool = False

    computes_on_cpu: bool = False
    """Whether part of the model may run on the CPU although the pod has GPUs."""

    liveness_period_seconds: int = 10
    """The period of the liveness probe. A pod whose engine is dead restarts after six failed probes."""


@dataclass(frozen=True, slots=True)
class OptionRules:
    """The restrictions on an engine's tuning.engineOptions."""

    reserved: Mapping[str, str] = field(default_factory=dict)
    """Maps a reason to the space-separated options that are refused for it. `a.b` is the member b of the option a,
    and `*` stands for any text."""

    objects: tuple[str, ...] = ()
    """Options that must be objects, because Truecast sets some of their members."""

    only: type[BaseModel] | None = None
    """If set, the options must be valid fields of this."""

    offloading: tuple[str, ...] = ()
    """Options that are refused beside tuning.kvCache.offloadSize, which sets them."""

    def check(self, options: Mapping[str, Any], *, offloads: bool = False) -> None:
        """Raise ValueError if the options break a rule."""
        for name, value in options.items():
            if name.startswith("_"):
                raise ValueError(f"engineOptions.{name} cannot be set: it is private to the engine")
            if self.reserved and "-" in name:  # an engine that reserves nothing ignores its options
                argument = name.lstrip("-").replace("-", "_")
                raise ValueError(
                    f"engineOptions.{name} cannot be set: {self._reason(argument) or f'write it as {argument}'}"
                )
            if self.only and name not in self.only.model_fields:
                cause = self._reason(name) or f"the engine takes {', '.join(self.only.model_fields)}"
                raise ValueError(f"engineOptions.{name} cannot be set: {cause}")
            if name in self.objects and not isinstance(value, dict):
                raise ValueError(f"engineOptions.{name} must be an object")
            members = value if isinstance(value, dict) else {}
            for path in (name, *(f"{name}.{member}" for member in members)):
                if reason := self._reason(path):
                    raise ValueError(f"engineOptions.{path} cannot be set: {reason}")
                if offloads and path in self.offloading:
                    raise ValueError(f"engineOptions.{path} cannot be set beside kvCache.offloadSize")
        try:
            if self.only:
                self.only.model_validate(dict(options))
        except ValidationError as error:
            problems = (f"engineOptions.{each['loc'][0]}: {each['msg']}" for each in error.errors())
            raise ValueError("; ".join(problems)) from None

    def _reason(self, path: str) -> str | None:
        pairs = ((name, reason) for reason, names in self.reserved.items() for name in names.split())
        return next((reason for name, reason in pairs if fnmatchcase(path, name)), None)


@dataclass(frozen=True, slots=True)
class EngineProfile:
    title: str
    """The engine's official name, as shown in messages."""

    package: str
    """The Python package that must be installed."""

    how_to_install: str

    engine_class: str
    """The engine's implementation of truecast.engines.interface.Engine, as MODULE:CLASS."""

    checks_class: str
    """The engine's subclass of truecast.engines.checks.EngineChecks for `truecast doctor`, as MODULE:CLASS."""

    xgrammar_releases: tuple[str, ...]
    """The XGrammar releases that the engine is tested with."""

    on_gpus: PodRequirements | None
    """What its pods need on GPUs, or None if the engine cannot run on GPUs."""

    on_cpu: PodRequirements | None
    """What its pods need on a CPU, or None if the engine needs a GPU."""

    options: OptionRules = OptionRules()

    reports_masks: bool = True
    has_logprobs: bool = True
    """What the manual says of these two. The engine contract holds a running engine to it."""

    reads_gguf: bool = False
    """Whether its models are GGUF files, and not folders of safetensors. Several GPUs then split them by layers."""

    pretrained_function: str = "truecast.engines.pretrained:read_pretrained"
    """What reads the model's tokenizer and settings, as MODULE:FUNCTION."""

    gpu_count_function: str = "torch.cuda:device_count"
    """What counts the GPUs that it can use on this machine, as MODULE:FUNCTION."""

    has_lora: bool = False

    kernel_folders: tuple[str, ...] = ()
    """The folders under HOME in which it keeps what it compiles. A disk cache passes them on to later pods."""

    ignored_fields: tuple[str, ...] = ()
    """The fields of the spec that would have no effect on this engine, and are refused. See truecast.spec.ignored."""

    worker_function: str | None = None
    """What the further pods of a replica run, as MODULE:FUNCTION. None if a replica can be only one pod."""

    kv_percent_is_of_whole_gpu: bool = False
    """Whether tuning.kvCache.memoryPercent covers the weights too, rather than only the memory left after them."""

    usual_memory_percent: int = 90
    """What to count on where tuning.kvCache.memoryPercent is not set."""

    @property
    def default_gpus(self) -> int:
        return 1 if self.on_gpus else 0

    @property
    def drafts_by_grammar(self) -> bool:
        return "tuning.speculation with Grammar" not in self.ignored_fields

    @property
    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.package) is not None

    def count_gpus(self) -> int:
        """It imports the engine, and blocks."""
        return int(self.is_installed and pkgutil.resolve_name(self.gpu_count_function)())

    def pod_requirements(self, gpus: int) -> PodRequirements | None:
        """Return what a pod with that many GPUs needs, or None if the engine cannot run on it."""
        return self.on_gpus if gpus else self.on_cpu

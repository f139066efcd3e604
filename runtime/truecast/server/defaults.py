"""The resource for `truecast serve ORG/MODEL`: every setting at its default, on an engine that can run here."""

import os
from pathlib import Path

from pydantic import ValidationError

from truecast.gguf.files import is_gguf, names_gguf
from truecast.profiles.table import DEFAULT_ENGINE, GGUF_ENGINE, PROFILES, EngineName
from truecast.server.failures import Reason, StartError
from truecast.spec.manifest import format_validation_error
from truecast.spec.resource import StructuredModel

_MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")
_PREFERRED = (DEFAULT_ENGINE, EngineName.VLLM, EngineName.SGLANG)


def names_a_manifest(name: str) -> bool:
    """Otherwise it names a model. A manifest that is missing must be reported, and not looked for on the hub."""
    if os.path.exists(name):  # noqa: PTH110 (Path raises on a long name)
        return not (Path(name).is_dir() or is_gguf(name))
    return name.lower().endswith(_MANIFEST_SUFFIXES)


def default_resource(model: str) -> StructuredModel:
    """Requests name the model as the command line did. Raises StartError."""
    import torch

    if names_gguf(model):
        engine, gpus = GGUF_ENGINE, min(PROFILES[GGUF_ENGINE].count_gpus(), 1)
    else:
        engine, gpus = choose_engine(has_gpu=torch.cuda.device_count() > 0, is_cpu_build=torch.version.cuda is None)
    manifest = {"apiVersion": "truecast.dev/v1alpha1", "kind": "StructuredModel", "metadata": {"name": model}}
    try:
        return StructuredModel.model_validate(manifest | {"spec": {"model": model, "engine": engine, "gpus": gpus}})
    except ValidationError as error:
        raise StartError(Reason.CONFIG_INVALID, format_validation_error(error, StructuredModel)) from None


def choose_engine(*, has_gpu: bool, is_cpu_build: bool) -> tuple[EngineName, int]:
    """The engine and its number of GPUs. An engine that comes with torch's build for CUDA cannot run without a GPU."""
    gpus = int(has_gpu)
    for name in _PREFERRED if has_gpu or is_cpu_build else ():
        if PROFILES[name].is_installed and PROFILES[name].pod_requirements(gpus):
            return name, gpus
    return EngineName.TRANSFORMERS, 0

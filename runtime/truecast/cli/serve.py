"""`truecast serve`."""

import faulthandler
import os
from pathlib import Path
from typing import Annotated

import typer

from truecast import logs
from truecast.cli.options import fail_for_missing_package
from truecast.server.failures import Reason, StartError, report
from truecast.spec.ignored import ignored_settings
from truecast.spec.resource import ModelSpec

Port = Annotated[int, typer.Option(min=0, max=65535, help="The API's port. With 0, a free port is chosen and logged.")]


def serve(
    model: Annotated[
        str,
        typer.Argument(
            help="A StructuredModel manifest, as for `kubectl apply`. Or a model: ORG/NAME, a folder or a GGUF file."
        ),
    ],
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8000,
    admin_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="A second port for health and metrics, never behind TLS.")
    ] = None,
    schemas: Annotated[
        Path | None,
        typer.Option(help="The operator's schema file. It is watched, and replaces the manifest's schemas."),
    ] = None,
    release: Annotated[
        Path | None,
        typer.Option(help="The folder through which the operator tests a new revision, and lets it become ready."),
    ] = None,
    redis: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The Redis of the grammar cache. The default is TRUECAST_REDIS_URL."),
    ] = None,
) -> None:
    """Serve a model over an OpenAI-compatible API. Edits to a manifest's schemas apply as soon as they are saved."""
    logs.configure()
    faulthandler.enable(2)  # a library that crashes leaves no other trace
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if os.isatty(2) else "1")
    try:
        from truecast.server.defaults import default_resource, names_a_manifest
        from truecast.server.listening import bind
        from truecast.server.settings import read_settings

        settings = read_settings(
            Path(model) if names_a_manifest(model) else default_resource(model), schemas, redis, release
        )
        if schemas is None:  # a pod serves what its cluster has stored
            _refuse_ignored_settings(settings.resource.spec, has_keys=settings.keys is not None)
        if settings.disk_cache:
            os.umask(0o002)  # pods that share it may be different users of one group
        if settings.nodes.rank:
            from truecast.server.worker import run_worker

            return run_worker(settings)
        sockets = bind(host, port), bind(host, admin_port) if admin_port else None

        # This imports torch, which is slow, so mistakes in the settings are reported first.
        from truecast.server.lifecycle import run_until_signalled

        run_until_signalled(settings, *sockets)
    except ModuleNotFoundError as error:
        fail_for_missing_package(error)
    except StartError as error:
        report(error)
        raise typer.Exit(1) from None


def _refuse_ignored_settings(spec: ModelSpec, *, has_keys: bool) -> None:
    """Outside a cluster, API keys come from a variable, and a path that exists needs no ./ before it."""

    def located(name: str) -> str:
        return f"./{name}" if os.path.exists(name) else name  # noqa: PTH110 (Path raises on a long name)

    access = spec.access.model_copy(update={"api_keys_secret_name": "local"}) if has_keys else spec.access
    adapters = tuple(each.model_copy(update={"model": located(each.model)}) for each in spec.adapters)
    local = spec.model_copy(update={"model": located(spec.model), "adapters": adapters, "access": access})
    if messages := ignored_settings(local):
        raise StartError(Reason.CONFIG_INVALID, "; ".join(messages))

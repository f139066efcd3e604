"""Finds the settings of a model that the installation forbids."""

from truecast.spec.access import ServiceSettings
from truecast_operator.children.exposure import Exposure
from truecast_operator.children.model import Model
from truecast_operator.settings import Settings
from truecast_operator.status.findings import Finding


def forbidden_pod(model: Model, settings: Settings) -> Finding | None:
    if model.spec.trust_remote_code and not settings.allow_remote_code:
        cause = "does not run code that comes with a model"
        return _finding("RemoteCodeNotAllowed", cause, "spec.trustRemoteCode", "allowRemoteCode")
    if (fields := model.spec.pod.extensions) and not settings.allow_pod_extensions:
        listed = ", ".join(f"spec.pod.{name}" for name in fields)
        return _finding("PodExtensionsNotAllowed", "does not let a model add to its pods", listed, "allowPodExtensions")
    return None


def permitted_exposure(wanted: Exposure, settings: Settings) -> tuple[Exposure, Finding | None]:
    """Also returns why that is less than is wanted, if it is."""
    finding = None
    if wanted.route and not settings.allow_routes:
        finding = _finding("RouteNotAllowed", "gives a model no HTTPRoute", "spec.route", "allowRoutes")
        wanted = wanted.model_copy(update={"route": None})
    if wanted.service != ServiceSettings() and not settings.allow_service_settings:
        cause = "gives a model only a plain Service"
        finding = _finding("ServiceNotAllowed", cause, "spec.service", "allowServiceSettings")
        wanted = wanted.model_copy(update={"service": ServiceSettings()})
    return wanted, finding


def _finding(reason: str, cause: str, fields: str, value: str) -> Finding:
    return Finding(reason, f"This installation {cause}. Unset {fields}, or have the chart's runtime.{value} set.")

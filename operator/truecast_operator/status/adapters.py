"""Reads back whether the pods have loaded the adapters that they were given."""

import hashlib

from truecast.spec.adapters import adapters_file
from truecast.spec.status import AdapterState, AdapterStatus
from truecast_operator.children.keys import CONFIG_MAP
from truecast_operator.children.model import Model
from truecast_operator.children.volumes import adapters_text
from truecast_operator.status.facts import Observed
from truecast_operator.status.findings import shortened


def adapter_statuses(model: Model, observed: Observed) -> tuple[tuple[AdapterStatus, ...], bool]:
    """Also returns whether a ready pod has yet to read its list."""
    files, wanted = observed.children.get(CONFIG_MAP, {}).get("data", {}), _digest(adapters_text(model))
    given = [
        (_digest(text), pod.report) for pod in observed.ready_pods if (text := files.get(adapters_file(pod.revision)))
    ]
    is_loading = any(not report or report.adapters_digest != digest for digest, report in given)
    current = [report for _, report in given if report and report.adapters_digest == wanted]
    refusals = {name: shortened(cause) for report in current for name, cause in report.refused_adapters.items()}
    others = AdapterState.LOADED if current and len(current) == len(observed.ready_pods) else AdapterState.PENDING
    statuses = (
        AdapterStatus(name=name, state=AdapterState.FAILED if name in refusals else others, message=refusals.get(name))
        for name in (adapter.name for adapter in model.spec.adapters)
    )
    return tuple(statuses), is_loading


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

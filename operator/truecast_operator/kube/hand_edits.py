"""Undoing what somebody added to a child with kubectl.

Applying restores our own fields, but leaves one that another manager added: a variable, a second port. So we take such
fields over, and the next apply removes them. What controllers and webhooks add stays, or we would fight them for ever.
"""

import copy

from truecast_operator.kube.drift import APPLIED_ANNOTATION
from truecast_operator.kube.kinds import Object
from truecast_operator.names import MANAGER

_CONTENT = ("f:spec", "f:data")


def takeover_patch(live: Object) -> Object | None:
    """A merge patch that makes us the owner of the hand edits. None when there are none."""
    entries = copy.deepcopy(live["metadata"].get("managedFields", []))
    taken: Object = {}
    for entry in filter(_is_by_hand, entries):
        _merge(taken, _give_up_content(entry["fieldsV1"]))
    if not taken:
        return None
    ours = next((entry for entry in entries if (entry["manager"], entry["operation"]) == (MANAGER, "Apply")), None)
    if ours is None:
        ours = {"manager": MANAGER, "operation": "Apply", "apiVersion": live["apiVersion"], "fieldsType": "FieldsV1"}
        entries.append(ours)
    _merge(ours.setdefault("fieldsV1", {}), taken)
    return {
        "metadata": {
            "resourceVersion": live["metadata"]["resourceVersion"],
            "managedFields": [entry for entry in entries if entry["fieldsV1"]],
            "annotations": {APPLIED_ANNOTATION: None},  # so that the apply follows even if we crash first
        }
    }


def _is_by_hand(entry: Object) -> bool:
    manager = entry["manager"]
    # `kubectl rollout restart` is a fair way to ask for new pods.
    return manager.startswith("kubectl") and manager != "kubectl-rollout" and not entry.get("subresource")


def _give_up_content(fields: Object) -> Object:
    content = {part: fields.pop(part) for part in _CONTENT if part in fields}
    if "f:replicas" in content.get("f:spec", {}):  # it may be a scaler's, and applying without it would reset it
        fields["f:spec"] = {"f:replicas": content["f:spec"].pop("f:replicas")}
    return {part: owned for part, owned in content.items() if owned}


def _merge(into: Object, fields: Object) -> None:
    for path, within in fields.items():
        _merge(into.setdefault(path, {}), within)

"""Reads the chat template that the spec names.

Its text is copied into the revision. So an edit of the ConfigMap is rolled out and tested like any other change, and
the pods of one revision never differ.
"""

import json
from collections.abc import Mapping
from dataclasses import replace

from truecast_operator.children.model import Model
from truecast_operator.kube.kinds import Object
from truecast_operator.status.findings import Finding

# The history holds ten revisions, as JSON, in a ConfigMap of at most 1 MiB.
MAX_CHAT_TEMPLATE_BYTES = 64 << 10


def with_chat_template(model: Model, config_maps: Mapping[str, Object | None]) -> Model:
    if (reference := model.spec.serving.chat_template_ref) is None:
        return model
    return replace(model, chat_template=(config_maps.get(reference.name) or {}).get("data", {}).get(reference.key))


def unusable_chat_template(model: Model) -> Finding | None:
    if (reference := model.spec.serving.chat_template_ref) is None:
        return None
    place = f"ConfigMap {reference.name} with the key {reference.key}"
    if model.chat_template is None:
        return Finding("ConfigMapMissing", f"There is no {place}. Create it, or correct spec.serving.chatTemplateRef.")
    if len(json.dumps(model.chat_template)) > MAX_CHAT_TEMPLATE_BYTES:
        cause = f"The chat template in the {place} is larger than {MAX_CHAT_TEMPLATE_BYTES >> 10} KiB"
        return Finding("ChatTemplateTooLarge", f"{cause}. Shorten it, or put it in the model's folder.")
    return None

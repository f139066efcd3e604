"""The files that each revision's pods read beside the schemas. They change without a restart."""

from truecast.spec.adapters import adapters_file
from truecast.spec.release import RevisionFile, revision_file
from truecast.spec.serving import KEY_LIMITS_FILE, KeyLimitSet
from truecast_operator.children.keys import CONFIG_MAP
from truecast_operator.children.model import Model
from truecast_operator.children.pod import adapter_claims_of
from truecast_operator.children.volumes import adapters_text
from truecast_operator.rollout.state import Rollout
from truecast_operator.status.facts import Observed


def adapter_lists(model: Model, observed: Observed, rollout: Rollout, *, follows_the_spec: bool) -> dict[str, str]:
    """By revision. Earlier ones keep their own lists, because the spec's adapters may be for another base model."""
    live = observed.children.get(CONFIG_MAP, {}).get("data", {})
    names = rollout.history.in_use(observed.pods)
    lists = {name: live[adapters_file(name)] for name in names if adapters_file(name) in live}
    if follows_the_spec and adapter_claims_of((first := rollout.history.revisions[0]).template) is not None:
        lists[first.name] = adapters_text(model)
    return lists


def key_limits_file(model: Model, observed: Observed, *, follows_the_spec: bool) -> dict[str, str]:
    """All revisions share it, so that a new limit does not wait for a rollout."""
    live = observed.children.get(CONFIG_MAP, {}).get("data", {}).get(KEY_LIMITS_FILE)
    wanted = KeyLimitSet(keyLimits=model.spec.serving.key_limits).model_dump_json(by_alias=True, exclude_none=True)
    # Pods with keys keep their limits while an edit that removes the keys is rolled out.
    text = wanted if follows_the_spec and model.spec.access.api_keys_secret_name else live
    return {KEY_LIMITS_FILE: text} if text else {}


def revision_files(
    observed: Observed, rollout: Rollout, adapters: dict[str, str], private_metrics: bool
) -> dict[str, str]:
    files = {adapters_file(name): text for name, text in adapters.items()}
    names = rollout.history.in_use(observed.pods)
    for each in rollout.history.revisions:
        if each.name in names:
            weights = dict(sorted(((each.weights or {}) | (each.adapter_weights or {})).items()))
            file = RevisionFile(weights=weights, private_metrics=private_metrics)
            files[revision_file(each.name)] = file.model_dump_json(by_alias=True)
    return files

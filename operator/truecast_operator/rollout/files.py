"""The files that each revision's pods read beside the schemas. They change without a restart."""

import contextlib

from pydantic import ValidationError

from truecast.spec.adapters import adapters_file
from truecast.spec.release import RevisionFile, revision_file
from truecast.spec.serving import KEY_LIMITS_FILE, KeyLimitSet
from truecast_operator.children.keys import CONFIG_MAP
from truecast_operator.children.model import Model
from truecast_operator.children.pod import adapter_claims_of
from truecast_operator.children.volumes import Protection, adapters_text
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


def key_limits_file(model: Model, observed: Observed, rollout: Rollout, *, follows_the_spec: bool) -> dict[str, str]:
    """All revisions share it, so that a new limit does not wait for a rollout."""
    live = observed.children.get(CONFIG_MAP, {}).get("data", {}).get(KEY_LIMITS_FILE)
    secret = model.spec.access.api_keys_secret_name
    if not (follows_the_spec and secret):  # pods with keys keep their limits while an edit removes the keys
        return {KEY_LIMITS_FILE: live} if live else {}
    limits = model.spec.serving.key_limits
    if live and _key_secrets(observed, rollout) - {secret}:  # some pods accept keys that the spec no longer knows
        with contextlib.suppress(ValidationError):
            limits = (*KeyLimitSet.model_validate_json(live).key_limits, *limits)
    wanted = KeyLimitSet(keyLimits=tuple({each.name: each for each in limits}.values()))
    return {KEY_LIMITS_FILE: wanted.model_dump_json(by_alias=True, exclude_none=True)}


def _key_secrets(observed: Observed, rollout: Rollout) -> set[str]:
    """Those of the pods, and of the revision that a failed rollout goes back to."""
    released = rollout.history.released
    pods = (*(pod.item for pod in (*observed.pods, *observed.stopping_pods)), released.template if released else None)
    return {keys for pod in pods if pod and (keys := Protection.of_pod(pod).keys)}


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

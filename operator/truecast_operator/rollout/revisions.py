"""Finds the revision that the spec asks for, and records what the pods show about each revision."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pydantic import ValidationError

from truecast.spec.adapters import adapters_file
from truecast.spec.serving import Serving
from truecast.spec.status import FAILED_OUTCOMES, RevisionOutcome
from truecast_operator.children.keys import CONFIG_MAP
from truecast_operator.children.model import Model
from truecast_operator.children.pod import adapter_claims_of, pod_template, runtime_spec_of
from truecast_operator.children.volumes import (
    Protection,
    adapter_sources,
    adapters_text,
    listed_adapters,
    waits_for_release,
)
from truecast_operator.kube.kinds import Object
from truecast_operator.rollout.history import History, Revision, RuntimeChoice, new_revision
from truecast_operator.settings import NodeCacheValues, Settings
from truecast_operator.status.facts import Observed
from truecast_operator.status.pods import Pod, PodState

_CLAIM_FAULTS = ("ClaimMissing", "ClaimUnbound", "MountFailed")


def find_revision(model: Model, history: History, observed: Observed, *, tests_an_edit: bool) -> Revision | None:
    """Returns the stored revision that fits the spec, so that going back restores exactly what ran."""
    serving = {history.released_name, *_ready_revisions(observed.pods)}
    for revision in _candidates(model, history, observed.pods):
        if revision.template is None or _has_other_tested_adapter(model, revision, observed):
            continue
        is_gated = waits_for_release(revision.template)
        if tests_an_edit and not is_gated:
            continue
        if revision.name in serving or (revision is history.revisions[0] and revision.approved):
            return revision
        publishes_metrics = revision.is_from_earlier_release and history.exposure and history.exposure.is_external
        if (is_gated or not model.tests_releases) and not (publishes_metrics and revision is not history.revisions[0]):
            return revision
    return None


def _has_other_tested_adapter(model: Model, revision: Revision, observed: Observed) -> bool:
    name = model.spec.acceptance and model.spec.acceptance.adapter
    text = observed.children.get(CONFIG_MAP, {}).get("data", {}).get(adapters_file(revision.name))
    if not (name and text):
        return False
    return next(each for each in listed_adapters(adapters_text(model)) if each.name == name) not in listed_adapters(
        text
    )


def _candidates(model: Model, history: History, pods: Sequence[Pod]) -> Iterator[Revision]:
    current = [*history.revisions[:1], *filter(None, [history.released])]
    current = [each for each in current if each.has_served or not each.is_upgrade]  # no spec has asked for that one
    yield from (each for each in current[::-1] if each.is_made_from(model))
    # Pods that have room for the adapters are kept, unless they cannot start for the claim of one that is removed.
    if not any(pod.fault and pod.fault.reason in _CLAIM_FAULTS for pod in pods):
        for each in current:
            if each.template and each.is_made_from(_with_room_of(model, each.template)):
                yield each
    yield from (each for each in history.revisions if each.has_served and each.is_made_from(model))


def _with_room_of(model: Model, template: Object) -> Model:
    claims = adapter_claims_of(template)
    has_room = claims is not None and set(claims) >= set(model.adapter_claims or ())
    return replace(model, kept_adapter_claims=claims) if has_room else model


def is_up_to_date(model: Model, revision: Revision, settings: Settings) -> bool:
    """Labels, adapters, key limits and tests can change without new pods, and make none out of date."""
    if (template := revision.template) is None:
        return True
    model = _with_room_of(revision.as_started(model), template)
    newest = pod_template(replace(model, is_gated=waits_for_release(template)), settings)
    return bool(
        (newest["spec"], newest["metadata"]["annotations"]) == (template["spec"], template["metadata"]["annotations"])
    )


def as_served(model: Model, revision: Revision | None) -> Model:
    """Describes the model to its proxies, which must match the pods that serve and not those of the spec."""
    if revision is None or revision.template is None:
        return model
    changes: Object = {"model": revision.model, "served_names": revision.served_names or ()}
    with contextlib.suppress(ValidationError):  # a newer release has made the revision
        changes["serving"] = Serving.model_validate(runtime_spec_of(revision.template).get("serving", {}))
    return Protection.of_pod(revision.template).applied_to(replace(model, spec=model.spec.model_copy(update=changes)))


def ask_for(model: Model, history: History, found: Revision | None, settings: Settings, now: str) -> History:
    """Puts the spec's revision first. Unless it is the released one, a revision that comes back is tested again."""
    if found is None:
        made = _on_the_released_runtime(model, history.released, settings, now)
        last = next(iter(history.revisions), None)
        if last and last.is_made_from(model) and last.outcome in FAILED_OUTCOMES and last.template is None:
            # Only the status remembers this failure, and the revision must not start again because of that.
            made = made.changed(**last.model_dump(include={"outcome", "time", "message", "failed_criteria"}))
        # A revision that cannot be tested or used as it is gets a successor with the same weights.
        same = (each.weights for each in history.revisions if each.has_served and each.is_made_from(model))
        return history.led_by(made.changed(weights=next(same, None)))
    is_continued = found is history.revisions[0] and found.outcome in (RevisionOutcome.TESTING, *FAILED_OUTCOMES)
    found = found.changed(runtime_choice=RuntimeChoice.of(model))
    if is_continued or found.name == history.released_name:
        return history.led_by(found)
    fresh = dict.fromkeys(("message", "passed_test", "failed_criteria", "fallback"))
    asked_again = {"outcome": RevisionOutcome.TESTING, "time": now, "generation": model.generation, "approved": False}
    return history.led_by(found.changed(**fresh, **asked_again))


def _on_the_released_runtime(model: Model, released: Revision | None, settings: Settings, now: str) -> Revision:
    """Makes the revision for an edit. It gets the chart's image only if the edit asks for another runtime."""
    wanted, images, is_earlier = RuntimeChoice.of(model), settings.runtime_images, False
    if released and wanted.image_key:
        has_that_image = _repository(released.image) == _repository(images[wanted.image_key])
        before = released.runtime_choice or RuntimeChoice(imageKey=wanted.image_key if has_that_image else None)
        if wanted.image_key == before.image_key and wanted.upgrade_request in (None, before.upgrade_request):
            images, is_earlier = images | {wanted.image_key: released.image}, released.is_from_earlier_release
    node_cache = NodeCacheValues() if is_earlier else settings.node_cache  # that runtime would never prune it
    template = pod_template(model, settings.model_copy(update={"runtime_images": images, "node_cache": node_cache}))
    return new_revision(model, template, now).changed(runtime_choice=wanted, is_from_earlier_release=is_earlier)


def _repository(image: str) -> str:
    return re.sub(r"(:[^:/@]+)?(@.*)?$", "", image)


def record_pods(history: History, pods: Sequence[Pod], now: str) -> History:
    """A revision is released once one of its pods is ready, and pinned to the weights that its first pod loaded."""
    ready = _ready_revisions(pods)

    def recorded(revision: Revision) -> Revision:
        reports = [pod.report for pod in pods if pod.revision == revision.name and pod.report]
        weights = revision.weights or next((each.weights for each in reports if each.weights), None)
        loaded = [each.key_limits_digest is None for each in reports if each.phase is None]
        revision = revision.changed(weights=weights, has_fixed_key_limits=revision.has_fixed_key_limits or any(loaded))
        if revision.name in ready and revision.outcome is not RevisionOutcome.RELEASED:
            released = {"outcome": RevisionOutcome.RELEASED, "time": now, "failed_criteria": None}
            return revision.changed(**released, approved=True, has_served=True)
        return revision

    newest = next((each.name for each in history.revisions if each.name in ready and each.template), None)
    history = history.having(map(recorded, history.revisions))
    return history.model_copy(update={"released_name": newest or history.released_name})


def pin_adapters(history: History, pods: Sequence[Pod], files: Mapping[str, str]) -> History:
    """`files` has each revision's list of adapters. One that leaves its list is no longer pinned."""

    def pinned(revision: Revision) -> Revision:
        if revision.name not in files:
            return revision
        reports = [pod.report for pod in pods if pod.revision == revision.name and pod.report]
        versions = {source: version for each in reports for source, version in each.adapter_weights.items()}
        versions |= revision.adapter_weights or {}
        kept = {source: versions[source] for source in adapter_sources(files[revision.name]) if source in versions}
        return revision.changed(adapter_weights=kept or None)

    return history.having(map(pinned, history.revisions))


def supersede(history: History, running: Revision | None, now: str) -> History:
    """Ends the test of every revision but the one that goes on running."""

    def ended(revision: Revision) -> Revision:
        if revision.outcome is not RevisionOutcome.TESTING or (running and revision.name == running.name):
            return revision
        outcome = RevisionOutcome.RELEASED if revision.has_served else RevisionOutcome.SUPERSEDED
        return revision.changed(outcome=outcome, time=now)

    return history.having(map(ended, history.revisions))


def _ready_revisions(pods: Sequence[Pod]) -> set[str]:
    return {pod.revision for pod in pods if pod.state is PodState.READY}

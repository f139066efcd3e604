"""Reconciles one model. Every event, whatever its kind, results in this same reconcile."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import aiohttp
from pydantic import ValidationError

from truecast.spec.exposure import exposure_warnings
from truecast.spec.ignored import ignored_settings
from truecast.spec.manifest import format_validation_error
from truecast.spec.resource import ModelSpec
from truecast.spec.schemas import DeclaredSchema
from truecast.spec.status import RolloutState, SchemaStatus
from truecast_operator.children.keys import (
    CONFIG_MAP,
    HISTORY,
    LEADER_WORKER_SET,
    NEEDED_BY_PODS,
    PODS,
    SECRET,
    WORKLOADS,
    ChildKey,
)
from truecast_operator.children.model import Model
from truecast_operator.children.shared_endpoint import shared_url
from truecast_operator.children.volumes import needed_secrets
from truecast_operator.kube import kinds
from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.kinds import (
    EVENT,
    STRUCTURED_MODEL,
    TIME_FORMAT,
    Key,
    Object,
    Reference,
    condition_of,
    key_of,
)
from truecast_operator.names import SHARED_ENDPOINT
from truecast_operator.reconcile.act import act, failure
from truecast_operator.reconcile.desired import Desired, desired_state, operating_spec
from truecast_operator.reconcile.observe import observe, other_routes, secret_versions
from truecast_operator.reconcile.plan import plan
from truecast_operator.reconcile.routes import claims_more, route_verdict
from truecast_operator.reconcile.shared_endpoint import SharedEndpoints
from truecast_operator.rollout.chat_template import with_chat_template
from truecast_operator.rollout.criteria import criteria
from truecast_operator.rollout.history import History, read_history
from truecast_operator.rollout.upgrade import UpgradeState
from truecast_operator.rollout.waves import Standing, Waves
from truecast_operator.scaling.autoscaler import Target, target
from truecast_operator.schemas.checker import SchemaChecker
from truecast_operator.schemas.selection import (
    Selection,
    delivery,
    last_good,
    referenced_names,
    resolved,
    select,
    served,
)
from truecast_operator.settings import Settings
from truecast_operator.status.adapters import adapter_statuses
from truecast_operator.status.facts import UP_TO_DATE, Observed, Outcome
from truecast_operator.status.faults import is_being_created
from truecast_operator.status.findings import Finding, sentences
from truecast_operator.status.gauges import ModelGauges
from truecast_operator.status.pods import PodState
from truecast_operator.status.report import report

# Requeue delays for changes that no watch reports: a pod's Events and /readyz, a conflicting object, a quota.
SCHEMA_POLL_SECONDS = 1.0
RELEASE_POLL_SECONDS = 2.0
RECHECK_SECONDS = 4.0
RETRY_SECONDS = 30.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Reconciler:
    api: Api
    http: aiohttp.ClientSession
    checker: SchemaChecker
    follow: Callable[[Key, Collection[Reference]], None]
    """Registers the other people's objects whose changes must trigger a reconcile of the model."""

    track: Callable[[Key, Target | None], None]
    """Gives the built-in autoscaler a model's current state. None stops it from scaling the model."""

    shared_endpoints: SharedEndpoints
    gauges: ModelGauges
    settings: Settings
    waves: Waves = field(default_factory=Waves)

    claiming_routes: asyncio.Lock = field(default_factory=asyncio.Lock)
    """It keeps two models that are applied together from both getting one host name."""

    async def reconcile(self, key: Key) -> float | None:
        """Returns the seconds after which to reconcile again even without an event, or None."""
        # A model may have the shared endpoint's name, and then both have this key.
        endpoint_delay = await self.shared_endpoints.reconcile(key.namespace) if key.name == SHARED_ENDPOINT else None
        resource = await self.api.get(STRUCTURED_MODEL, key)
        if resource is None or "deletionTimestamp" in resource["metadata"]:
            self.checker.forget(key)  # the garbage collector removes the children
            self.follow(key, ())
            self.track(key, None)
            self.gauges.forget(key)
            # A finalizer may keep it for long, and no turn is given while a model that exists has no standing.
            self.waves.report(key, Standing(UP_TO_DATE.reason) if resource else None)
            self.shared_endpoints.leave(key)
            return endpoint_delay

        observed = await observe(self.api, self.http, resource)
        invalid = None
        try:
            spec: ModelSpec | None = ModelSpec.model_validate(resource["spec"])
        except ValidationError as error:
            invalid = Finding(
                "InvalidSpec",
                f"The pods are not updated until this is corrected: {format_validation_error(error, ModelSpec)}",
            )
            spec = operating_spec(resource["spec"])
        if spec is None:
            self.track(key, None)
            self.shared_endpoints.leave(key)
            names = tuple(schema.name for schema in served(observed))
            stopped = Outcome(served_schemas=names, schema_problem=invalid, pod_blocker=invalid, scaling_stopped=True)
            if (before := condition_of(resource, "UpToDate")).get("reason") == UpgradeState.FAILED:
                stopped = replace(stopped, upgrade=Finding(UpgradeState.FAILED, before["message"]))
            self.waves.report(key, Standing(stopped.upgrade.reason))
            await self._publish(observed, stopped)
            return None

        model = Model.of(resource, spec)
        async with self.claiming_routes if claims_more(model, observed) else contextlib.nullcontext():
            observed, outcome, errors = await self._converge(model, observed, invalid)
        await self._publish(observed, outcome)
        if transient := next((each for each in errors.values() if not each.is_refusal), None):
            raise transient  # the queue retries with back-off
        return _requeue_delay(observed, outcome, errors)

    async def _converge(
        self, model: Model, observed: Observed, invalid: Finding | None
    ) -> tuple[Observed, Outcome, Mapping[ChildKey, ApiError]]:
        now = _now()
        history = read_history(model, observed, now)
        observed, config_maps = await self._read_references(model, observed, history)
        model = with_chat_template(model, config_maps)
        schemas = [resolved(schema, config_maps) for schema in model.spec.schemas]
        statuses, selection = ((), Selection(None, invalid)) if invalid else self._select(model, schemas, observed)
        secret = await self.api.get(SECRET.kind, SECRET.of(model.key))
        judged_by = criteria(model, config_maps, selection.text, last_good(observed), history)
        has_turn = self.waves.has_turn(model.key)
        desired = desired_state(
            model, observed, history, secret, selection, self.settings, judged_by, now, invalid, has_turn=has_turn
        )
        self.waves.report(model.key, Standing(desired.upgrade.reason, model.tests_releases))
        observed, errors = await act(self.api, plan(model, desired, observed, secret), observed)
        rollout = desired.rollout.report if desired.rollout and HISTORY not in errors else None
        self.track(model.key, target(model, observed, needs_a_pod=bool(rollout and rollout.needs_a_pod)))
        shared_endpoint, unshared = await self._share(observed, desired)

        selection = replace(selection, text=desired.schemas_text)
        failures = {child: failure(child.kind, error) for child, error in errors.items()}
        if undelivered := desired.other_blocker if CONFIG_MAP in observed.foreign else failures.get(CONFIG_MAP):
            selection = Selection(None, selection.problem or undelivered)
        delivered = delivery(statuses, selection, observed.reports)
        needed = (HISTORY, *WORKLOADS) if observed.workload else NEEDED_BY_PODS
        given = {schema.name: schema for schema in served(observed)}
        adapters, adapters_loading = adapter_statuses(model, observed)
        route = route_verdict(observed)
        blockers = (desired.other_blocker, *failures.values(), unshared, route if route and route.warning else None)
        outcome = Outcome(
            schemas=delivered.statuses,
            served_schemas=tuple(given),
            held_back=frozenset(schema.name for schema in schemas if given.get(schema.name) != schema),
            config_map_versions={
                name: each["metadata"]["resourceVersion"] for name, each in config_maps.items() if each
            },
            schemas_loading=delivered.loading and not model.spec.paused,
            schema_problem=selection.problem,
            pod_blocker=desired.pod_blocker or next((failures[child] for child in needed if child in failures), None),
            other_blocker=max(filter(None, blockers), key=lambda each: each.warning, default=None),
            notice=_ignored(model) or route,
            spec_warnings=tuple(Finding("NoApiKeys", sentences(each)) for each in exposure_warnings(model.spec)),
            upgrade=desired.upgrade,
            rollout=rollout,
            shared_endpoint=shared_endpoint,
            adapters=adapters,
            adapters_loading=adapters_loading,
        )
        return observed, outcome, errors

    async def _share(self, observed: Observed, desired: Desired) -> tuple[str | None, Finding | None]:
        """Returns the URL of the shared endpoint if the model is part of it, and what blocks that."""
        key, before = key_of(observed.resource), observed.status.shared_endpoint
        exposure = desired.rollout and desired.rollout.history.exposure
        is_shared = (
            exposure.shared_endpoint if exposure else bool(before and observed.resource["spec"].get("sharedEndpoint"))
        )
        if not is_shared:
            self.shared_endpoints.leave(key)
            return None, None
        problem = await self.shared_endpoints.join(observed.resource)
        is_foreign = problem and problem.reason == "NameConflict"
        return None if is_foreign else shared_url(key.namespace), problem

    async def _read_references(
        self, model: Model, observed: Observed, history: History
    ) -> tuple[Observed, dict[str, Object | None]]:
        """Adds what is known of other people's objects, and also returns the ConfigMaps that the spec names."""
        namespace, template = model.key.namespace, history.released and history.released.template
        config_maps = referenced_names(model.spec.schemas)
        if acceptance := model.spec.acceptance:
            config_maps.add(acceptance.cases_ref.name)
        if chat_template := model.spec.serving.chat_template_ref:
            config_maps.add(chat_template.name)
        secrets = needed_secrets(template) if template and self.settings.watch_secrets else set()
        references = [
            *(Reference(kinds.CONFIG_MAP, namespace, name) for name in config_maps),
            *(Reference(kinds.SECRET, namespace, name) for name in secrets),
        ]
        if model.spec.nodes > 1 or LEADER_WORKER_SET in observed.children:
            references.append(Reference(kinds.NETWORK_POLICY, namespace, None))
        self.follow(model.key, references)
        observed = replace(
            observed,
            secret_versions=await secret_versions(self.api, namespace, secrets),
            other_routes=await other_routes(self.api, observed, self.settings.scopes),
        )
        return observed, {name: await self.api.get(kinds.CONFIG_MAP, Key(namespace, name)) for name in config_maps}

    def _select(
        self, model: Model, schemas: list[DeclaredSchema], observed: Observed
    ) -> tuple[tuple[SchemaStatus, ...], Selection]:
        recorded = observed.status.schemas or ()
        statuses = self.checker.statuses(model.key, schemas, model.spec.serving.style, recorded, served(observed))
        return statuses, select(schemas, statuses, observed)

    async def _publish(self, observed: Observed, outcome: Outcome) -> None:
        new = report(observed, outcome, _now())
        self.gauges.update(key_of(observed.resource), observed, new.status)
        # Posted before the status, so that a crash in between repeats an Event instead of losing it.
        for event in new.events:
            await self._post_event(event)
        if new.status != observed.resource.get("status"):
            await self.api.set_status(STRUCTURED_MODEL, observed.resource, new.status)

    async def _post_event(self, event: Object) -> None:
        try:
            await self.api.create(EVENT, event)
        except ApiError as error:
            logger.warning("cannot post an Event", extra={"reason": event["reason"], "error": str(error)})


def _now() -> str:
    return datetime.now(UTC).strftime(TIME_FORMAT)


def _ignored(model: Model) -> Finding | None:
    """The API server refuses these settings now, but a resource that was stored earlier can have them."""
    causes = ignored_settings(model.spec)
    return Finding("SettingIgnored", sentences("Some settings have no effect", *causes)) if causes else None


def _requeue_delay(observed: Observed, outcome: Outcome, errors: Mapping[ChildKey, ApiError]) -> float | None:
    reasons = {blocker.reason for blocker in (outcome.pod_blocker, outcome.other_blocker) if blocker}
    if (outcome.schemas_loading or observed.awaits_key_limits) and PODS not in errors:
        return SCHEMA_POLL_SECONDS
    is_tested = outcome.rollout and outcome.rollout.state in (RolloutState.CANARY, RolloutState.TESTING_SCHEMA)
    if (is_tested and observed.pods) or observed.pods_in(PodState.HELD):
        return RELEASE_POLL_SECONDS
    if (
        any(is_being_created(pod.item) for pod in (*observed.pods, *observed.workers))
        or observed.pods_in(PodState.LOADING)
        or outcome.adapters_loading
        or reasons & {"NameConflict", "ChildUnreadable", "AwaitingProtection"}
    ):
        return RECHECK_SECONDS
    if outcome.upgrade.reason == UpgradeState.UPGRADING:  # no event says that a fault has lasted too long
        return RECHECK_SECONDS
    may_pass = reasons & {"ChildRejected", "RouteConflict"} or any(each.message for each in outcome.adapters)
    return RETRY_SECONDS if may_pass or observed.unreadable or None in observed.reports else None

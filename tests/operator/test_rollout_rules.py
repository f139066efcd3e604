"""The rules that hold through any sequence of edits, reverts, upgrades, failures and restarts of the operator."""

import contextlib
import os
import random

import pytest

from tests.operator.simulation import CrashError, Simulation
from tests.operator.support import KEY, settings
from truecast_operator.children import keys
from truecast_operator.children.volumes import Protection
from truecast_operator.names import ABORT_ANNOTATION, PROMOTE_ANNOTATION, ROUTER_COMPONENT, UPGRADE_ANNOTATION
from truecast_operator.rollout.waves import Waves

pytestmark = pytest.mark.slow

SEEDS = int(os.environ.get("TRUECAST_TEST_SEEDS", "32"))
STEPS = 70

ACCEPTANCE = {"acceptance": {"schema": "order", "casesRef": {"name": "cases"}}}
CANARY = {"canary": {"steps": [50], "stepSeconds": 2, "minRequests": 5, "maxWaitSeconds": 200}}
GATES = ({}, ACCEPTANCE, CANARY, ACCEPTANCE | CANARY)
SIZES = (
    {"replicas": 1},
    {"replicas": 3},
    {"replicas": 2, "rolloutStrategy": "ReplaceFirst"},
    {"autoscaling": {"minReplicas": 0, "maxReplicas": 1}},
)
PEERS = [{"podSelector": {"matchLabels": {"team": "a"}}}]
CLOSED = {"access": {"allowFrom": PEERS}, "service": None, "route": None}


def schemas(title):
    return [{"name": "order", "jsonSchema": f'{{"title": "{title}"}}'}]


class Checked(Simulation):
    """No spec of these runs opens a way to the model unless it also has keys."""

    def __init__(self, monkeypatch, seed):
        self.random = random.Random(seed)
        self.gate, size = GATES[seed % len(GATES)], SIZES[seed // len(GATES) % len(SIZES)]
        super().__init__(
            monkeypatch,
            self.random.choice((size.get("replicas", 1) + 2, 9)),
            schemas=schemas("first"),
            **CLOSED,
            **size,
            **self.gate,
        )
        self.specs, self.ways_in, self.templates, self.weights = [self.spec], set(), {}, {}
        self.passed, self.compared = set(), set()
        self.after_write, self.before_stop = self.check_exposure, self.check_stop

    def check_stop(self, pod):
        """A ready pod is never stopped before its replacement is ready."""
        deployment = self.child(keys.DEPLOYMENT)
        if pod in self.serving and self.spec.get("rolloutStrategy") != "ReplaceFirst":
            assert deployment and len(self.serving) > deployment["spec"]["replicas"]

    def check_exposure(self):
        """No pod without the spec's keys is reachable more widely than before."""
        service = self.child(keys.SERVICE)
        ways = {
            "external": service and service["spec"]["type"] != "ClusterIP",
            "route": self.child(keys.HTTP_ROUTE),
            "any peer": self.child(keys.DEPLOYMENT) and not self.child(keys.NETWORK_POLICY),
        }
        before, self.ways_in = self.ways_in, {way for way, is_open in ways.items() if is_open}
        servers = [pod for pod in self.pods if pod.stage == "ready" and ROUTER_COMPONENT not in pod.owner]
        given = {Protection.of_pod(pod.template).keys for pod in servers}
        assert not (self.ways_in and None in given)
        if self.ways_in - before:
            assert given <= {self.spec["access"]["apiKeysSecretName"]}

    def check_tests(self):
        """No untested revision gets traffic, and a revision's name always stands for the same pods."""
        for pod in self.model_pods:
            if "acceptance" in self.gate and (pod.stage == "ready" or pod.requests):
                assert pod.revision in self.passed and "wrong" not in pod.model + pod.image + self.schemas
            if "canary" in self.gate and pod.stage == "ready":
                assert pod.revision in self.compared
            assert self.templates.setdefault(pod.revision, pod.template) == pod.template
        for revision in self.status["revisions"]:
            if revision["outcome"] == "Released":
                assert revision["name"] in self.weights
        for pod in self.serving:
            assert self.weights[pod.revision] == pod.weights

    def run_kubelet(self):
        super().run_kubelet()
        self.passed |= {pod.revision for pod in self.model_pods if pod.result and pod.result.passed}
        self.compared |= {pod.revision for pod in self.model_pods if pod.requests and pod.stage == "held"}
        for pod in self.serving:
            self.weights.setdefault(pod.revision, pod.weights)
        self.check_exposure()

    def act(self):
        """Does one thing that a user, the chart or the cluster may do."""
        choose, number = self.random.choice, self.random.randrange(1000)
        newest = self.status["revisions"][0]["name"]
        opened = {
            "service": choose((None, {"type": "NodePort"})),
            "route": choose((None, {"parentRefs": [{"name": "a"}]})),
        }
        with_keys = {"access": {"apiKeysSecretName": choose(("keys", "keys", "other-keys", "misspelt"))}} | opened

        def edit(**changes):
            self.edit(**changes)
            self.specs.append(self.spec)

        def revert():
            self.spec = choose(self.specs[-3:])
            self.edit()

        def upgrade_chart():
            at_once, image = choose((0, 1, 1)), f"tensorrt:{choose(('', '', 'wrong-'))}{number}"
            images = {"runtime_images": {"tensorrt": image}, "operator_image": f"operator:{number}"}
            self.settings, self.waves = (
                settings(max_concurrent_upgrades=at_once, **images),
                Waves(at_once, lambda: [KEY]),
            )

        def promote():
            self.compared.add(newest)
            self.annotate(PROMOTE_ANNOTATION, newest)

        def with_a_pod(action):
            return lambda: self.model_pods and action(choose(self.model_pods))

        choose(
            (
                *[lambda: edit(model=f"org/{choose(('good', 'good', 'broken', 'wrong'))}-{number % 3}")] * 3,
                *[lambda: edit(**choose((with_keys, with_keys, CLOSED)))] * 2,
                lambda: edit(schemas=schemas(choose(("second", "third", "wrong")))),
                *[revert] * 3,
                lambda: edit(suspend=choose((True, None, None))),
                lambda: self.resource["metadata"]["labels"].update(team=str(number)),
                *[upgrade_chart] * 2,
                lambda: self.annotate(UPGRADE_ANNOTATION, str(number)),
                promote,
                lambda: self.annotate(ABORT_ANNOTATION, newest),
                lambda: setattr(self, "branch", f"commit-{number}"),
                lambda: setattr(self, "has_traffic", choose((True, True, False))),
                with_a_pod(self.evict),
                with_a_pod(lambda pod: pod.stage in ("ready", "held") and setattr(pod, "stage", "crashed")),
                *[lambda: self.autoscale(choose((0, 1)))] * 2,
                *[lambda: setattr(self, "writes_left", number % 5)] * 2,
            )
        )()


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_the_rules_hold_and_a_good_spec_always_rolls_out(monkeypatch, seed):
    world = Checked(monkeypatch, seed)
    assert await world.settle(12) == "RolledOut"
    world.compared = {pod.revision for pod in world.serving}  # the first revision has nothing to be compared with
    for _ in range(STEPS):
        if world.random.random() < 0.35:
            world.act()
        with contextlib.suppress(CrashError):
            await world.reconcile()
        for step in (world.run_controllers, world.run_kubelet):
            if world.random.random() < 0.85:
                step()
        world.check_tests()

    world.writes_left, world.has_traffic = None, True
    world.settings = world.settings.model_copy(update={"runtime_images": {"tensorrt": "tensorrt:last"}})
    world.annotate(UPGRADE_ANNOTATION, "last")
    world.edit(
        suspend=None,
        model="org/last",
        schemas=schemas("last"),
        access={"apiKeysSecretName": "keys"},
        service={"type": "NodePort"},
    )
    for _ in range(45):
        world.autoscale(1)
        await world.settle(1)
        world.check_tests()
    assert [world.reason(each) for each in ("Ready", "RolledOut")] == ["Serving", "RolledOut"]
    assert ({pod.model for pod in world.model_pods}, "last" in world.schemas) == ({"org/last"}, True)
    assert "external" in world.ways_in

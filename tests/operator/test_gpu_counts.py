"""The GPUs that the status and the metrics give for a model."""

import pytest

from tests.operator.support import KEY, NOW, model, pod, running
from truecast_operator.children.volumes import MANIFEST_ANNOTATION
from truecast_operator.status.facts import Outcome
from truecast_operator.status.gauges import ModelGauges
from truecast_operator.status.pods import Pod
from truecast_operator.status.report import report


def counts(observed, idle_pods=()):
    status, gauges = report(observed, Outcome(), NOW).status, ModelGauges()
    gauges.update(KEY, observed, status)
    gauges.idle_pods = idle_pods
    values = {family.name: family.samples[0].value for family in gauges.collect() if family.samples}
    assert status["gpus"] == values["truecast_model_held_gpus"]
    return [values[f"truecast_model_{kind}_gpus"] for kind in ("held", "desired", "idle")]


@pytest.mark.parametrize(
    ("spec", "gpus"),
    [
        ({}, 1),
        ({"gpus": 4}, 4),
        ({"engine": "Transformers"}, 0),
        ({"gpus": 2, "gpuClaimTemplateName": "pair"}, 2),
        ({"gpuResource": "nvidia.com/mig-3g.40gb"}, 1),
    ],
)
def test_a_pod_holds_its_gpus_however_it_asks_for_them(spec, gpus):
    assert counts(running(model(**spec)), ["pod"]) == [gpus] * 3
    assert counts(running(model(**spec))) == [gpus, gpus, 0]


def test_old_and_stopping_pods_hold_their_own_gpus_and_one_without_a_node_holds_none():
    old, new = model(gpus=2), model(gpus=4, replicas=3)
    waiting = pod(new, ready=False)
    del waiting["spec"]["nodeName"]
    assert counts(running(new, [pod(old), pod(new), waiting], stopping_pods=[Pod.of(pod(old))])) == [8, 12, 0]


def test_a_replica_on_several_nodes_counts_all_of_them():
    spread = model(engine="VLLM", gpus=8, nodes=2)
    assert counts(running(spread, workers=[Pod.of(pod(spread))]), ["pod"]) == [16, 16, 16]


@pytest.mark.parametrize("text", ["{", "[]", '{"spec": 1}', '{"spec": {"gpus": "many"}}'])
def test_a_pod_whose_annotation_was_edited_stops_no_reconcile(text):
    edited = pod(model())
    edited["metadata"]["annotations"][MANIFEST_ANNOTATION] = text
    assert counts(running(model(), [edited])) == [0, 1, 0]

"""What users stored with any release still opens: resources, Helm values, Secrets, eval sets and results."""

import json
import os
import subprocess
import sys

import pytest
from pydantic import SecretStr
from ruamel.yaml import YAML

from tests.compatibility.schemas import breaks, leaves, yaml_file
from tests.support import crd
from tests.support.command import truecast
from tests.support.fake_server import FakeServer, Raw
from tests.support.release import RELEASES, ROOT, python_path, release_tree
from tests.support.server import manifest
from truecast.measure.cases import read_cases
from truecast.measure.quality.result import EvalResult
from truecast.spec.resource import StructuredModel
from truecast_operator.tenants.credentials import tenant

pytestmark = pytest.mark.slow

CHART = "charts/truecast"
TRUECAST = "from truecast.cli.main import main; main()"
# Each has something that a later rule reads.
SPECS = [
    *({"engine": engine, "gpus": gpus} for engine in ("TensorRTLLM", "Transformers") for gpus in (0, 2)),
    *({"model": model} for model in ("gpt2", "/a/../b", "pvc://a", "pvc://a/../b", "s3://a/b", "bucket/a/b")),
    {"model": "pvc://a", "revision": "main", "hub": {"cacheClaimName": "cache"}},
    {"engine": "Transformers", "tuning": {"speculation": {"method": "NGram"}, "engineOptions": {"a": 1}}},
    {
        "rolloutStrategy": "ReplaceFirst",
        "replicas": 3,
        "autoscaling": {"minReplicas": 0, "maxReplicas": 2},
        "access": {"tlsSecretName": "tls", "allowFrom": [{"podSelector": {}}]},
        "route": {"parentRefs": [{"name": "gateway"}]},
        "schemas": [{"name": "word", "choices": ["a"]}],
        "pod": {"resources": {"limits": {"nvidia.com/mig-1g.10gb": 2}}},
    },
]
# The changelog has the upgrade step. A stored resource keeps the old values, which the API server wrote into it.
ANNOUNCED = {f".spec.tuning.{name} has another default" for name in ("maxBatchSize", "kvCache.memoryPercent")}


@pytest.fixture(params=RELEASES)
def tree(request):
    return release_tree(request.param)


def run_in(tree, code, *arguments):
    """Run Python on a release's source, and return what it prints."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | {"PYTHONPATH": python_path(tree)}, text=True)


def test_the_resource_keeps_its_fields_enums_and_defaults(tree):
    old, new = (yaml_file(f"{CHART}/files/structuredmodels.yaml")(each)["spec"] for each in (tree, ROOT))
    assert (old["group"], old["names"]) == (new["group"], new["names"])
    for version in old["versions"]:
        (same,) = (each for each in new["versions"] if each["name"] == version["name"] and each["served"])
        assert set(breaks(version["schema"]["openAPIV3Schema"], same["schema"]["openAPIV3Schema"])) <= ANNOUNCED
        assert version["subresources"] == same["subresources"]


def test_a_stored_resource_is_read_and_can_be_edited(tree):
    documents = (each for path in tree.glob("examples/*.yaml") for each in YAML(typ="safe").load_all(path))
    examples = [each for each in documents if each["kind"] == "StructuredModel"]
    written = (manifest({"model": "org/model"} | spec) for spec in SPECS)
    accepted = [each for each in written if not crd.refusals(each, tree=tree)]
    assert examples and accepted
    for resource in (*examples, *accepted):
        stored = crd.with_defaults(crd.schema_in(tree), resource)
        StructuredModel.model_validate(stored)
        assert crd.refusals(stored | {"spec": stored["spec"] | {"suspend": True}}, stored) == []


def test_the_chart_keeps_its_values_and_their_defaults(tree):
    old, new = (leaves(yaml_file(f"{CHART}/values.yaml")(each)) for each in (tree, ROOT))
    assert {name: new.get(name, "gone") for name in old} == old
    assert breaks(*(json.loads((each / CHART / "values.schema.json").read_text()) for each in (tree, ROOT))) == []


def test_the_master_key_gives_a_namespace_the_same_credentials(tree):
    code = (
        "import dataclasses, json, pydantic; from truecast_operator.tenants.credentials import tenant;"
        "print(json.dumps(dataclasses.asdict(tenant('shop', pydantic.SecretStr('k' * 48)))))"
    )
    before, now = json.loads(run_in(tree, code)), tenant("shop", SecretStr("k" * 48))
    assert before and before == {name: getattr(now, name) for name in before}


def test_an_eval_set_and_its_result_open(tree, server, tmp_path):
    cases, schema = tree / "examples/eval/orders.jsonl", tree / "examples/eval/order.schema.json"
    assert len(read_cases(cases)) == len(cases.read_text().splitlines())
    options = ["--schema", schema, "--limit", 2, "--way", "constrained", "--json", tmp_path / "eval.json"]
    run_in(tree, TRUECAST, "eval", cases, "--url", server.url, "--model", "orders", *options)
    assert EvalResult.model_validate_json((tmp_path / "eval.json").read_text()).scores


def test_a_benchmark_s_result_can_be_sized_from(tree, server, tmp_path):
    options = ["--seconds", 0.1, "--concurrency", 1, "--first-token", 1000, "--per-token", 1000]
    run_in(tree, TRUECAST, "bench", "--url", server.url, "--model", "orders", "--json", tmp_path / "b.json", *options)
    (tmp_path / "model.json").write_text(json.dumps(manifest({"model": "any"})))
    sized = truecast("size", tmp_path / "model.json", "--bench", tmp_path / "b.json", "--rate", 0.001)
    assert "Constrained: 1 replica" in sized.stdout


@pytest.mark.parametrize("version", list(RELEASES)[1:])  # the first has no `batch`
@pytest.mark.parametrize("out", ["out.jsonl", "out.csv"])
def test_a_batch_goes_on_from_its_output(version, out, tmp_path):
    asked = []

    def echo(request):
        asked.append(request["messages"][-1]["content"])
        return Raw(json.dumps({"choices": [{"message": request["messages"][-1]}]}).encode(), 200, "application/json")

    with FakeServer(echo) as server:
        arguments = ["batch", tmp_path / "in.jsonl", tmp_path / out, "--url", server.url, "--prompt", "{text}"]
        rows = '{"text": "one"}\n{"text": 1.10}\n'
        (tmp_path / "in.jsonl").write_text(rows)
        run_in(release_tree(version), TRUECAST, *arguments)
        (tmp_path / "in.jsonl").write_text(rows + '{"text": "two"}\n')
        assert truecast(*arguments).exit_code == 0
    assert sorted(asked) == ["1.1", "1.10", "one", "two"]  # a prompt that it had respelled is sent again
    assert len((tmp_path / out).read_text().splitlines()) == 3 + (out == "out.csv")

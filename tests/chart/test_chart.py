"""Tests the objects that the chart renders. tests/cluster/test_release.py installs it."""

import shutil

import pytest
from ruamel.yaml import YAML

from tests.support.environment import settings_of
from tests.support.release import RELEASES, ROOT, release_tree
from truecast.environment import SettingsError
from truecast_operator import master_secret
from truecast_operator.children.keys import CHILD_KINDS
from truecast_operator.settings import Settings

OPERATOR = ("Deployment", "truecast-operator")
CRD = ("CustomResourceDefinition", "structuredmodels.truecast.dev")
ALL_FEATURES = {
    "prePull": {"enabled": True},
    "networkPolicy": {"enabled": True},
    "imagePullSecrets": [{"name": "pull"}],
}


def variables(objects):
    return {each["name"]: each for each in objects[OPERATOR]["spec"]["template"]["spec"]["containers"][0]["env"]}


def operator_settings(objects):
    """Parse the rendered container's environment into the operator's settings."""
    return settings_of(objects[OPERATOR]["spec"]["template"]["spec"]["containers"][0], Settings)


def pre_pulled(objects):
    containers = objects["DaemonSet", "truecast-pre-pull"]["spec"]["template"]["spec"]["containers"]
    return [container["image"].partition(":")[0] for container in containers]


def test_the_chart_passes_the_linter(helm):
    linted = helm.run("lint", "--strict", values=ALL_FEATURES)
    assert linted.returncode == 0, linted.stdout


def test_the_operator_parses_the_settings_that_the_chart_renders(helm):
    settings = operator_settings(helm.render({"watchNamespaces": ["a", "b"], "runtime": {"allowRemoteCode": True}}))
    assert (settings.scopes, settings.allow_remote_code, settings.redis_bundled) == (("a", "b"), True, True)
    assert settings.redis_url == "redis://truecast-redis.system.svc:6379"


def test_the_cache_on_nodes_is_off_by_default_and_needs_fixed_ids(helm):
    values = {"runtime": {"nodeCache": {"enabled": True, "size": "1Ti"}}}
    cache = operator_settings(helm.render(values)).node_cache
    assert (cache.enabled, cache.path, cache.size) == (True, "/var/lib/truecast/cache", "1Ti")
    assert not operator_settings(helm.render()).node_cache.enabled
    assert "runtime.nodeCache" in helm.run("template", values=values | {"platformAssignsIds": True}).stderr


def test_image_names(helm):
    digest = "sha256:" + "0" * 64
    images = {"tensorrt": {"repository": "other.example/gpu", "digest": digest}}
    settings = operator_settings(helm.render({"imageRegistry": "example.com/ml/", "runtime": {"images": images}}))
    tag = YAML(typ="safe").load(ROOT / "charts/truecast/Chart.yaml")["appVersion"]
    assert settings.runtime_images == {
        "tensorrt": f"other.example/gpu@{digest}",
        "transformers": f"example.com/ml/truecast-cpu:{tag}",
        "llamaCpp": f"example.com/ml/truecast-llama-cpp:{tag}",
        "llamaCppCpu": f"example.com/ml/truecast-llama-cpp-cpu:{tag}",
        "sglang": f"example.com/ml/truecast-sglang:{tag}",
        "vllm": f"example.com/ml/truecast-vllm:{tag}",
        "vllmCpu": f"example.com/ml/truecast-vllm-cpu:{tag}",
    }


def test_values_that_are_reused_from_a_release_without_vllm_get_its_images(helm):
    older = {"runtime": {"images": {"vllm": None, "vllmCpu": None}}, "prePull": {"enabled": True, "images": None}}
    objects = helm.render(older)
    assert operator_settings(objects).runtime_images["vllm"].startswith("truecast-vllm:")
    assert pre_pulled(objects) == ["truecast-tensorrt"]


@pytest.mark.parametrize("version", RELEASES)
def test_the_values_of_a_release_can_be_reused(helm, version, tmp_path):
    """With --reuse-values, Helm takes even the defaults from the release that it replaces."""
    chart = shutil.copytree(ROOT / "charts/truecast", tmp_path / "chart")
    shutil.copy(release_tree(version) / "charts/truecast/values.yaml", chart)
    reused, new = (operator_settings(each) for each in (helm.render(chart=chart), helm.render()))
    assert reused == new


def test_the_chosen_images_are_pre_pulled(helm):
    objects = helm.render({"prePull": {"enabled": True, "images": ["vllm", "vllmCpu"]}})
    assert pre_pulled(objects) == ["truecast-vllm", "truecast-vllm-cpu"]


@pytest.mark.parametrize(
    ("redis", "url"),
    [({"external": {"url": "rediss://theirs:6380"}}, "rediss://theirs:6380"), ({"enabled": False}, None)],
)
def test_without_the_bundled_redis(helm, redis, url):
    objects = helm.render({"redis": redis} | ALL_FEATURES)
    settings = operator_settings(objects)
    assert (settings.redis_url, settings.redis_bundled) == (url, False)
    assert not [key for key in objects if "redis" in key[1]]


def test_every_rendering_is_the_same(helm):
    assert helm.render(ALL_FEATURES) == helm.render(ALL_FEATURES)


def test_the_secret_of_earlier_releases_is_created_unless_one_is_supplied(helm):
    objects = helm.render()
    (creator,) = objects[OPERATOR]["spec"]["template"]["spec"]["initContainers"]
    assert creator["args"] == ["system", "truecast-master"]
    assert objects["Role", "truecast-master"]["rules"][0]["verbs"] == ["create"]
    read = [each["valueFrom"]["secretKeyRef"] for each in variables(objects).values() if "secretKeyRef" in str(each)]
    assert read == [{"name": "truecast-master", "key": key} for key in master_secret.KEYS]
    assert "truecast-master" not in str(helm.render({"existingSecret": "mine"}))


def test_the_crd_is_kept_on_uninstall_and_can_be_omitted(helm):
    assert helm.render()[CRD]["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
    assert CRD not in helm.render({"crds": {"install": False}})


def test_listed_namespaces_need_no_cluster_wide_permissions(helm):
    objects = helm.render({"watchNamespaces": ["a", "b"]})
    assert not [key for key in objects if key[0] == "ClusterRoleBinding"]
    assert {key[2] for key in objects if key[0] == "RoleBinding" and len(key) == 3} == {"a", "b"}


def test_the_operator_may_manage_every_kind_of_child_and_has_no_wildcard(helm):
    rules = helm.render()["ClusterRole", "truecast-operator-system"]["rules"]
    deletable = {
        (rule["apiGroups"][0], name) for rule in rules if "delete" in rule["verbs"] for name in rule["resources"]
    }
    children = {(kind.api_version.rpartition("/")[0], kind.plural) for kind in CHILD_KINDS}
    assert deletable == children | {("", "secrets")}
    assert "*" not in str(rules)


@pytest.mark.parametrize(("values", "verbs"), [({}, ["list", "watch"]), ({"watchSecrets": False}, [])])
def test_other_peoples_secrets_can_at_most_be_watched(helm, values, verbs):
    rules = helm.render({"operator": values})["ClusterRole", "truecast-operator-system"]["rules"]
    unnamed = [rule for rule in rules if "secrets" in rule["resources"] and "resourceNames" not in rule]
    assert [verb for rule in unnamed for verb in rule["verbs"]] == verbs


def test_every_pod_is_restricted_and_can_pull_its_image(helm):
    workloads = [
        item for item in helm.render(ALL_FEATURES).values() if item["kind"] in ("Deployment", "DaemonSet", "Pod")
    ]
    assert len(workloads) == 4
    for workload in workloads:
        pod = workload["spec"].get("template", workload)["spec"]
        context = pod["containers"][0]["securityContext"]
        assert context["runAsNonRoot"] and not context["allowPrivilegeEscalation"]
        assert pod["imagePullSecrets"] == [{"name": "pull"}]


@pytest.mark.parametrize(("given", "used"), [({}, {"nvidia.com/gpu.present": "true"}), ({"pool": "a"}, {"pool": "a"})])
def test_a_selector_for_the_pre_pull_replaces_the_default(helm, given, used):
    daemons = helm.render({"prePull": {"enabled": True, "nodeSelector": given}})["DaemonSet", "truecast-pre-pull"]
    assert daemons["spec"]["template"]["spec"]["nodeSelector"] == used


def test_the_longest_release_name_gives_valid_names(helm):
    objects = helm.render(ALL_FEATURES, release="r" * 53)
    assert max(len(key[1]) for key in objects if key[0] in ("Service", "Deployment", "DaemonSet", "Pod")) <= 63


@pytest.mark.parametrize(
    ("values", "place"),
    [
        ({"operator": {"replica": 1}}, "replica"),
        ({"watchNamespaces": "a"}, "watchNamespaces"),
        ({"redis": {"maxMemory": "512Mi"}}, "maxMemory"),
        ({"redis": {"external": {"url": "http://cache"}}}, "url"),
        ({"redis": {"external": {"url": "redis://:password@cache"}}}, "url"),
    ],
)
def test_bad_values_are_refused(helm, values, place):
    refused = helm.run("template", values=values)
    assert refused.returncode and place in refused.stderr


@pytest.mark.parametrize("name", ["TRUECAST_KEDA", "TRUECAST_MASTER_KEY"])
def test_the_operator_names_a_variable_that_it_cannot_read(helm, name):
    objects = helm.render()
    variables(objects)[name]["value"] = "{"
    with pytest.raises(SettingsError, match=name):
        operator_settings(objects)

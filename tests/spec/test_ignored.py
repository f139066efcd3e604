"""A setting has an effect or is refused, and the CRD and the commands agree on which."""

import json
import subprocess

import pytest

from tests.spec.ignored_settings import EFFECTIVE, IGNORED_SPECS
from tests.support import crd
from tests.support.command import truecast
from tests.support.server import TRUECAST, manifest
from truecast.cli.serve import _refuse_ignored_settings
from truecast.spec.ignored import IGNORED, ignored_settings
from truecast.spec.resource import ModelSpec


def resource(spec):
    return manifest({"model": "a/b"} | spec)


def parsed(spec):
    return ModelSpec.model_validate(resource(spec)["spec"])


@pytest.fixture
def saved(tmp_path):
    def save(spec, name="model.json"):
        (tmp_path / name).write_text(json.dumps(resource(spec)))
        return tmp_path / name

    return save


@pytest.mark.parametrize(("words", "spec"), IGNORED_SPECS)
def test_a_setting_without_effect_is_refused(words, spec, saved):
    (message,) = ignored_settings(parsed(spec))
    assert words in message
    checked = truecast("check", saved(spec))
    assert checked.exit_code == 1 and message in checked.stdout


@pytest.mark.slow
@pytest.mark.parametrize(("words", "spec"), IGNORED_SPECS)
def test_the_crd_refuses_it_too_unless_it_was_stored(words, spec):
    (message,) = ignored_settings(parsed(spec))
    assert crd.refusals(resource(spec)) == crd.refusals(resource(spec), stored=resource({})) == [message]
    assert crd.refusals(resource(spec | {"servedNames": ["edited"]}), stored=resource(spec)) == []


def test_every_rule_has_a_case():
    assert {ignored_settings(parsed(spec))[0] for _, spec in IGNORED_SPECS} == {each.message for each in IGNORED}


@pytest.mark.slow
@pytest.mark.parametrize("spec", EFFECTIVE)
def test_a_setting_with_an_effect_is_accepted(spec):
    assert ignored_settings(parsed(spec)) == crd.refusals(resource(spec)) == []


@pytest.mark.parametrize(
    ("stored", "edit"),
    [
        ({"replicas": 3}, {"autoscaling": {"maxReplicas": 4}}),
        (
            {"autoscaling": {"minReplicas": 0, "maxReplicas": 4, "holdSeconds": 9}},
            {"autoscaling": {"minReplicas": 1, "maxReplicas": 4, "holdSeconds": 9}},
        ),
        ({"canary": {}, "rolloutStrategy": "ReplaceFirst"}, {"replicas": 0}),
        ({"canary": {}, "rolloutStrategy": "ReplaceFirst", "replicas": 0}, {"replicas": 1}),
        ({"model": "s3://a/b", "revision": "v1"}, {"model": "s3://a/c"}),
    ],
)
def test_a_stored_model_can_be_scaled_and_rolled_out(stored, edit):
    assert ignored_settings(parsed(stored | edit))
    assert crd.refusals(resource(stored | edit), stored=resource(stored)) == []


def test_an_older_version_may_have_such_a_setting(saved):
    spec = {"model": "s3://a/b", "schemas": [{"name": "s", "choices": ["a"]}]}
    assert truecast("check", saved(spec), "--against", saved(spec | {"revision": "v1"}, "old.json")).exit_code == 0


def test_serve_refuses_it_before_it_loads_anything(saved):
    served = subprocess.run(
        [TRUECAST, "serve", saved({"model": "/a", "revision": "v1"})], capture_output=True, text=True
    )
    assert served.returncode == 1 and "revision has an effect only" in served.stdout + served.stderr


def test_serve_takes_local_folders_and_local_keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a/b/c").mkdir(parents=True)
    spec = parsed({"model": "a/b/c", "serving": {"keyLimits": [{"name": "a", "tokensPerMinute": 1}]}})
    assert len(ignored_settings(spec)) == 2
    _refuse_ignored_settings(spec, has_keys=True)


@pytest.mark.parametrize(
    ("spec", "ways"),
    [
        ({}, []),
        ({"service": {"type": "NodePort"}}, ["a NodePort Service"]),
        ({"service": {"type": "LoadBalancer"}, "route": {"parentRefs": [{"name": "a"}]}}, ["LoadBalancer", "a route"]),
        ({"service": {"type": "NodePort"}, "access": {"apiKeysSecretName": "keys"}}, []),
    ],
)
def test_check_warns_of_a_model_that_is_exposed_without_keys(saved, spec, ways):
    result = truecast("check", saved(spec))
    warnings = json.loads(truecast("check", saved(spec), "--json").stdout)["warnings"]
    assert result.exit_code == 0
    assert all(way in warning and warning in result.stdout for way, warning in zip(ways, warnings, strict=True))

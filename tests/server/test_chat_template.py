"""`serving.chatTemplateRef` replaces the model's chat template."""

import json

import pytest

from tests.operator.support import SETTINGS
from tests.support import api
from tests.support.model import model_folder
from tests.support.scripted_engine import ScriptedEngine
from tests.support.server import manifest
from tests.support.threaded_server import ThreadedServer
from truecast.server.failures import StartError
from truecast.server.loading import open_model
from truecast.server.settings import read_settings
from truecast.spec.resource import ModelSpec
from truecast_operator.children.model import Model
from truecast_operator.children.pod import pod_template
from truecast_operator.kube.kinds import Key

TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
SERVING = {"chatTemplateRef": {"name": "templates", "key": "fixed.jinja"}}
SPEC = {"model": "org/model", "engine": "Transformers", "serving": SERVING}


def test_outside_a_cluster_the_config_map_is_in_the_manifests_file(tmp_path):
    (path := tmp_path / "model.yaml").write_text(json.dumps(manifest(SPEC)))
    with pytest.raises(StartError, match=r"key fixed\.jinja of ConfigMap templates, which is not in the file"):
        read_settings(path, None, None)
    config_map = {"kind": "ConfigMap", "metadata": {"name": "templates"}, "data": {"fixed.jinja": TEMPLATE}}
    path.write_text(json.dumps({"kind": "List", "items": [manifest(SPEC), config_map]}))
    assert read_settings(path, None, None).chat_template == TEMPLATE


def test_a_pod_renders_with_the_template_that_the_operator_mounts(tmp_path, monkeypatch):
    model = Model(Key("shop", "orders"), "uid", ModelSpec.model_validate(SPEC), chat_template=f"\ufeff{TEMPLATE}")
    pod = pod_template(model, SETTINGS)
    [container] = pod["spec"]["containers"]
    for item in pod["spec"]["volumes"][0]["downwardAPI"]["items"]:
        annotation = item["fieldRef"]["fieldPath"].split("'")[1]
        (tmp_path / item["path"]).write_text(pod["metadata"]["annotations"][annotation])
    [path] = [each["value"] for each in container["env"] if each["name"] == "TRUECAST_CHAT_TEMPLATE"]
    monkeypatch.setenv("TRUECAST_CHAT_TEMPLATE", path.replace(container["volumeMounts"][0]["mountPath"], str(tmp_path)))
    settings = read_settings(tmp_path / "model.json", tmp_path / "schemas.json", None)
    with ThreadedServer({"model": str(model_folder())}, chat_template=settings.chat_template) as server:
        assert api.post(server).status_code == 200
        assert server.engine.requests[-1].prompt == "user: Hello\nassistant:"


@pytest.mark.parametrize(("template", "cause"), [("\n{% for %}", "line 2"), ("fixed.jinja", "does not show")])
async def test_a_template_that_does_not_work_stops_the_start(template, cause):
    spec = ModelSpec.model_validate(SPEC | {"model": str(model_folder())})
    with pytest.raises(StartError, match=cause):
        async with open_model(spec, ScriptedEngine, chat_template=template):
            pass

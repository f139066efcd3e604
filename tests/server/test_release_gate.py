"""A server that waits for its release, and answers the acceptance cases meanwhile."""

import hashlib
import json
from socket import gethostname

import httpx
import pytest

from tests.cluster.support.polling import until
from tests.server.test_adapters import RecordingEngine, write_adapter
from tests.support.model import model_folder
from tests.support.threaded_server import ThreadedServer
from truecast.protocol.api_keys import ApiKeys
from truecast.spec.adapters import adapters_file
from truecast.spec.declarations import SchemaPrompt
from truecast.spec.release import CASES_FILE, RELEASE_FILE, AcceptanceTest, ReleaseFile, RevisionFile, revision_file

pytestmark = pytest.mark.model

ORDER = {"type": "object", "properties": {"side": {"enum": ["buy", "sell"]}, "shares": {"type": "integer"}}}
SCHEMAS = json.dumps({"schemas": [{"name": "order", "jsonSchema": json.dumps(ORDER)}]})
CASES = "".join(json.dumps({"prompt": "Buy.", "expected": {"side": "buy", "shares": n}}) + "\n" for n in (1, 1, 1, 2))
ANSWER = '{"side": "buy", "shares": 1}'


def replace_file(path, data):
    path.with_suffix(".new").write_bytes(data)
    path.with_suffix(".new").replace(path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    (folder / "schemas").write_text(SCHEMAS)
    (folder / revision_file("new")).write_text("{}")
    (folder / "keys").write_text("secret")
    (folder / RELEASE_FILE).write_text(ReleaseFile(released=("old",)).model_dump_json())
    return folder


@pytest.fixture(scope="module")
def server(folder):
    serving = {"declaredSchemasOnly": True, "reasoning": {"mode": "Enabled", "maxTokens": 100}}
    spec = {"model": str(model_folder()), "serving": serving, "engine": "VLLM", "gpus": 0, "tuning": {"lora": {}}}
    settings = {"schemas": folder / "schemas", "keys": ApiKeys(folder / "keys"), "release": folder, "revision": "new"}
    with ThreadedServer(spec, RecordingEngine, **settings) as started:
        yield started


@pytest.fixture
def run(server, folder, request):
    def run(cases, percent, **changes):
        server.engine.reset()
        server.engine.answers_after_thinking(*[ANSWER] * 20)
        digest = hashlib.sha256(SCHEMAS.encode()).hexdigest()
        settings = {"schema_name": "order", "min_accuracy_percent": percent, "max_tokens": 50}
        test = AcceptanceTest(id=request.node.name, revision="new", schemas_digest=digest, **settings)
        test = test.model_copy(update=changes)
        replace_file(folder / CASES_FILE, cases)
        replace_file(folder / RELEASE_FILE, ReleaseFile(test=test).model_dump_json().encode())

        def result():
            reported = httpx.get(f"{server.url}/readyz").json()["acceptance"]
            return reported and reported["id"] == test.id and reported

        return until(result, 30)

    return run


@pytest.mark.parametrize(("percent", "passed"), [(75, True), (75.1, False)])
def test_the_cases_are_scored_and_the_verdict_alone_releases_nothing(server, run, percent, passed):
    result = run(CASES.encode(), percent)
    assert result["passed"] is passed
    assert result["message"] == (
        f"3 of 4 cases were right (75.0%), and {percent}% must be. The worst fields are /shares (75% right). "
        "Wrong cases, counted from 1: 4"
    )
    assert [httpx.get(f"{server.url}/{probe}").status_code for probe in ("startupz", "readyz")] == [200, 503]
    assert server.metric("truecast_requests_total") == 0


def report(server):
    return httpx.get(f"{server.url}/readyz").json()


def give_adapters(server, folder, **locations):
    text = json.dumps({"adapters": [{"name": name, "model": model} for name, model in locations.items()]}).encode()
    replace_file(folder / adapters_file("new"), text)
    until(lambda: report(server)["adaptersDigest"] == hashlib.sha256(text).hexdigest())


def test_the_cases_are_answered_with_the_models_thinking_and_the_named_adapter(server, folder, run):
    give_adapters(server, folder, legal=write_adapter(folder / "legal"))
    assert run(CASES.encode(), 75, adapter="legal")["passed"]
    assert server.engine.used.folder == folder / "legal"
    assert {(each.prompt.endswith("<think>\n"), each.sampling.max_tokens) for each in server.engine.requests} == {
        (True, 150)
    }


def test_a_revision_that_cannot_load_an_adapter_fails(server, folder, run):
    give_adapters(server, folder, legal="/absent")
    assert run(CASES.encode(), 0) | {"id": ""} == {
        "id": "",
        "passed": False,
        "message": "Adapter legal: /absent is not a folder",
    }
    give_adapters(server, folder)


def test_cases_as_windows_saves_them_score_the_same(run):
    assert run(CASES.replace("\n", "\r\n").encode("utf-16"), 75)["message"].startswith("3 of 4 cases")


@pytest.mark.parametrize(
    ("cases", "cause"),
    [
        (b"", "holds no case"),
        (b'{"prompt": "a", "expected": {"sid": "buy"}}', "did you mean side?"),
        (b'{"prompt": "a",\n', "line 2"),
        (b'{"prompt": "caf\xe9"}', "not UTF-8"),
    ],
)
def test_cases_that_cannot_be_run_fail_the_test_with_their_cause(run, cases, cause):
    result = run(cases, 0)
    assert not result["passed"] and cause in result["message"]


def test_a_released_server_stays_ready_and_its_replies_name_its_revision(server, folder):
    replace_file(folder / RELEASE_FILE, ReleaseFile(released=("new",)).model_dump_json().encode())
    until(lambda: httpx.get(f"{server.url}/readyz").is_success)
    (folder / RELEASE_FILE).unlink()
    assert not report(server)["fault"]
    asked = {"model": "orders/order", "max_tokens": 9}
    turns = {"messages": [{"role": "user", "content": "Hi"}]}
    bodies = {"chat/completions": turns, "messages": turns, "completions": {"prompt": "Hi"}}
    for path, body in bodies.items():
        for stream in (False, True):
            sent = asked | body | {"stream": stream}
            reply = httpx.post(f"{server.url}/v1/{path}", json=sent, headers={"x-api-key": "secret"})
            assert '"system_fingerprint":"new"' in reply.text
    assert httpx.get(f"{server.url}/readyz").is_success


def test_a_pod_that_serves_tests_an_edited_schema_and_gives_it_to_no_client(server, run):
    edited = json.dumps(ORDER | {"properties": ORDER["properties"] | {"shares": {"const": 2}}})
    result = run(
        CASES.encode().replace(b": 1}", b": 2}"), 100, edited_schema=edited, schemas_digest="", pod=gethostname()
    )
    assert result["passed"], result
    served = httpx.get(f"{server.url}/v1/models/orders/order", headers={"x-api-key": "secret"})
    assert "const" not in served.text and "shares" in served.text


def test_the_cases_get_the_edited_prompt(server, run):
    prompt = SchemaPrompt(instructions="Be exact.", examples=[{"input": "Sell.", "output": '{"side": "sell"}'}])
    assert run(CASES.encode(), 75, edited_schema=json.dumps(ORDER), edited_prompt=prompt)["passed"]
    prompts = [each.prompt for each in server.engine.requests]
    assert prompts and all(each.count("Be exact.") == each.count('{"side": "sell"}') == 1 for each in prompts)


def test_the_port_of_an_external_service_has_no_metrics_and_no_details(server, folder):
    replace_file(folder / revision_file("new"), RevisionFile(private_metrics=True).model_dump_json().encode())
    until(lambda: report(server) == {"ready": True})
    assert httpx.get(f"{server.url}/metrics").status_code == 404


def test_a_pod_that_has_loaded_other_weights_than_its_revision_asks_for_a_restart(server, folder):
    pinned = RevisionFile(weights={str(model_folder()): "another"})
    replace_file(folder / revision_file("new"), pinned.model_dump_json().encode())
    assert "a different version" in until(lambda: report(server).get("fault"))
    assert httpx.get(f"{server.url}/healthz").status_code == 503

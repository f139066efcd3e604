import json

import pytest
import typer

from tests.support.command import truecast
from tests.support.fake_server import FakeServer, answer, refusal
from tests.support.orders import AN_ORDER, ORDER
from tests.support.server import manifest
from truecast.cli.reporting import check_outputs

EXPECTED = json.loads(AN_ORDER)
PROBES = ("", "", "")


@pytest.fixture
def evaluate(tmp_path):
    def evaluate(url, *options, cases=1, schema=ORDER):
        (tmp_path / "schema.json").write_text(json.dumps(schema))
        line = json.dumps({"prompt": "Buy 1,300 ACME", "system": "You are a broker.", "expected": EXPECTED})
        (tmp_path / "cases.jsonl").write_text(f"{line}\n" * cases)
        files = ["--schema", tmp_path / "schema.json", "--json", tmp_path / "out.json", "--html", tmp_path / "out.html"]
        result = truecast("eval", tmp_path / "cases.jsonl", "--url", url, *files, *options)
        written = tmp_path / "out.json"
        return result, json.loads(written.read_text()) if written.exists() else None

    return evaluate


def test_all_four_modes_against_the_server(server, evaluate, tmp_path):
    wrong_type = AN_ORDER.replace("1300", '"<b>1,300</b>"')
    scripts = (
        wrong_type,
        f"Sorry! ```json\n{AN_ORDER}\n```",
        AN_ORDER.replace("1300", "1"),
        f"Hm.</think>\n\n{AN_ORDER}",
    )
    server.engine.add_scripts(*PROBES, *scripts)
    result, written = evaluate(server.url)

    assert result.exit_code == 0
    scores = written["scores"]
    assert {mode: (score["valid"]["count"], score["right"]["count"]) for mode, score in scores.items()} == {
        "prompt": (0, 0),
        "retries": (1, 1),
        "constrained": (1, 0),
        "think": (1, 1),
    }
    assert [share["count"] for share in scores["prompt"]["fields"].values()] == [1, 0, 1]
    assert scores["retries"]["mean_attempts"] == 2
    assert scores["retries"]["mean_prompt_tokens"] > 2 * scores["prompt"]["mean_prompt_tokens"] > 0
    assert written["trials"][0]["outcomes"]["think"]["reasoning"].strip() == "Hm."
    assert "Valid: 0% prompt only, 100% with retries, 100% constrained, 100% think first." in result.stdout
    assert "&lt;b&gt;1,300&lt;/b&gt;" in (tmp_path / "out.html").read_text()

    prompted, retried, constrained, _ = server.engine.requests[len(PROBES) :]
    assert prompted.prompt == constrained.prompt
    assert (prompted.constrained, retried.constrained, constrained.constrained) == (False, False, True)
    assert 'That is not valid: /shares: "<b>1,300</b>" is not of type "integer"' in retried.prompt


def test_a_field_that_the_constraint_made_worse_is_flagged(evaluate):
    def respond(request):
        return answer(AN_ORDER.replace("1300", "1") if "response_format" in request else AN_ORDER)

    with FakeServer(respond) as server:
        result, written = evaluate(server.url, "--way", "prompt", "--way", "constrained", cases=7)
    assert [field for field, effect in written["effects"].items() if effect["worse"]] == ["/shares"]
    assert "The constraint made /shares worse: 7 cases went from right to wrong" in result.stdout


def test_the_fields_that_are_overridden_most_are_shown_with_their_accuracy(evaluate):
    def respond(request):
        return [
            answer(AN_ORDER, overridden_fields=["/notes/0", "/notes/1", "/shares"]),
            answer(AN_ORDER.replace("1300", "1"), overridden_fields=["/shares"]),
            answer(AN_ORDER, overridden_fields=[]),
            answer(AN_ORDER),
        ][request.get("seed", 3)]

    with FakeServer(respond) as server:
        result, written = evaluate(server.url, "--way", "constrained", cases=4)
    overrides = written["scores"]["constrained"]["overrides"]
    assert [(field, each["share"]["rate"]) for field, each in overrides.items()] == [
        ("/shares", 0.5),
        ("/notes/*", 0.25),
    ]
    assert (overrides["/shares"]["right"]["rate"], overrides["/notes/*"]["right"]) == (0.5, None)
    assert "/notes/*" in result.stdout.partition("Fields that were overridden most")[2]


def test_an_answer_that_breaks_a_rule_is_invalid_and_is_retried_with_the_rules_message(evaluate):
    def respond(request):
        return answer(AN_ORDER if len(request["messages"]) > 2 else AN_ORDER.replace("1300", "13"))

    schema = ORDER | {"x-rules": [{"rule": "self.shares % 100 == 0", "message": "shares come in hundreds"}]}
    with FakeServer(respond) as server:
        result, written = evaluate(server.url, "--way", "prompt", "--way", "retries", schema=schema)
    assert [score["valid"]["count"] for score in written["scores"].values()] == [0, 1]
    assert "not valid: /shares: shares come in hundreds." in server.requests[-1]["messages"][-1]["content"]
    assert "overridden" not in result.stdout


def test_a_server_with_no_extras_is_shown_the_schema_and_not_asked_to_think(evaluate):
    def respond(request):
        extras = request.keys() & {"chat_template_kwargs", "reasoning_effort"}
        return refusal("unknown field") if extras else answer("I would rather not.")

    with FakeServer(respond) as server:
        result, written = evaluate(server.url, "--retries", 3)
    assert all("The symbol on the exchange" in request["messages"][0]["content"] for request in server.requests)
    assert list(written["scores"]) == ["prompt", "retries", "constrained"]
    assert written["scores"]["retries"]["mean_attempts"] == 4
    assert written["scores"]["constrained"]["valid"]["count"] == 0
    assert "think first was not run" in result.stdout


def test_failed_requests_are_reported_and_fail_the_command(evaluate):
    with FakeServer(lambda request: refusal("busy", 429) if request.get("seed") else answer(AN_ORDER)) as server:
        result, written = evaluate(server.url, "--way", "constrained", cases=2)
    assert result.exit_code == 1
    assert written["scores"]["constrained"]["right"]["rate"] == 0.5
    assert (
        "1 of 2 cases ended in an error, and count as wrong. The first: the server answered 429: busy" in result.stdout
    )


def test_a_wrong_model_ends_the_run_at_once(server, evaluate):
    result, written = evaluate(server.url, "--model", "ordres")
    assert (result.exit_code, written) == (1, None)
    assert "404" in result.stderr and "orders/order" in result.stderr


def test_unconstrained_modes_refuse_a_model_name_that_selects_a_schema(server, evaluate):
    result, _ = evaluate(server.url, "--model", "orders/order")
    assert (result.exit_code, "orders/order is always constrained" in result.stderr) == (1, True)
    result, _ = evaluate(server.url, "--model", "orders/order", "--way", "constrained")
    assert result.exit_code == 0
    assert server.engine.requests[-1].prompt.count("The symbol on the exchange") == 1


@pytest.mark.parametrize(("name", "message"), [("absent/x.html", "does not exist"), ("cases.jsonl", "overwritten")])
def test_a_bad_output_path_fails_before_any_request(server, evaluate, tmp_path, name, message):
    result, _ = evaluate(server.url, "--html", tmp_path / name)
    assert message in result.stderr
    assert not server.engine.requests


def test_a_manifest_that_holds_the_schema_is_not_overwritten(tmp_path):
    with pytest.raises(typer.Exit):
        check_outputs([tmp_path / "model.yaml"], [f"{tmp_path}/model.yaml#order"])


@pytest.fixture
def manifest_with(tmp_path):
    def write(schema, name="order"):
        spec = {"model": "a/b", "schemas": [{"name": name, "jsonSchema": json.dumps(schema)}]}
        (tmp_path / "model.json").write_text(json.dumps(manifest(spec)))
        return f"{tmp_path}/model.json#{name}"

    return write


def test_a_declared_schema_is_selected_by_its_name_as_in_production(server, evaluate, manifest_with):
    before = server.metric("truecast_requests_total", schema="order", outcome="success")
    result, written = evaluate(server.url, "--schema", manifest_with(ORDER), "--way", "constrained", cases=3)
    assert server.metric("truecast_requests_total", schema="order", outcome="success") == before + 3
    assert (written["origin"]["model"], written["origin"]["notice"]) == ("orders/order", None)
    assert written["trials"][0]["outcomes"]["constrained"]["confidence"].keys() == {"/ticker", "/shares", "/action"}
    assert "Accuracy by confidence" in result.stdout


@pytest.mark.parametrize(("name", "notice"), [("order", "another version of order"), ("other", "not declare other")])
def test_a_schema_that_the_server_does_not_have_is_sent_inline_with_a_warning(
    server, evaluate, manifest_with, name, notice
):
    result, written = evaluate(
        server.url, "--schema", manifest_with(ORDER | {"title": "v2"}, name), "--way", "constrained"
    )
    assert written["origin"]["model"] == "orders" and notice in result.stdout


@pytest.mark.parametrize(("cases", "finding"), [(5, "cannot tell whether"), (80, "rule out a loss of more than 5")])
def test_no_harm_is_reported_only_if_the_cases_could_have_shown_some(evaluate, cases, finding):
    with FakeServer(lambda _: answer(AN_ORDER)) as server:
        result, _ = evaluate(server.url, "--way", "prompt", "--way", "constrained", cases=cases)
    assert finding in result.stdout and ("No field got worse" in result.stdout) == (cases == 80)


@pytest.mark.parametrize(("minimum", "exit_code"), [("0.75", 0), ("75%", 0), ("76", 3), ("1", 3), ("101", 2)])
def test_a_minimum_accuracy_decides_the_exit_code(evaluate, minimum, exit_code):
    with FakeServer(
        lambda request: answer(AN_ORDER.replace("1300", "1") if request.get("seed") == 1 else AN_ORDER)
    ) as server:
        result, _ = evaluate(server.url, "--way", "constrained", "--min-accuracy", minimum, cases=4)
    assert result.exit_code == exit_code

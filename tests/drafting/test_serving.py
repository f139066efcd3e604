"""Drafts through the whole server, on a real model and the engine that is installed."""

import json
import pkgutil
import re
from types import SimpleNamespace

import httpx
import pytest
from transformers import AutoTokenizer

from tests.grammars.support import compile_here
from tests.support import api
from tests.support.model import model_folder
from tests.support.threaded_server import ThreadedServer
from truecast.doctor.engine import check_drafts
from truecast.engines.batching import generation
from truecast.engines.transformers.engine import TransformersEngine
from truecast.generation.tokenizer import Tokenizer
from truecast.profiles.table import PROFILES, EngineName
from truecast.server.loading import LoadedModel

pytestmark = [pytest.mark.slow, pytest.mark.model]

ENGINE = EngineName.VLLM if PROFILES[EngineName.VLLM].is_installed else EngineName.TRANSFORMERS
SENTENCE = "The harbour at Wellington opens at nine, and closes at five."
FIXED = {"response_format": api.json_format({"const": {"note": SENTENCE}}), "temperature": 0}


def serve(engine, make_engine, **tuning):
    return ThreadedServer({"model": str(model_folder()), "engine": engine, "gpus": 0, "tuning": tuning}, make_engine)


@pytest.fixture(scope="module")
def server():
    with serve(ENGINE, pkgutil.resolve_name(PROFILES[ENGINE].engine_class), contextLength=512) as server:
        yield server


def reply(server, **fields):
    body = api.post(server, **fields).json()
    details = body["usage"]["completion_tokens_details"]
    counts = details["accepted_prediction_tokens"], details["rejected_prediction_tokens"]
    return body["choices"][0]["message"]["content"], counts


def test_usage_and_the_metrics_count_the_drafts(server):
    content, (accepted, rejected) = reply(server, **FIXED)
    assert json.loads(content) == {"note": SENTENCE} and accepted > 5
    assert server.metric("truecast_accepted_draft_tokens_total", schema="(request)") == accepted
    assert server.metric("truecast_rejected_draft_tokens_total", schema="(request)") == rejected
    assert 0 < server.metric("truecast_answer_steps_total", schema="(request)") < 20


def test_a_prediction_a_stop_string_and_other_callers(server):
    ask = {"messages": [{"role": "user", "content": "Name a river."}], "temperature": 0, "max_tokens": 14}
    text, cold = reply(server, **ask, cache_salt="alice")
    assert reply(server, **ask, cache_salt="alice")[1][0] > cold[0]
    assert reply(server, **ask, cache_salt="bob") == (text, cold)
    predicted = ask | {"prediction": {"type": "content", "content": [{"type": "text", "text": text}]}}
    again, counts = reply(server, **predicted, cache_salt="carol")
    assert again == text and counts[0] > cold[0]
    stop = text[len(text) // 2 :][:6]
    assert reply(server, **predicted, stop=stop, cache_salt="carol")[0] == text[: text.index(stop)]


def test_doctor_reports_the_gain(server):
    async def check():
        engine = server.engine
        tokenizer = Tokenizer(AutoTokenizer.from_pretrained(model_folder()), engine.vocabulary, ())

        async def compile_grammar(text, backend):
            return compile_here(engine.vocabulary, text, backend)

        return await check_drafts(SimpleNamespace(model=LoadedModel(engine, tokenizer, None), compile=compile_grammar))

    assert float(re.search(r"took ([0-9.]+) tokens a step", server.run(check()).detail)[1]) > 2


@pytest.mark.skipif(ENGINE is EngineName.VLLM, reason="the fault is put into the Transformers engine")
def test_an_engine_that_takes_wrong_drafts_serves_without_any_and_says_so(monkeypatch):
    def taking_any_draft(rows, draft):
        for row, token in zip(rows, [*draft, None], strict=True):
            if token is not None:
                row[token] = row.max() + 1
            yield row, token

    monkeypatch.setattr(generation, "zip_longest", taking_any_draft)
    with serve(ENGINE, TransformersEngine) as server:
        assert "a draft changed" in httpx.get(f"{server.url}/readyz").json()["draftsProblem"]
        assert reply(server, **FIXED | {"max_tokens": 4})[1] == (0, 0)

"""The behaviour that every engine must have, tested through the whole server.

The tests run on llama.cpp, SGLang or vLLM if one is installed, or else on Transformers and TensorRT-LLM's stand-in.
If TRUECAST_TEST_GPUS is set to a number of GPUs, they run on the GPU engine that is installed.
"""

import asyncio
import contextlib
import json
import math
import os
import pkgutil
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import jsonschema_rs
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.engines.tensorrt.stand_in import fresh_stand_in
from tests.grammars.support import compile_here
from tests.support import api, gguf
from tests.support.model import model_folder
from tests.support.threaded_server import ThreadedServer
from tests.support.waiting import eventually
from truecast import Constraint
from truecast.constraints.llguidance.writer import HEADER
from truecast.drafting.answers import Hints
from truecast.engines.batching.engine import BatchingEngine
from truecast.engines.hook.reporter import Reporter
from truecast.engines.interface import EngineError, EngineRequest, Finish, Sampling, UnusableGrammarError
from truecast.grammars.matcher import MaskFault
from truecast.profiles.table import PROFILES, EngineName

pytestmark = [pytest.mark.slow, pytest.mark.model]

GPUS = int(os.environ.get("TRUECAST_TEST_GPUS", "0"))
ON_THE_STUB = "vllm_stub" in os.environ.get("PYTHONPATH", "")
BATCH_SIZE = 4
END, CONTROL_END = 2, 0
CONTEXT_LENGTH = 4096
ORDER = {
    "type": "object",
    "properties": {
        "ticker": {"type": "string", "pattern": "^[A-Z]{1,5}$"},
        "shares": {"type": "integer", "minimum": 1, "maximum": 999},
        "action": {"enum": ["BUY", "SELL", "持有"]},
    },
    "required": ["ticker", "shares", "action"],
    "additionalProperties": False,
}
NOTE = {
    "type": "object",
    "properties": {"text": {"type": "string", "maxLength": 20}, "done": {"type": "boolean"}, "rank": {"enum": [1, 2]}},
    "required": ["done"],
}
LETTERS = {"regex": "[a-z]{12}", "temperature": 1.8}
ENDLESS = "root ::= [0-9] root"
# These faults lie beyond the compiler's random walk, so only the engine reaches them.
DEAD_END = 'root ::= ([0-9] "\\n"){20} nothing\nnothing ::= nothing'
AMBIGUOUS = 'root ::= ([0-9] "\\n"){20} e "~"{999}\ne ::= e e | e e e | e e e e | e e e e e | [ -}]'

LLGUIDANCE_DEAD_END = HEADER + "start: /([0-9]\\n){20}/ /[^\\s\\S]/"
TOO_AMBIGUOUS = HEADER + "start: /([0-9]\\n){20}/ /((.{0,30}){0,30}){0,30}~{999}/"


def engines():
    if GPUS:
        return [name for name, profile in PROFILES.items() if profile.on_gpus and profile.is_installed]
    if PROFILES[EngineName.LLAMA_CPP].is_installed:
        return [EngineName.LLAMA_CPP]
    if PROFILES[EngineName.SGLANG].is_installed:
        return [EngineName.SGLANG]
    if PROFILES[EngineName.VLLM].is_installed:
        return [EngineName.VLLM]
    return [EngineName.TRANSFORMERS, EngineName.TENSORRT_LLM]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The test model, with an exclamation mark and a control token configured as further end tokens."""
    folder = tmp_path_factory.mktemp("model")
    for path in model_folder().iterdir():
        if path.name != "generation_config.json":
            (folder / path.name).symlink_to(path.resolve())
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ends = [tokenizer.eos_token_id, tokenizer.convert_tokens_to_ids("!"), CONTROL_END]
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))
    return folder


def as_gguf(model):
    """A GGUF file names its further end tokens as the ends of a turn and of a message."""
    _, turn, message = json.loads((model / "generation_config.json").read_text())["eos_token_id"]
    ends = {"tokenizer.ggml.eot_token_id": turn, "tokenizer.ggml.eom_token_id": message}
    return gguf.with_metadata(gguf.TEST_MODEL, model / "model.gguf", ends)


def rounds_coarsely(server):
    """In 16 bits or fewer, a logit depends a little on what else is in its batch."""
    return GPUS or server.name is EngineName.LLAMA_CPP


@pytest.fixture(scope="module", params=engines())
def server(request, model):
    name = request.param
    on_a_stand_in = name is EngineName.TENSORRT_LLM and not GPUS
    tuning = {"maxBatchSize": BATCH_SIZE, "contextLength": CONTEXT_LENGTH}
    if name is EngineName.SGLANG:
        tuning["engineOptions"] = {"chunked_prefill_size": 256}
    tuning |= json.loads(os.environ.get("TRUECAST_TEST_TUNING", "{}"))
    weights = as_gguf(model) if name is EngineName.LLAMA_CPP else model
    spec = {"model": str(weights), "engine": name, "gpus": 1 if on_a_stand_in else GPUS, "tuning": tuning}
    with (
        fresh_stand_in(STAND_IN_STEP_SECONDS="0.002") if on_a_stand_in else contextlib.nullcontext(),
        ThreadedServer(spec, pkgutil.resolve_name(PROFILES[name].engine_class)) as server,
    ):
        server.name = name
        yield server


def request_for(server, text, backend="xgrammar", max_tokens=CONTEXT_LENGTH - 8, **fields):
    grammar = compile_here(server.engine.vocabulary, text, backend)
    return EngineRequest([1, 2, 3], Sampling(max_tokens), grammar, **fields)


def steps_of(server, request):
    async def steps():
        return [step async for step in server.engine.generate(request)]

    return server.run(steps())


def tokens_of(server, request):
    return [token for step in steps_of(server, request) for token in step.token_ids]


def contents(response):
    assert response.status_code == 200, response.text
    return [choice["message"]["content"] for choice in response.json()["choices"]]


def assert_still_answers(server):
    assert api.ask(server, regex="fine").content == "fine"


def test_it_can_do_what_the_manual_says(server):
    found, profile = server.engine.capabilities, PROFILES[server.name]
    assert (found.drafts, found.logprobs) == (profile.drafts_by_grammar, profile.has_logprobs)
    assert found.reports_masks == (profile.reports_masks and not ON_THE_STUB)


# With an optional key, a model at this temperature would spend minutes on undeclared ones.
@pytest.mark.parametrize(
    ("schema", "backend"), [(ORDER, "xgrammar"), (NOTE | {"required": [*NOTE["properties"]]}, "llguidance")]
)
def test_answers_at_a_high_temperature_are_valid_without_a_second_try(server, schema, backend):
    before = server.metric("truecast_constrained_requests_total", backend=backend)
    answers = contents(api.post(server, response_format=api.json_format(schema), temperature=1.8, n=8))
    assert [jsonschema_rs.is_valid(schema, json.loads(answer)) for answer in answers] == [True] * 8
    assert not any("\n" in answer for answer in answers)
    assert server.metric("truecast_validation_failures_total") == 0
    assert server.metric("truecast_constrained_requests_total", backend=backend) == before + 1


def test_llguidance_keeps_to_a_thinking_budget_and_is_closed_within_the_token_limit(server):
    schema = {"type": "array", "items": NOTE, "minItems": 2}
    fields = {"thinking_token_budget": 3, "max_tokens": 32, "on_token_limit": "close", "temperature": 1.8}
    reply = api.ask(server, response_format=api.json_format(schema), **fields)
    assert jsonschema_rs.is_valid(schema, json.loads(reply.content))
    assert reply.finish == "stop" and reply.tokens <= 32


def test_a_stream_and_a_tool_call_are_constrained_too(server):
    reply = api.ask(
        server, stream=True, tools=[api.tool("order", ORDER)], tool_choice="required", parallel_tool_calls=False
    )
    ((name, arguments),) = reply.calls
    assert (name, reply.finish) == ("order", "tool_calls")
    assert jsonschema_rs.is_valid(ORDER, json.loads(arguments))


def test_a_second_end_token_inside_a_string_is_text(server):
    reply = api.ask(server, response_format=api.json_format({"const": "a!b"}))
    assert (json.loads(reply.content), reply.finish) == ("a!b", "stop")


def test_more_requests_than_the_batch_holds_keep_their_own_grammars(server):
    wanted = [f"number {number}" for number in range(2 * BATCH_SIZE)]
    with ThreadPoolExecutor(len(wanted)) as pool:
        assert list(pool.map(lambda text: api.ask(server, regex=text).content, wanted)) == wanted


def test_choices_differ(server):
    assert len(set(contents(api.post(server, n=3, **LETTERS)))) == 3


@pytest.mark.parametrize("seed", [7, -1, 2**70])
def test_a_seed_repeats_an_answer_and_another_seed_changes_it(server, seed):
    first, again, other = (api.ask(server, seed=each, **LETTERS).content for each in (seed, seed, seed + 1))
    assert first == again != other


def test_a_seed_works_with_a_prompt_that_is_longer_than_one_step(server):
    length = 2100 if server.name in (EngineName.VLLM, EngineName.TENSORRT_LLM) else 300
    assert api.ask(server, api.COMPLETIONS, prompt=[100] * length, seed=1, regex="long").content == "long"


def test_no_sampling_setting_bypasses_the_mask(server):
    penalties = {"presence_penalty": 2, "frequency_penalty": 2, "repetition_penalty": 10}
    for sampling in ({"top_k": 1}, {"top_p": 0}, {"top_k": 2**31 - 1}, {"temperature": 1e-5}, penalties):
        assert re.fullmatch("a{3}[0-9]é", api.ask(server, regex="aaa[0-9]é", **sampling).content), sampling


def test_an_answer_at_its_token_limit_finishes_with_length(server):
    reply = api.ask(server, regex="([0-9]\n){50}", max_tokens=5)
    assert (reply.finish, reply.tokens) == ("length", 5)


def test_an_answer_is_closed_within_its_token_limit(server):
    reply = api.ask(server, regex="([0-9]\n){2,}end", max_tokens=9, on_token_limit="close")
    assert re.fullmatch("([0-9]\n){2,}end", reply.content)
    assert reply.finish == "stop" and reply.tokens <= 9


def test_thinking_keeps_to_its_budget_and_the_answer_follows(server):
    response = api.post(server, regex="done", thinking_token_budget=4, temperature=0)
    assert contents(response) == ["done"]
    assert 0 < response.json()["usage"]["completion_tokens_details"]["reasoning_tokens"] <= 4 + len("\n</think>\n\n")


@pytest.mark.parametrize("backend", ["xgrammar", "llguidance"])
def test_an_answer_resumes_from_any_of_its_tokens(server, backend):
    pattern = "[a-c]{3}: 🦓 (x[0-9]|y[A-C])\\."  # the zebra has no token, so some cuts fall within a character
    request = request_for(server, Constraint.from_regex(pattern, backend=backend).grammar, backend, max_tokens=32)
    first = tokens_of(server, request)
    for cut in range(len(first) + 1):
        tokens = first[:cut] + tokens_of(server, request._replace(resume=first[:cut]))
        assert re.fullmatch(pattern, b"".join(server.engine.vocabulary.tokens[each] for each in tokens).decode()), cut
    assert tokens == first


@pytest.mark.parametrize("backend", ["xgrammar", "llguidance"])
def test_tokens_that_the_grammar_refuses_cannot_be_resumed_from(server, backend):
    request = request_for(server, Constraint.from_regex("ab?", backend=backend).grammar, backend, max_tokens=8)
    spell = server.engine.vocabulary.spell
    for resume in ([*spell(b"a"), *spell(b"c")], [*spell(b"a"), END]):
        with pytest.raises(UnusableGrammarError) as raised:
            steps_of(server, request._replace(resume=resume))
        assert raised.value.fault is MaskFault.BAD_RESUME
    assert_still_answers(server)


@pytest.mark.skipif("vllm_stub" in os.environ.get("PYTHONPATH", ""), reason="the stub worker has no logits")
def test_the_model_reads_the_resumed_tokens_and_only_new_ones_count(server):
    prompt, resume = (list(server.engine.vocabulary.spell(text)) for text in (b"Count: 1 2", b" 3 4 5 6 7"))
    request = EngineRequest(prompt, Sampling(max_tokens=4, temperature=0), priority=1)
    resumed = tokens_of(server, request._replace(resume=resume))
    assert resumed == tokens_of(server, request._replace(prompt=prompt + resume)) != tokens_of(server, request)


def test_a_repeated_prompt_reports_cached_tokens_unless_its_salt_differs(server):
    def cached(**fields):
        usage = api.post(server, api.COMPLETIONS, prompt=list(range(101, 401)), max_tokens=1, **fields).json()["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    assert cached() == 0
    assert 256 <= cached() < 300
    assert cached(cache_salt="mine") == 0
    assert 256 <= cached(cache_salt="mine") < 300


def test_logprobs_are_those_of_the_masked_distribution_or_are_refused_by_name(server):
    request = request_for(server, 'root ::= [ab] "\\n"', logprobs=5)
    if server.name is EngineName.TENSORRT_LLM:
        with pytest.raises(EngineError, match="log probabilities"):
            steps_of(server, request)
        assert api.refusal(api.post(server, logprobs=True))["param"] == "logprobs"
    else:
        (choice,) = api.post(server, guided_choice=["yes", "no"], logprobs=True, top_logprobs=20).json()["choices"]
        likeliest = choice["logprobs"]["content"][0]["top_logprobs"]
        assert {"yes", "no"} <= {each["token"] for each in likeliest} <= {"y", "ye", "yes", "n", "no"}
        steps = steps_of(server, request)
        tokens = [token for step in steps for token in step.token_ids]
        first, second, last = (logprobs for step in steps for logprobs in step.logprobs)
        assert len(first) == 2 and tokens[0] in first
        assert sum(map(math.exp, first.values())) == pytest.approx(1, abs=0.01)
        assert second == {tokens[1]: pytest.approx(0, abs=0.01)}
        assert sum(map(math.exp, last.values())) == pytest.approx(1, abs=0.01) and END in last


def test_a_prompts_logprobs_are_the_models_own_or_are_refused_by_name(server, model):
    """The long prompt takes several slices. It comes twice, since a cached prompt needs them too."""
    prompts = [list(range(1000, 1300)), [1000, 1001], [1000]]
    fields = {"prompt": prompts, "echo": True, "logprobs": 1, "prompt_logprobs": 2, "max_tokens": 1, "temperature": 0}
    if server.name in (EngineName.TENSORRT_LLM, EngineName.SGLANG) or ON_THE_STUB:
        assert api.refusal(api.post(server, api.COMPLETIONS, prompt_logprobs=0))["param"] == "prompt_logprobs"
        return
    with torch.inference_mode():
        reference = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
        expected = reference(torch.tensor(prompts[:1])).logits[0].log_softmax(dim=1)
    own, tolerance = expected[range(299), prompts[0][1:]].tolist(), 0.5 if rounds_coarsely(server) else 0.01
    for _ in range(2):
        choices = api.post(server, api.COMPLETIONS, **fields).json()["choices"]
        for prompt, choice in zip(prompts, choices, strict=True):
            first, *others = choice["logprobs"]["token_logprobs"][: len(prompt)]
            assert first is None and others == pytest.approx(own[: len(prompt) - 1], abs=tolerance)
    ended = fields | {"prompt": prompts[1], "logit_bias": {END: 100}}
    (choice,) = api.post(server, api.COMPLETIONS, **ended).json()["choices"]
    assert choice["logprobs"]["tokens"][2:] == ["<|im_end|>"]
    last = choices[0]["prompt_logprobs"][-1]
    likeliest = sorted((each["logprob"] for each in last.values()), reverse=True)[:2]
    assert likeliest == pytest.approx(expected[298].topk(2).values.tolist(), abs=tolerance)
    assert last["1299"]["rank"] == pytest.approx(int((expected[298] >= own[-1]).sum()), rel=tolerance)


def test_a_request_gets_only_its_own_alternatives_whatever_its_batch_asks_for(server):
    if not server.engine.capabilities.logprobs:
        return

    async def widths(alternatives):
        request = request_for(server, 'root ::= ([a-z] "\\n"){3}', logprobs=alternatives)
        return {len(each) async for step in server.engine.generate(request) for each in step.logprobs}

    async def together():
        return await asyncio.gather(widths(1), widths(20))

    few, many = server.run(together())
    assert max(few) <= 2 and max(many) >= 20


def test_as_many_stop_tokens_as_the_engine_takes_are_served_and_more_are_refused_by_name(server):
    most = server.engine.capabilities.max_stop_tokens
    tokens = list(range(100, 100 + (most or 1024)))
    assert api.post(server, stop_token_ids=tokens, min_tokens=2, max_tokens=2).is_success
    assert api.refusal(api.post(server, stop_token_ids=[99, *tokens]))["param"] == "stop_token_ids"


def test_the_confidences_of_all_choices_are_probabilities_or_are_refused_by_name(server):
    options = {"choice": ["no", "not yet", "yes"], "confidence": True}
    response = api.post(server, structured_outputs=options, n=8, temperature=2, seed=1, service_tier="flex")
    if server.name is EngineName.TENSORRT_LLM:
        assert api.refusal(response)["param"] == "structured_outputs.confidence"
    else:
        found = {each["message"]["content"]: each["field_confidence"][""] for each in response.json()["choices"]}
        assert len(found) > 1 and 0.1 < sum(found.values()) < 1.01


def test_a_quote_is_a_span_of_the_text_at_any_temperature(server):
    text = 'Zoë paid "€1.200,50"\tfor C:\\tmp\n東京の請求書 🙂'
    schema = {"type": "array", "items": {"type": "string", "x-quote": True, "minLength": 1, "maxLength": 9}}
    messages = [{"role": "user", "content": text}]
    fields = {"guided_json": schema | {"minItems": 2, "maxItems": 2}, "n": 3, "temperature": 2, "seed": 1}
    fields["structured_outputs"] = {"schema_in_prompt": False, "whitespace": "compact"}
    for choice in api.post(server, messages=messages, **fields).json()["choices"]:
        quotes = json.loads(choice["message"]["content"])
        assert [text[span["start"] : span["end"]] for span in choice["quotes"].values()] == quotes
    unfit = {"type": "array", "items": schema["items"] | {"pattern": "^Q$"}, "minItems": 1}
    assert "no span" in api.refusal(api.post(server, messages=messages, guided_json=unfit), 422)["message"]


@pytest.mark.skipif("vllm_stub" in os.environ.get("PYTHONPATH", ""), reason="the stub worker has no logits")
def test_without_a_constraint_the_ending_and_the_tokens_can_be_steered(server):
    def complete(**fields):
        reply = api.ask(server, api.COMPLETIONS, max_tokens=6, temperature=0, **fields)
        return reply.content, reply.finish, reply.tokens

    ending = {str(END): 100}
    assert complete(logit_bias=ending) == complete(logit_bias={str(CONTROL_END): 100}) == ("", "stop", 0)
    assert complete(logit_bias=ending, ignore_eos=True) == ("", "length", 6)
    assert complete(logit_bias=ending, min_tokens=4)[1:] == ("stop", 4)
    assert complete(logit_bias={"81": 100}) == ("a" * 6, "length", 6)
    assert complete(logit_bias={"81": 100}, stop_token_ids=[81]) == ("", "stop", 0)
    if "allowed_token_ids" not in server.engine.capabilities.ignored_sampling:
        assert complete(allowed_token_ids=[82])[0] == "b" * 6


def test_each_token_has_a_report_on_its_mask_or_the_pod_says_that_there_are_none(server):
    pod = httpx.get(f"{server.url}/readyz").json()
    has_a_model = server.name is not EngineName.TENSORRT_LLM and "vllm_stub" not in os.environ.get("PYTHONPATH", "")
    assert pod["reportsMasks"] == has_a_model, pod
    assert bool(pod.get("masksProblem")) == (server.name is EngineName.VLLM and not has_a_model)
    text = 'root ::= "The capital of France is " [0-9] "."'
    request = request_for(server, text)._replace(sampling=Sampling(40, temperature=0))
    steps = steps_of(server, request._replace(hints=Hints(script=tokens_of(server, request))))
    masks = [each for step in steps for each in step.masks]
    assert not any(step.logprobs for step in steps)
    if not has_a_model:
        assert not masks
        return
    tokens, spellings = [token for step in steps for token in step.token_ids], server.engine.vocabulary.tokens
    assert len(masks) == len(tokens) + 1
    assert any(step.drafts.accepted for step in steps) == server.engine.capabilities.drafts
    for token, mask in zip(tokens, masks, strict=False):
        assert mask.logprob == mask.allowed[token] == max(mask.allowed.values())
    digit = next(mask for token, mask in zip(tokens, masks, strict=False) if spellings[token].isdigit())
    assert all(spellings[token].isdigit() for token in digit.allowed)
    assert not any(spellings[token].isdigit() for token in digit.refused)
    assert masks[-1].kept < 0.9 and set(masks[-1].allowed) <= set(server.engine.vocabulary.end_tokens)
    # Resumed, the model reads the same tokens as a prompt, so none of them was a draft.
    for at in (2, len(tokens) - 1):
        again = [mask for step in steps_of(server, request._replace(resume=tokens[:at])) for mask in step.masks]
        assert again[0].log_kept == pytest.approx(masks[at].log_kept, abs=0.2)


def test_aborted_requests_free_their_batch_slots(server):
    endless, shorter = request_for(server, ENDLESS), request_for(server, ENDLESS, max_tokens=CONTEXT_LENGTH // 4)

    async def new_request_finishes_first():
        for _ in range(BATCH_SIZE - 1):
            async with contextlib.aclosing(server.engine.generate(endless)) as aborted:
                await anext(aborted)
        async with contextlib.aclosing(server.engine.generate(shorter)) as kept:
            await anext(kept)
            new_request = asyncio.create_task(server.engine.preload(endless.grammar))
            async for _ in kept:
                if new_request.done():
                    return True
        return False

    assert server.run(new_request_finishes_first())


def test_the_kv_caches_use_rises_and_returns_to_zero(server):
    if server.engine.stats().kv_cache_usage is None:
        assert server.name is EngineName.TRANSFORMERS
        return

    async def rises():
        async with contextlib.aclosing(server.engine.generate(request_for(server, ENDLESS))) as steps:
            async for _ in steps:
                if server.engine.stats().kv_cache_usage > 0:
                    return True
        return False

    assert server.run(rises())
    assert server.metric("truecast_kv_cache_usage_ratio") == 0


@pytest.mark.parametrize(
    ("text", "backend", "cause"),
    [
        (DEAD_END, "xgrammar", "none of this model's tokens"),
        (AMBIGUOUS, "xgrammar", "for each token"),
        (LLGUIDANCE_DEAD_END, "llguidance", "none of this model's tokens"),
        (TOO_AMBIGUOUS, "llguidance", "for each token|too complex"),
    ],
    ids=["empty", "slow", "llguidance-empty", "llguidance-slow"],
)
def test_an_unusable_mask_fails_only_its_own_request(server, text, backend, cause):
    with ThreadPoolExecutor(1) as pool:
        neighbour = pool.submit(steps_of, server, request_for(server, ENDLESS, max_tokens=60))
        with pytest.raises(UnusableGrammarError, match=cause):
            steps_of(server, request_for(server, text, backend))
        assert neighbour.result()[-1].finish is Finish.LENGTH
    assert_still_answers(server)


def kill_engine(server):
    """Kill the engine, and return the text that the reported fault must contain."""
    engine = server.engine
    if isinstance(engine, BatchingEngine):
        engine._batch.step = lambda: 1 / 0
        return "ZeroDivisionError"
    if server.name is EngineName.VLLM:
        os.kill(next(report.pid for report in engine.core_process.reports if report.scope), signal.SIGKILL)
        return "SIGKILL"
    if server.name is EngineName.SGLANG:
        # After an exception its scheduler sends SIGQUIT, which must not reach this process.
        with pytest.raises(EngineError):
            steps_of(server, EngineRequest([1], Sampling(2, repetition_penalty="none")))
        return "Error: "
    os.kill(engine.ranks.reports[0].pid, signal.SIGKILL)
    return "died"


class TestDrafts:
    PROMPT = b"Oslo is in Norway. Lima is in Peru. Oslo is in Norway. Lima is in Peru. Oslo is"

    @pytest.fixture(autouse=True)
    def every_engine_but_two_has_drafts(self, server):
        assert server.engine.capabilities.drafts == (server.name not in (EngineName.TENSORRT_LLM, EngineName.SGLANG))

    def request(self, server, sampling, **fields):
        return EngineRequest(list(server.engine.vocabulary.spell(self.PROMPT)), sampling, **fields)

    def test_they_change_no_greedy_answer_and_none_of_its_probabilities(self, server):
        if not server.engine.capabilities.drafts:
            pytest.skip("this engine has no drafts")
        grammar = compile_here(server.engine.vocabulary, 'root ::= " in Norway. Lima is in " [A-Za-z]{4} "."')
        request = self.request(server, Sampling(24, temperature=0), grammar=grammar, logprobs=1)
        plain = steps_of(server, request._replace(hints=Hints(script=())))
        if server.name is EngineName.LLAMA_CPP:  # whether its own drafts are used depends on how long its steps take
            request = request._replace(hints=Hints(script=[token for step in plain for token in step.token_ids]))
        drafted = steps_of(server, request)

        def scored(steps):
            pairs = [pair for step in steps for pair in zip(step.token_ids, step.logprobs, strict=False)]
            return [token for token, _ in pairs], [logprobs[token] for token, logprobs in pairs]

        assert scored(drafted)[0] == scored(plain)[0] and drafted[-1].finish is Finish.END
        assert scored(drafted)[1] == pytest.approx(scored(plain)[1], abs=0.3 if rounds_coarsely(server) else 0.001)
        assert {step.drafts for step in plain} == {(0, 0)}
        assert any(sum(step.drafts) for step in drafted)

    def test_a_right_draft_stops_at_the_token_limit(self, server):
        request = self.request(server, Sampling(9, temperature=0, ignore_eos=True), hints=Hints(script=()))
        tokens = tokens_of(server, request)
        steps = steps_of(
            server, request._replace(sampling=request.sampling._replace(max_tokens=6), hints=Hints("", tokens))
        )
        assert [token for step in steps for token in step.token_ids] == tokens[:6]
        assert sum(step.drafts.accepted for step in steps) == 4 * server.engine.capabilities.drafts

    def test_a_seed_gives_one_answer_whatever_came_before_and_runs_beside_it(self, server):
        seeded = self.request(server, Sampling(10, temperature=1.2, seed=5, ignore_eos=True), cache_salt="seed")
        first = tokens_of(server, seeded._replace(hints=Hints(script=())))
        beside = seeded._replace(sampling=Sampling(30, temperature=0, ignore_eos=True))
        with ThreadPoolExecutor(1 if server.name is EngineName.LLAMA_CPP else 3) as pool:  # see docs/engines.md
            answers = list(pool.map(lambda request: tokens_of(server, request), [beside, seeded, seeded]))
        assert answers[1:] == [first, first]

    @pytest.mark.skipif(ON_THE_STUB, reason="the stub worker has no sampler")
    def test_a_drafted_token_is_sampled_as_often_as_its_probability_says(self, server):
        """Always taking the draft would give a share of 1, and drawing again after a miss one of p * (2 - p)."""
        if not server.engine.capabilities.drafts:
            pytest.skip("this engine has no drafts")
        vocabulary, samples = server.engine.vocabulary, 128
        grammar = compile_here(vocabulary, 'root ::= "7" [12] "7"')
        script = [next(vocabulary.spell(digit)) for digit in (b"7", b"1", b"7")]
        request = EngineRequest(script[:1], Sampling(3), grammar, logprobs=2, hints=Hints(script=script))
        with ThreadPoolExecutor(16) as pool:
            answers = list(pool.map(lambda _: steps_of(server, request), range(samples)))
        assert all(sum(sum(step.drafts) for step in steps) == 1 for steps in answers)
        chance = math.exp([each for step in answers[0] for each in step.logprobs][1][script[1]])
        share = sum(step.drafts.accepted for steps in answers for step in steps) / samples
        assert 0.2 < chance < 0.8 and abs(share - chance) < 4 * math.sqrt(chance * (1 - chance) / samples)

    @pytest.mark.skipif(ON_THE_STUB, reason="the stub worker has no sampler")
    def test_settings_that_an_engines_own_speculation_refuses_still_work_beside_drafts(self, server):
        if not server.engine.capabilities.drafts:
            pytest.skip("this engine has no drafts")
        seven = next(server.engine.vocabulary.spell(b"7"))
        settings = [Sampling(12, temperature=0), Sampling(12, 2, min_p=1), Sampling(4, 0, logit_bias={seven: 100})]
        settings.append(Sampling(12, 2, top_k=1))
        with ThreadPoolExecutor() as pool:
            greedy, narrowed, biased, top = pool.map(
                lambda each: tokens_of(server, self.request(server, each)), settings
            )
        assert narrowed == top == greedy and biased == [seven] * 4


async def test_a_killed_engine_ends_its_streams_and_fails_liveness_with_the_cause(server):
    """This test kills the engine that the module shares, so it must come last."""
    if server.name is EngineName.VLLM:  # an error that the engine logs and survives must not take the blame
        with Reporter(server.engine.core_process.folder).updating() as report:
            report.fault, report.fault_time = "ValueError: an old adapter", time.monotonic()
    body = api.body(stream=True, regex="([0-9]\n){1500}")
    with httpx.stream("POST", server.url + api.CHAT, json=body, timeout=60) as response:
        lines = response.iter_lines()
        next(line for line in lines if "\\n" in line)
        cause = kill_engine(server)
        assert any('"error"' in line and cause in line for line in lines)
    await eventually(lambda: api.client.get(f"{server.url}/healthz").status_code == 503, seconds=10)
    assert cause in api.client.get(f"{server.url}/healthz").json()["fault"]
    assert cause in api.refusal(api.post(server), 500)["message"]

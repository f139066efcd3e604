"""Real client libraries get typed objects from the real model with only a new base URL."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Literal

import anthropic
import instructor
import openai
import pytest
import smolagents
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, Field
from pydantic_ai import Agent, NativeOutput
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

pytestmark = pytest.mark.model

PROMPT = "Buy 25 shares of NVDA."
MESSAGES = [{"role": "user", "content": PROMPT}]


class Order(BaseModel):
    action: Literal["BUY", "SELL"]
    shares: int = Field(ge=1, le=10_000)
    ticker: str = Field(pattern="^[A-Z]{1,5}$")


class Loose(BaseModel):
    """Anthropic's client moves bounds and patterns into descriptions, so this has none."""

    action: Literal["BUY", "SELL"]
    shares: int


@pytest.fixture
def base_url(real_server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{real_server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    return f"{real_server.url}/v1"


@pytest.fixture
def client(base_url):
    # Strict validation holds every reply to the SDK's own types.
    with openai.OpenAI(base_url=base_url, max_retries=0, _strict_response_validation=True) as client:
        yield client


def test_openai_chat_stream_keeps_force_closed(client):
    closing = {"max_tokens": 18, "temperature": 0, "extra_body": {"on_token_limit": "close"}}
    with client.chat.completions.stream(model="orders", messages=MESSAGES, response_format=Order, **closing) as stream:
        message = stream.get_final_completion().choices[0].message
    assert isinstance(message.parsed, Order) and message.force_closed


def test_openai_chat_parse_at_a_high_temperature(client):
    reply = client.chat.completions.parse(
        model="orders", messages=MESSAGES, response_format=Order, temperature=1.8, n=3
    )
    assert [type(choice.message.parsed) for choice in reply.choices] == [Order] * 3


def test_openai_chat_stream(client):
    with client.chat.completions.stream(model="orders", messages=MESSAGES, response_format=Order) as stream:
        text = "".join(event.delta for event in stream if event.type == "content.delta")
        assert stream.get_final_completion().choices[0].message.parsed == Order.model_validate_json(text)


def test_openai_chat_stream_of_a_call(client):
    tools = {"tools": [openai.pydantic_function_tool(Order)], "tool_choice": "required", "parallel_tool_calls": False}
    with client.chat.completions.stream(model="orders", messages=MESSAGES, **tools) as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    assert isinstance(call.function.parsed_arguments, Order)


def test_openai_responses_parse_after_thinking(client):
    thinking = {"extra_body": {"thinking_token_budget": 12}}
    response = client.responses.parse(model="orders", input=PROMPT, text_format=Order, **thinking)
    assert isinstance(response.output_parsed, Order) and response.usage.output_tokens_details.reasoning_tokens


def test_openai_responses_stream(client):
    with client.responses.stream(model="orders", input=PROMPT, text_format=Order) as stream:
        text = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
        assert stream.get_final_response().output_parsed == Order.model_validate_json(text)


@pytest.mark.filterwarnings("ignore:deprecated")
def test_openai_completions(client):
    assert client.completions.create(model="orders/mood", prompt="I feel ").choices[0].text in ("glad", "sad")


def test_openai_raises_on_an_answer_that_was_cut_short(client):
    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(model="orders", messages=MESSAGES, response_format=Order, max_tokens=3)


@pytest.mark.parametrize("mode", [instructor.Mode.TOOLS, instructor.Mode.JSON_SCHEMA, instructor.Mode.RESPONSES_TOOLS])
def test_instructor(client, mode):
    patched = instructor.from_openai(client, mode=mode)
    assert isinstance(patched.create(model="orders", messages=MESSAGES, response_model=Order, max_retries=1), Order)


async def test_pydantic_ai_with_its_defaults(base_url):
    agent = Agent("openai:orders", output_type=Order, retries=0, model_settings={"temperature": 0})
    assert isinstance((await agent.run(PROMPT)).output, Order)


async def test_pydantic_ai_streams_native_output_over_chat(base_url):
    model = OpenAIChatModel("orders", provider=OpenAIProvider(base_url=base_url))
    async with Agent(model, output_type=NativeOutput(Order), retries=0).run_stream(PROMPT) as run:
        assert isinstance(await run.get_output(), Order)


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_langchain(base_url, method):
    model = ChatOpenAI(model="orders", base_url=base_url, max_retries=0)
    assert isinstance(model.with_structured_output(Order, method=method).invoke(PROMPT), Order)


def test_the_example_client(base_url):
    example = Path(__file__).parents[2] / "examples/client.py"
    lines = subprocess.check_output([sys.executable, example], env=os.environ, text=True).splitlines()
    assert len(lines) == 3 and all("ticker=" in line for line in lines)


def test_anthropic_parses_structured_output(real_server):
    with anthropic.Anthropic(base_url=real_server.url, api_key="unused", max_retries=0) as client:
        reply = client.messages.parse(model="orders", max_tokens=200, messages=MESSAGES, output_format=Loose)
    assert isinstance(reply.parsed_output, Loose)


def test_smolagents_sends_stop_strings_beside_its_tools(base_url):
    @smolagents.tool
    def buy(shares: int) -> str:
        """Buys shares.

        Args:
            shares: How many.
        """
        return "done"

    model = smolagents.OpenAIModel("orders", api_base=base_url, temperature=0, parallel_tool_calls=False)
    messages = [{"role": "user", "content": [{"type": "text", "text": PROMPT}]}]
    (called,) = model.generate(messages, stop_sequences=["Observation:"], tools_to_call_from=[buy]).tool_calls
    assert isinstance(json.loads(called.function.arguments)["shares"], int)


def test_dspy_sends_its_schema_once_it_is_set_up_as_the_manual_says(real_server, monkeypatch, tmp_path):
    monkeypatch.setenv("DSPY_CACHEDIR", str(tmp_path))
    import dspy

    class Extract(dspy.Signature):
        text: str = dspy.InputField()
        order: Order = dspy.OutputField()

    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    (setup,) = re.findall(r"```python\n(import dspy.*?)```", manual, re.DOTALL)
    exec(setup.replace("http://127.0.0.1:8000", real_server.url), {})
    assert isinstance(dspy.Predict(Extract, temperature=0, cache=False)(text=PROMPT).order, Order)

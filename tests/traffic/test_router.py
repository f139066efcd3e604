"""The router's configuration on a real HAProxy. Most of its pods are stand-ins that say who they are."""

import contextlib
import hashlib
import json
import ssl
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import trustme

from tests.cluster.support.polling import until
from tests.scaling.support import free_port
from tests.support.haproxy import FOLDER, Router, server
from tests.support.model import model_folder
from tests.support.threaded_server import ThreadedServer
from truecast.protocol.http import RETRY_STATUS
from truecast_operator.children.balancing import BOUND_SLACK, CONVERSATION_HEADERS
from truecast_operator.monitoring.series import ROUTER_FAILURES

pytestmark = pytest.mark.tools

CHAT = "/v1/chat/completions"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_POST(self):
        body, pod = self.rfile.read(int(self.headers["Content-Length"])), self.server
        pod.arrived += 1
        if b"die" in body:
            self.close_connection = True
            return
        reply = json.dumps({"pod": pod.name, "digest": hashlib.sha256(body).hexdigest()}).encode()
        self.send_response(pod.status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply[:1])
        if b"hold" in body:
            pod.released.wait(30)
        self.wfile.write(reply[1:])

    def log_message(self, *_):
        pass


class Pod(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, name, released):
        super().__init__(("127.0.0.1", 0), Handler)
        self.name, self.released, self.status, self.arrived = name, released, 200, 0
        self.server = server(name, self.server_port)

    def handle_error(self, *_):
        """A health check ends its connection abruptly."""


@contextlib.contextmanager
def running_pods():
    released = threading.Event()
    started = [Pod(name, released) for name in "abcde"]
    for pod in started:
        threading.Thread(target=pod.serve_forever, args=[0.01], daemon=True).start()
    yield started
    released.set()
    for pod in started:
        pod.shutdown()
        pod.server_close()


@pytest.fixture
def pods():
    with running_pods() as started:
        yield started


@pytest.fixture(scope="module")
def two_routers():
    with running_pods() as pods, routed(pods[:4]) as (_, one), routed(pods[3::-1]) as (_, other):
        yield one, other


@contextlib.contextmanager
def routed(pods, **fields):
    with Router([pod.server for pod in pods], **fields) as router, httpx.Client(base_url=router.url) as client:
        yield router, client


def chat(system, user="Hi", **first):
    return {**first, "messages": [{"role": "system", "content": system}, {"role": "user", "content": user}]}


def pod_of(client, body):
    return client.post(CHAT, json=body).raise_for_status().json()["pod"]


PREFIXES = [f"Manual {number}. " + "é word " * 300 for number in range(40)]


@pytest.mark.parametrize(
    "body",
    [
        lambda prefix, i: chat(prefix, f"question {i}", seed=i),
        lambda prefix, i: {"max_tokens": i, "system": prefix, "messages": [{"role": "user", "content": str(i)}]},
        lambda prefix, i: {"user": str(i), "input": f"{prefix}{i}"},
        lambda prefix, i: {"seed": i, "prompt": f"{prefix}{i}"},
    ],
    ids=["chat", "messages", "responses", "completions"],
)
def test_one_prefix_goes_to_one_pod_and_prefixes_are_spread(pods, body):
    with routed(pods[:4]) as (_, client):
        chosen = [{pod_of(client, body(prefix, i)) for i in range(3)} for prefix in PREFIXES]
    assert {len(each) for each in chosen} == {1}
    assert set().union(*chosen) == set("abcd")


SYSTEM = "You are an agent. " * 500


def talk(turns, number, user=lambda text: {"role": "user", "content": text}, answer={"role": "assistant"}):  # noqa: B006
    later = ({**answer, "content": f"Answer {turn}"} if turn % 2 == 0 else user("Go on") for turn in range(2 * turns))
    return [user(f'Task {number}, which quotes {{"role": "assistant"}}'), *later]


def agent(*messages):
    return {"messages": [{"role": "system", "content": SYSTEM}, *messages]}


@pytest.mark.parametrize(
    "request_of",
    [
        lambda n, turn: {"json": agent(*talk(turn, n))},
        lambda n, turn: {"content": json.dumps(agent(*talk(turn, n)), indent=1, sort_keys=True)},
        lambda n, turn: {"json": agent({"role": "assistant", "content": "Welcome"}, *talk(turn, n))},
        lambda n, turn: {"json": {"system": SYSTEM, "messages": talk(turn, n)}},
        lambda n, turn: {"json": {"instructions": SYSTEM, "input": talk(turn, n, answer={"type": "function_call"})}},
        lambda n, turn: {"json": agent(*talk(turn, n), {"role": "user", "content": "x" * 100_000 * turn})},
        lambda n, turn: {"json": agent(*talk(1, turn)) | {"prompt_cache_key": f"key {n}"}},
        *(
            lambda n, turn, name=name: {"json": {"prompt_cache_key": str(turn)}, "headers": {name: f"a, {n}"}}
            for name in CONVERSATION_HEADERS
        ),
    ],
    ids=["chat", "sorted", "greeting", "messages", "responses", "large", "prompt_cache_key", *CONVERSATION_HEADERS],
)
def test_a_conversation_stays_on_its_pod_at_either_router_and_those_of_one_agent_are_spread(two_routers, request_of):
    def pod(number, turn):
        return two_routers[turn % 2].post(CHAT, **request_of(number, turn)).raise_for_status().json()["pod"]

    chosen = [{pod(number, turn) for turn in (1, 2, 3)} for number in range(24)]
    assert {len(each) for each in chosen} == {1}
    assert set().union(*chosen) == set("abcd")


def test_an_empty_key_or_header_is_no_key(two_routers):
    def pod(prefix, headers):
        return two_routers[0].post(CHAT, json=chat(prefix, prompt_cache_key=""), headers=headers).json()["pod"]

    expected = [pod_of(two_routers[0], chat(prefix)) for prefix in PREFIXES]
    assert [pod(prefix, {"x-session-id": ""}) for prefix in PREFIXES] == expected


def test_a_body_full_of_near_matches_still_has_its_prefix(two_routers):
    """A search that backtracked would reach PCRE's limit and fail, and the whole body would be the key."""
    near = [{"messages": 1, "role": "user"}] * 7000
    for prefix in PREFIXES[:12]:
        assert pod_of(two_routers[0], chat(prefix) | {"more": near}) == pod_of(two_routers[0], chat(prefix))


def test_under_load_a_busy_pod_loses_some_keys_and_other_pods_lose_none(pods):
    with routed(pods[:4]) as (_, client), ThreadPoolExecutor(4) as threads:
        home = {prefix: pod_of(client, chat(prefix)) for prefix in PREFIXES}
        for _ in range(25):
            pod_of(client, chat(next(prefix for prefix in PREFIXES if home[prefix] == "a")))
        for name in "abcd":
            threads.submit(pod_of, client, chat(next(prefix for prefix in PREFIXES if home[prefix] == name), "hold"))
        until(lambda: sum(pod.arrived for pod in pods) == len(PREFIXES) + 25 + 4)
        own = [prefix for prefix in PREFIXES if home[prefix] == "a"]
        moved = [prefix for prefix in own if pod_of(client, chat(prefix)) != "a"]
        taken = [prefix for prefix in PREFIXES if prefix not in own and pod_of(client, chat(prefix)) == "a"]
        pods[0].released.set()
    assert moved and not taken


def test_a_new_pod_takes_prefixes_and_no_other_prefix_moves(pods):
    with routed(pods[1:]) as (router, client):
        before = [pod_of(client, chat(prefix)) for prefix in PREFIXES]
        router.change(pods=[pod.server for pod in pods])
        with httpx.Client(base_url=router.url) as client:
            after = [pod_of(client, chat(prefix)) for prefix in PREFIXES]
    assert {new for old, new in zip(before, after, strict=True) if new != old} == {"a"}


def test_a_popular_prefix_overflows_to_other_pods(pods):
    with routed(pods[:4]) as (_, client), ThreadPoolExecutor(32) as threads:
        asked = [threads.submit(pod_of, client, chat(PREFIXES[0], "hold")) for _ in range(32)]
        until(lambda: sum(pod.arrived for pod in pods) == 32)
        pods[0].released.set()
        # The two threads of HAProxy may each take a pod's last place.
        assert max(Counter(each.result() for each in asked).values()) <= 32 / 4 * 1.25 + BOUND_SLACK + 1


@pytest.mark.parametrize("size", [0, 10, 200_000, 8_000_000])
def test_a_body_passes_untouched(pods, size):
    body = (b'{"unknown" : 1.0, "prompt":"\\ud800 \xff\x00' + b"x" * size)[:size]
    with routed(pods) as (_, client):
        assert client.post(CHAT, content=body).json()["digest"] == hashlib.sha256(body).hexdigest()


@pytest.mark.parametrize("status", [RETRY_STATUS, 503])
def test_a_request_that_a_pod_turns_away_goes_to_another(pods, status):
    pods[0].status = status
    with routed(pods[:2]) as (router, client):
        assert {pod_of(client, chat(prefix)) for prefix in PREFIXES} == {"b"}
        assert router.metric(*ROUTER_FAILURES) == 0
    assert pods[0].arrived


def test_a_refused_connection_is_retried_and_the_service_is_the_last_resort(pods):
    dead = [server(f"dead{number}", free_port()) for number in range(2)]
    with routed([pods[0], *pods[2:]], direct=pods[1].server) as (_, client):
        for pod in pods[2:4]:
            pod.shutdown()
            pod.server_close()
        assert {pod_of(client, chat(prefix)) for prefix in PREFIXES} == {"a", "e"}
    with Router(dead, pods[1].server) as router, httpx.Client(base_url=router.url) as client:
        assert {pod_of(client, chat(prefix)) for prefix in PREFIXES} == {"b"}


def test_the_activators_timeout_is_not_waited_for_again(pods):
    pods[0].status = 503
    with routed([], direct=pods[0].server) as (_, client):
        assert (client.post(CHAT, json=chat("x")).status_code, pods[0].arrived) == (503, 1)


def test_with_no_pod_the_error_has_the_shape_of_the_api():
    with Router([]) as router:
        response = httpx.post(router.url + CHAT, json=chat("x"), timeout=30)
        assert router.metric(*ROUTER_FAILURES) == 1
    assert (response.status_code, response.json()["error"]["code"]) == (503, "not_ready")
    assert response.headers["retry-after"] == "5"


def test_a_pod_that_dies_is_the_routers_failure_and_one_that_answers_an_error_is_not(pods):
    with routed(pods[:1]) as (router, client):
        assert pod_of(client, chat("x")) == "a"
        pods[0].status = 500
        assert (client.post(CHAT, json=chat("x")).status_code, router.metric(*ROUTER_FAILURES)) == (500, 0)
        response = httpx.post(router.url + CHAT, json=chat("die"))
        assert (response.status_code, response.json()["error"]["code"]) == (502, "server_error")
        assert router.metric(*ROUTER_FAILURES)
        until(lambda: [(line["status"], line["pod"]) for line in router.log] == [(500, "a"), (502, "a")], 5)


def test_a_change_of_pods_ends_no_stream_and_no_idle_connection_reaches_an_old_pod(pods):
    with routed(pods[:1], direct=pods[2].server) as (router, idle), httpx.Client(base_url=router.url) as streaming:
        assert pod_of(idle, chat("x")) == "a"
        with streaming.stream("POST", CHAT, json=chat("hold")) as response:
            chunks = response.iter_raw()
            first = next(chunks)
            router.change(pods=[pods[1].server])
            until(lambda: pod_of(idle, chat("x")) == "c", 5)  # once, through the Service
            assert pod_of(idle, chat("x")) == "b"
            pods[0].released.set()
            assert json.loads(first + b"".join(chunks))["pod"] == "a"


def test_a_canary_gets_its_share_whatever_the_prefix_and_old_pods_take_what_it_cannot(pods):
    with routed(pods[:2], canary_pods=[pod.server for pod in pods[2:4]], canary_percent=30) as (_, client):
        counts = Counter(pod_of(client, chat(PREFIXES[0])) for _ in range(1000))
        assert 90 < counts["c"] < 210 and 90 < counts["d"] < 210  # 150 each, give or take five standard deviations
        pods[2].status = pods[3].status = RETRY_STATUS
        assert {pod_of(client, chat(prefix)) for prefix in PREFIXES} <= {"a", "b"}


def test_a_renewed_certificate_is_loaded(pods, tmp_path):
    def issue():
        authority, context = trustme.CA(), ssl.create_default_context()
        leaf = authority.issue_cert("127.0.0.1")
        leaf.private_key_pem.write_to_path(tmp_path / "tls.key")
        leaf.cert_chain_pems[0].write_to_path(tmp_path / "tls.crt")
        authority.configure_trust(context)
        return context

    first = issue()
    with Router([pods[0].server], tls=tmp_path) as router:
        assert httpx.post(router.url + CHAT, json=chat("x"), verify=first).is_success
        second = issue()
        router.wait_for_a_new_process()
        with httpx.Client(base_url=router.url, verify=second) as client:
            assert until(lambda: answers(client), 10)


def answers(client):
    with contextlib.suppress(httpx.ConnectError):  # the old process may take a last connection
        return pod_of(client, chat("x"))


@pytest.mark.model
def test_real_pods_with_full_queues_are_passed_over_and_the_last_one_gives_its_429():
    spec = {"model": str(model_folder()), "tuning": {"maxBatchSize": 1}, "serving": {"maxQueuedRequests": 0}}
    body = {"model": "orders", **chat("x"), "max_tokens": 1, "stream": True}
    with ThreadedServer(spec) as one, ThreadedServer(spec) as other, contextlib.ExitStack() as stack:
        pods = [server("one", one.port), server("other", other.port)]
        one.engine.frozen = True
        stack.callback(one.engine.reset)
        stack.callback(other.engine.reset)
        router = stack.enter_context(Router(pods))
        # This request bypasses the router, which so takes its pod for idle.
        stack.enter_context(httpx.stream("POST", one.url + CHAT, json=body))
        for prefix in PREFIXES[:16]:
            until(lambda: other.metric("truecast_requests_in_flight") == 0)
            assert httpx.post(router.url + CHAT, json=body | chat(prefix[:20])).status_code == 200
        assert one.metric("truecast_requests_total", outcome="turned_away") > 0
        assert router.metric(*ROUTER_FAILURES) == 0

        other.engine.frozen = True
        stack.enter_context(httpx.stream("POST", other.url + CHAT, json=body))
        refused = httpx.post(router.url + CHAT, json=body, headers={"x-request-id": "mine"}, timeout=30)
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert refused.json()["error"]["code"] == "overloaded" and refused.headers["x-request-id"] == "mine"
        assert httpx.post(router.url + CHAT, json=body | {"service_tier": "flex"}).status_code == 429
        assert router.metric(*ROUTER_FAILURES) == 1  # once for all the tries, and never for flex
        assert [pod.metric("truecast_requests_total", outcome="overloaded") for pod in (one, other)] == [0, 0]
        assert httpx.post(one.url + CHAT, json=body).status_code == 429
        assert one.metric("truecast_requests_total", outcome="overloaded") == 1


@pytest.mark.model
def test_an_address_that_has_passed_to_another_models_pod_is_dropped(pods):
    with ThreadedServer({"model": str(model_folder())}) as stranger:
        assert httpx.get(f"{stranger.url}/healthz?resource=None/orders").status_code == 200
        with Router([server("gone", stranger.port)], pods[0].server, resource="shop/other") as router:
            until(lambda: httpx.post(router.url + CHAT, json=chat("x")).json().get("pod") == "a", 10)


@pytest.mark.parametrize("wait_seconds", [60, 10**9])
def test_haproxy_s_own_check_passes(wait_seconds, tmp_path):
    with Router([server("a", free_port())], wait_seconds=wait_seconds) as router:
        (tmp_path / "haproxy.cfg").write_text(router.config.text)
    subprocess.run([FOLDER / "haproxy", "-c", "-f", tmp_path / "haproxy.cfg"], env={"TMPDIR": tmp_path}, check=True)

import asyncio
import socket
import ssl

import httpx
import pytest
import trustme
from aiohttp import web

from tests.scaling.support import CHAT, Activator, listening
from tests.support.waiting import eventually
from truecast.protocol import http
from truecast_operator.activator import server
from truecast_operator.scaling.policy import Reading

pytestmark = pytest.mark.slow

NO_LOAD = Reading(requests=0, work=0)


async def echo(request):
    seen = {"target": request.raw_path, "headers": dict(request.headers), "body": await request.text()}
    return web.json_response(seen, status=201, headers={"X-Request-Id": "from-the-pod"})


@pytest.fixture
async def activator():
    async with Activator().running() as running:
        yield running


def code(response):
    return response.status_code, response.json()["error"]["code"]


async def test_a_request_is_held_until_a_pod_is_there_and_then_passed_on_unchanged(activator):
    headers = {"Authorization": "Bearer k", "Traceparent": "00-1"}
    waiting = activator.send(content='{"b": 1,  "a": "é"}', headers=headers, params={"api-version": "a&b"})
    await eventually(lambda: activator.holds(1))
    assert not waiting.done()

    async with listening(echo, activator.upstream_port):
        response = await waiting
    seen = response.json()
    assert (response.status_code, response.headers["X-Request-Id"]) == (201, "from-the-pod")
    assert seen["body"] == '{"b": 1,  "a": "é"}'
    assert httpx.URL(seen["target"]).params["api-version"] == "a&b"
    assert httpx.Headers(headers).items() <= httpx.Headers(seen["headers"]).items()
    assert await activator.reading() == Reading(requests=0, work=1)


async def test_every_answer_closes_its_connection_so_that_the_next_request_goes_to_a_pod(activator):
    async with listening(echo, activator.upstream_port):
        responses = [
            await activator.send(),
            await activator.client.get("/nowhere"),
            await activator.client.get("/readyz"),
        ]
    assert [response.headers["Connection"] for response in responses] == ["close"] * 3


async def test_held_requests_reach_the_pod_in_the_order_in_which_they_came(activator):
    arrived, waiting = [], []

    async def note(request):
        arrived.append(await request.text())
        return web.Response()

    for number in range(5):
        waiting.append(activator.send(content=str(number)))
        await eventually(lambda: activator.holds(len(waiting)))
    async with listening(note, activator.upstream_port):
        await asyncio.gather(*waiting)
    assert arrived == list("01234")


async def test_a_stream_is_passed_on_as_it_comes(activator):
    first_was_read = asyncio.Event()

    async def stream(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"data: 1\n")
        await first_was_read.wait()
        await response.write(b"data: 2\n")
        return response

    async with listening(stream, activator.upstream_port), activator.client.stream("POST", CHAT) as response:
        lines = response.aiter_lines()
        assert await anext(lines) == "data: 1"
        first_was_read.set()
        assert [line async for line in lines] == ["data: 2"]


async def test_an_interrupted_response_does_not_look_complete(activator):
    async def break_off(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"half")
        request.transport.close()
        return response

    async with listening(break_off, activator.upstream_port):
        with pytest.raises(httpx.TransportError):
            await activator.send()
    assert await activator.counted("error")


async def test_a_request_that_a_pod_took_is_not_sent_twice(activator):
    taken = []

    async def die(request):
        taken.append(await request.read())
        request.transport.abort()
        return web.Response()

    async with listening(die, activator.upstream_port):
        assert code(await activator.send(content="once")) == (502, "server_error")
    assert taken == [b"once"]


async def test_a_client_that_disconnects_while_held_no_longer_counts(activator):
    waiting = activator.send()
    await eventually(lambda: activator.holds(1))
    waiting.cancel()
    await eventually(lambda: activator.counted("cancelled"))
    assert await activator.holds(0)


async def test_a_client_that_disconnects_after_forwarding_cancels_the_pods_request(activator):
    started, cancelled = asyncio.Event(), asyncio.Event()

    async def never_answer(_):
        started.set()
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    async with listening(never_answer, activator.upstream_port):
        waiting = activator.send()
        await started.wait()
        waiting.cancel()
        await eventually(cancelled.is_set)


async def test_a_client_that_stops_reading_loses_its_connection(activator, monkeypatch):
    monkeypatch.setattr(http, "UNREAD_REPLY_SECONDS", 0.1)
    ended = asyncio.Event()

    async def endless(request):
        response = web.StreamResponse()
        await response.prepare(request)
        try:
            while True:
                await response.write(b"x" * 65_536)
        finally:
            ended.set()

    async with listening(endless, activator.upstream_port), activator.client.stream("POST", CHAT):
        await eventually(ended.is_set)


async def test_holding_is_bounded_in_time():
    async with Activator(hold_seconds=0.1).running() as activator:
        response = await activator.send()
        assert code(response) == (503, "not_ready")
        assert "Retry-After" in response.headers
        assert await activator.counted("timeout")


async def test_holding_is_bounded_in_count_and_slots_are_released():
    async with Activator(max_held_requests=2).running() as activator:
        waiting = [activator.send(), activator.send()]
        await eventually(lambda: activator.holds(2))
        assert code(await activator.send()) == (429, "overloaded")
        async with listening(echo, activator.upstream_port):
            await asyncio.gather(*waiting)
            await eventually(lambda: activator.counted("forwarded", 2))
            assert (await activator.send()).status_code == 201


async def test_holding_is_bounded_in_bytes_and_the_bytes_are_released(monkeypatch):
    monkeypatch.setattr(server, "MAX_BUFFERED_BYTES", 1000)
    async with Activator().running() as activator:
        waiting = activator.send(content="x" * 600)
        await eventually(lambda: activator.holds(1))
        assert code(await activator.send(content="x" * 600)) == (429, "overloaded")
        async with listening(echo, activator.upstream_port):
            await waiting
            await eventually(lambda: activator.counted("forwarded"))
            assert (await activator.send(content="x" * 1000)).status_code == 201


@pytest.mark.parametrize("announced", [True, False])
async def test_a_body_that_the_model_would_refuse_wakes_nothing(activator, announced):
    body = b"x" * (http.MAX_BODY_BYTES + 1)

    async def chunks():
        yield body

    assert code(await activator.send(content=body if announced else chunks())) == (413, "body_too_large")
    assert await activator.reading() == NO_LOAD


async def test_a_body_that_never_ends_releases_its_slot(activator, monkeypatch):
    monkeypatch.setattr(http, "BODY_SECONDS", 0.1)
    reader, writer = await asyncio.open_connection("127.0.0.1", activator.settings.port)
    writer.write(f"POST {CHAT} HTTP/1.1\r\nHost: orders\r\nContent-Length: 10\r\n\r\n{{".encode())
    assert b" 408 " in await reader.readline()
    writer.close()
    assert await activator.reading() == NO_LOAD


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics", "/", "/v1/models", "/v1/embeddings", CHAT])
async def test_probes_model_lists_and_wrong_routes_do_not_wake_the_model(activator, path):
    assert (await activator.client.get(path)).status_code in (200, 404, 405)
    assert await activator.reading() == NO_LOAD


async def test_models_have_their_context_length_once_it_is_known(tmp_path):
    (length := tmp_path / "length").write_text("")
    async with Activator(context_length=length, models="orders").running() as activator:
        assert "max_model_len" not in (await activator.client.get("/v1/models/orders")).json()
        length.write_text("4096")
        assert (await activator.client.get("/v1/models")).json()["data"][0]["max_model_len"] == 4096


@pytest.mark.parametrize("keys", ["right\n", ""], ids=["some keys", "an empty Secret"])
@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}])
async def test_a_client_without_a_valid_key_wakes_nothing(tmp_path, keys, headers):
    (tmp_path / "keys").write_text(keys)
    async with Activator(api_keys=tmp_path, hold_seconds=1).running() as activator:
        assert code(await activator.send(headers=headers)) == (401, "invalid_api_key")
        assert code(await activator.client.get("/v1/models", headers=headers)) == (401, "invalid_api_key")
        assert await activator.reading() == NO_LOAD


async def test_a_key_that_is_added_later_is_admitted(tmp_path):
    (tmp_path / "keys").write_text("")
    async with Activator(api_keys=tmp_path).running() as activator, listening(echo, activator.upstream_port):
        (tmp_path / "keys").write_text("new\n")

        async def admitted():
            return (await activator.send(headers={"Authorization": "Bearer new"})).status_code == 201

        await eventually(admitted)


async def test_no_request_is_held_while_the_pods_cannot_start(tmp_path):
    (reason := tmp_path / "reason").write_text("")
    async with Activator(cannot_start=reason).running() as activator:
        waiting = [activator.send(), activator.send()]
        await eventually(lambda: activator.holds(2))
        reason.write_text("ImagePullFailed")
        for response in (*await asyncio.gather(*waiting), await activator.send()):
            assert code(response) == (503, "not_ready") and "cannot start: ImagePullFailed" in response.text
        assert (await activator.reading()).work == 3  # so the autoscaler goes on asking for a pod
        async with listening(echo, activator.upstream_port):  # the operator's news may be out of date
            assert (await activator.send()).status_code == 201


@pytest.mark.parametrize("is_removed", [False, True], ids=["replaced", "the model is removed"])
async def test_a_stopping_activator_holds_its_requests_only_while_the_model_exists(is_removed, monkeypatch):
    async def no_such_name(*_):
        raise socket.gaierror

    activator = Activator()
    stop = asyncio.Event()

    async def serve():
        async with server.serving(activator.settings):
            await stop.wait()

    async def refuses():
        try:
            await activator.client.get("/readyz")
        except httpx.TransportError:
            return True
        return False

    async def listens():
        return not await refuses()

    serving = asyncio.create_task(serve())
    async with httpx.AsyncClient(base_url=activator.url, timeout=60, trust_env=False) as activator.client:
        await eventually(listens)
        waiting = activator.send(content="late")
        await eventually(lambda: activator.holds(1))
        stop.set()
        await eventually(refuses)
        assert await activator.holds(1)
        if is_removed:
            monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", no_such_name)
            assert code(await waiting) == (503, "not_ready") and "deleted or suspended" in (await waiting).text
        else:
            async with listening(echo, activator.upstream_port):
                assert (await waiting).json()["body"] == "late"
    await serving


@pytest.mark.parametrize(("pod_has_our_certificate", "status"), [(True, 201), (False, 503)])
async def test_with_tls_a_request_goes_only_to_a_pod_with_the_models_certificate(
    tmp_path, pod_has_our_certificate, status
):
    authority = trustme.CA()
    ours, another = authority.issue_cert("127.0.0.1"), authority.issue_cert("127.0.0.1")
    (tmp_path / "tls.crt").write_bytes(ours.cert_chain_pems[0].bytes() + authority.cert_pem.bytes())
    ours.private_key_pem.write_to_path(tmp_path / "tls.key")
    client_tls, pod = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.configure_trust(client_tls)
    (ours if pod_has_our_certificate else another).configure_cert(pod)

    hold_seconds = 60 if pod_has_our_certificate else 0.5
    async with (
        Activator("https", tls_dir=tmp_path, hold_seconds=hold_seconds).running(verify=client_tls) as activator,
        listening(echo, activator.upstream_port, tls=pod),
    ):
        assert (await activator.send()).status_code == status


async def test_a_declared_schema_is_returned_without_waking_the_model(tmp_path):
    (tmp_path / "schemas").write_text('{"schemas": [{"name": "order", "jsonSchema": "type: string"}]}')
    async with Activator(models="orders orders/order", schemas=tmp_path / "schemas").running() as activator:
        assert (await activator.client.get("/v1/models/orders/order")).json()["schema"] == {"type": "string"}
        assert "schema" not in (await activator.client.get("/v1/models/orders")).json()
        assert await activator.reading() == NO_LOAD

"""The store with no Redis."""

import asyncio

import pytest

from tests.grammars.support import accepts
from tests.isolation import jobs
from tests.support.waiting import eventually
from truecast.grammars import limits
from truecast.grammars.compiled import GrammarError, Lifetime
from truecast.isolation.errors import BusyError

pytestmark = pytest.mark.asyncio(loop_scope="session")

YES = 'root ::= "yes"'


async def test_a_grammar_is_compiled_once_and_then_found_in_memory(start_server):
    server = await start_server()
    grammar = await server.store.get(YES)
    assert accepts(grammar, "yes")
    assert not accepts(grammar, "no")
    assert await server.store.get(YES) is grammar
    assert server.lookups() == {"compiled": 1, "memory": 1}
    assert server.metric("redis_up") is None
    assert await server.store.popular() == []


async def test_concurrent_requests_share_a_compile_even_if_the_first_is_cancelled(start_server):
    server = await start_server()
    server.may_compile.clear()
    first, *others = (asyncio.create_task(server.store.get(YES)) for _ in range(5))
    await eventually(lambda: server.compiles)
    first.cancel()
    server.may_compile.set()
    await asyncio.gather(*others)
    assert server.lookups() == {"compiled": 1, "memory": 4}


async def test_memory_is_bounded_and_keeps_what_is_in_use(start_server):
    server = await start_server(memory_bytes=5000)
    for number in range(20):
        await server.store.get(YES)
        await server.store.get(f'root ::= "{number}"')
    assert 0 < server.metric("grammar_cache_bytes") <= 5000
    await server.store.get('root ::= "0"')
    assert server.lookups() == {"compiled": 22, "memory": 19}


async def test_a_grammar_larger_than_the_cache_is_still_served(start_server):
    server = await start_server(memory_bytes=10)
    assert accepts(await server.store.get(YES), "yes")


async def test_a_failure_is_remembered_briefly(start_server, monkeypatch):
    monkeypatch.setattr(limits, "FAILURE_SECONDS", 1)
    server = await start_server()
    server.replacement_job = (jobs.segfault,)
    for _ in range(3):
        with pytest.raises(GrammarError, match="compiling the grammar crashed"):
            await server.store.get(YES)
    assert server.compiles == server.metric("grammar_compile_failures_total", reason="crash") == 1

    async def compiles_again():
        return not isinstance((await asyncio.gather(server.store.get(YES), return_exceptions=True))[0], GrammarError)

    server.replacement_job = None
    await eventually(compiles_again)


async def test_a_compile_that_needs_too_much_memory_is_refused(start_server):
    server = await start_server()
    server.replacement_job = (bytearray, 1 << 46)
    with pytest.raises(GrammarError, match="MiB of memory"):
        await server.store.get(YES)
    assert server.metric("grammar_compile_failures_total", reason="overrun") == 1


async def test_a_busy_error_is_not_cached(start_server):
    server = await start_server()
    server.replacement_job = (jobs.be_busy,)
    with pytest.raises(BusyError):
        await server.store.get(YES)
    server.replacement_job = None
    assert accepts(await server.store.get(YES), "yes")


async def test_every_grammar_waits_for_its_load_and_one_with_a_request_s_text_is_not_kept(start_server):
    server = await start_server()
    shared, again = await server.store.get(YES), await server.store.get(YES)
    kept = server.metric("grammar_cache_bytes")
    own = await server.store.for_one_request(lambda: 'start: "text"')
    assert server.admitted == [shared, again, own]
    assert (own.backend, own.lifetime, server.metric("grammar_cache_bytes")) == ("llguidance", Lifetime.REQUEST, kept)

"""Servers that share a real Redis."""

import asyncio
import stat

import pytest

from tests.grammars.support import BYTES, accepts, published, vocabulary
from tests.support.waiting import eventually
from truecast.grammars import compiled, limits, popularity, shared
from truecast.grammars.compiled import GrammarError

pytestmark = pytest.mark.asyncio(loop_scope="session")

YES = 'root ::= "yes"'
NO = 'root ::= "no"'


class TestOneCompileForAllServers:
    async def test_the_second_server_gets_the_grammar_from_redis(self, redis, start_server):
        first, second = await start_server(redis.url), await start_server(redis.url)
        grammar = await first.store.get(YES)
        assert await second.store.get(YES) == grammar
        assert (first.lookups(), second.lookups()) == ({"compiled": 1}, {"redis": 1})

    async def test_eight_servers_race_and_the_lease_outlasts_a_long_compile(self, redis, start_server, monkeypatch):
        monkeypatch.setattr(shared, "LEASE_SECONDS", 1)
        servers = [await start_server(redis.url) for _ in range(8)]
        for server in servers:
            server.may_compile.clear()
        race = asyncio.gather(*(server.store.get(YES) for server in servers))
        await eventually(lambda: redis.client.info("commandstats").get("cmdstat_pexpire", {}).get("calls", 0) > 5)
        for server in servers:
            server.may_compile.set()
        assert len(set(await race)) == 1
        assert sorted(source for server in servers for source in server.lookups()) == ["compiled"] + ["redis"] * 7

    async def test_a_dead_holders_lease_is_taken_over(self, redis, start_server, monkeypatch):
        monkeypatch.setattr(shared, "LEASE_SECONDS", 0.3)
        holder, waiter = await start_server(redis.url, prefix="p:"), await start_server(redis.url, prefix="p:")
        holder.may_compile.clear()
        abandoned = asyncio.create_task(holder.store.get(YES))
        await eventually(lambda: holder.compiles)
        waiting = asyncio.create_task(waiter.store.get(YES))
        holder.store.shared._connection.send = lambda *_: asyncio.sleep(0)  # it stops renewing, as if it had died
        assert accepts(await waiting, "yes")
        assert waiter.lookups() == {"compiled": 1}
        abandoned.cancel()

    async def test_the_wait_for_a_lease_that_never_expires_is_bounded(self, redis, start_server, monkeypatch):
        monkeypatch.setattr(shared, "MAX_WAIT_SECONDS", 0.1)
        redis.client.set(f"truecast:lease:{compiled.GrammarKeys(vocabulary()).of('xgrammar', YES)}", "")
        assert accepts(await (await start_server(redis.url)).store.get(YES), "yes")

    async def test_a_failure_is_shared_briefly(self, redis, start_server):
        servers = await start_server(redis.url), await start_server(redis.url)
        for server in servers:
            with pytest.raises(GrammarError, match='Rule "missing" is not defined'):
                await server.store.get("root ::= missing")
        assert [server.compiles for server in servers] == [1, 0]
        (entry,) = redis.client.keys("truecast:grammar:*")
        assert 0 < redis.client.ttl(entry) <= limits.FAILURE_SECONDS

    async def test_without_a_key_servers_of_the_same_user_share_grammars(
        self, redis, start_server, monkeypatch, tmp_path
    ):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
        first, second = [await start_server(redis.url, signing_key=None) for _ in range(2)]
        await first.store.get(YES)
        await second.store.get(YES)
        assert second.lookups() == {"redis": 1}
        assert stat.S_IMODE((tmp_path / "truecast/cache-key").stat().st_mode) == 0o600

    async def test_without_a_key_or_a_key_file_servers_do_not_share(self, redis, start_server, monkeypatch):
        monkeypatch.setenv("XDG_STATE_HOME", __file__)
        first, second = [await start_server(redis.url, signing_key=None) for _ in range(2)]
        await first.store.get(YES)
        await second.store.get(YES)
        assert second.lookups() == {"compiled": 1}


class TestKeys:
    async def test_a_key_covers_everything_that_a_mask_depends_on(self, monkeypatch):
        vocabularies = [vocabulary(), vocabulary(tokens=BYTES[::-1]), vocabulary(stop=257)]
        names = {compiled.GrammarKeys(each).of("xgrammar", ebnf) for each in vocabularies for ebnf in (YES, NO)}
        monkeypatch.setattr(compiled, "version", lambda _: "9.9.9")
        assert len({*names, compiled.GrammarKeys(vocabulary()).of("xgrammar", YES)}) == 7

    async def test_every_redis_key_has_the_prefix_and_expires_unless_it_is_read(self, redis, start_server, monkeypatch):
        monkeypatch.setattr(popularity, "REPORT_SECONDS", 0.01)
        server = await start_server(redis.url, prefix="team:")
        entry = await published(redis, await server.store.get(YES), "team:")
        await eventually(lambda: redis.client.dbsize() == 2)
        assert all(name.startswith(b"team:") and redis.client.ttl(name) > 0 for name in redis.client.scan_iter())
        redis.client.expire(entry, 100)
        await (await start_server(redis.url, prefix="team:")).store.get(YES)
        await eventually(lambda: redis.client.ttl(entry) > 100)


class TestBadEntriesCountAsMisses:
    @pytest.mark.parametrize(
        ("damage", "reason"),
        [
            (lambda entry: entry[:-1] + bytes([entry[-1] ^ 1]), "signature"),
            (lambda entry: entry[:20], "signature"),
            (lambda entry: entry.replace(b"truecast/1", b"truecast/0"), "format"),
            (lambda entry: entry + bytes(limits.MAX_ENTRY_BYTES), "oversized"),
        ],
    )
    async def test_a_damaged_entry_is_replaced(self, redis, start_server, damage, reason):
        first, second, third = [await start_server(redis.url) for _ in range(3)]
        entry = await published(redis, await first.store.get(YES))
        redis.client.set(entry, damage(redis.client.get(entry)))
        assert accepts(await second.store.get(YES), "yes")
        assert second.metric("grammar_rejected_entries_total", reason=reason) == 1
        await third.store.get(YES)
        assert (second.lookups(), third.lookups()) == ({"compiled": 1}, {"redis": 1})

    async def test_an_entry_signed_with_another_key(self, redis, start_server):
        await published(redis, await (await start_server(redis.url, signing_key=b"other")).store.get(YES))
        server = await start_server(redis.url)
        await server.store.get(YES)
        assert server.lookups() == {"compiled": 1}
        assert server.metric("grammar_rejected_entries_total", reason="signature") == 1

    async def test_a_valid_entry_under_another_grammars_key(self, redis, start_server):
        first, second = await start_server(redis.url), await start_server(redis.url)
        yes, no = [await published(redis, await first.store.get(ebnf)) for ebnf in (YES, NO)]
        redis.client.rename(no, yes)
        assert accepts(await second.store.get(YES), "yes")

    async def test_a_value_of_another_type(self, redis, start_server):
        redis.client.lpush(f"truecast:grammar:{compiled.GrammarKeys(vocabulary()).of('xgrammar', YES)}", "x")
        server = await start_server(redis.url)
        assert accepts(await server.store.get(YES), "yes")
        assert server.metric("grammar_rejected_entries_total", reason="format") == 1


class TestPopularGrammars:
    @pytest.fixture(autouse=True)
    def report_often(self, monkeypatch):
        monkeypatch.setattr(popularity, "REPORT_SECONDS", 0.01)

    async def use(self, redis, server, *ebnfs):
        def total():
            rankings = redis.client.keys("truecast:popular:*")
            return sum(score for name in rankings for _, score in redis.client.zrange(name, 0, -1, withscores=True))

        expected = total() + len(ebnfs)
        for ebnf in ebnfs:
            await published(redis, await server.store.get(ebnf))
        await eventually(lambda: total() == expected)

    async def test_a_new_server_gets_the_grammars_most_used_across_servers(self, redis, start_server, monkeypatch):
        monkeypatch.setattr(limits, "POPULAR_GRAMMARS", 2)
        await self.use(redis, await start_server(redis.url), NO, NO, NO, YES, YES, 'root ::= "rare"')
        await self.use(redis, await start_server(redis.url), YES, YES)
        new = await start_server(redis.url)
        assert [grammar.text for grammar in await new.store.popular()] == [YES, NO]
        await new.store.get(YES)
        assert new.lookups() == {"redis": 2, "memory": 1}

    async def test_evicted_grammars_and_those_of_another_vocabulary_are_left_out(self, redis, start_server):
        await self.use(redis, await start_server(redis.url), YES)
        assert await (await start_server(redis.url, vocabulary(stop=257))).store.popular() == []
        redis.client.delete(*redis.client.keys("truecast:grammar:*"))
        assert await (await start_server(redis.url)).store.popular() == []

    async def test_a_grammar_served_from_memory_is_renewed_and_restored_in_redis(self, redis, start_server):
        server = await start_server(redis.url)
        await self.use(redis, server, YES)
        (entry,) = redis.client.keys("truecast:grammar:*")
        redis.client.expire(entry, 100)
        await self.use(redis, server, YES)
        assert redis.client.ttl(entry) > 100
        redis.client.flushall()
        await self.use(redis, server, YES)
        assert [grammar.text for grammar in await (await start_server(redis.url)).store.popular()] == [YES]
        assert server.compiles == 1

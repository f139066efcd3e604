"""How stream events are batched into socket writes."""

import asyncio
import itertools

from truecast.api.streaming import EventStream, StreamWriter
from truecast.generation import limits


def instant_writer():
    """By its clock a write takes no time, so it never pauses."""
    return StreamWriter(clock=lambda: 0)


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


class Reader:
    def __init__(self, writer=None):
        self.bodies = []
        self.ended = self.broken = False
        self.is_reading = asyncio.Event()
        self.is_reading.set()
        self.stream = EventStream(self._send, writer or instant_writer(), lambda: setattr(self, "broken", True))

    async def _send(self, message):
        await self.is_reading.wait()
        if "body" in message:
            assert not self.ended
            self.bodies.append(message["body"])
            self.ended = not message["more_body"]


async def test_the_events_of_one_step_are_one_write_and_need_no_later_event():
    reader = Reader()
    reader.stream.add(b"a")
    reader.stream.add(b"b")
    await settle()
    assert reader.bodies == [b"ab"]
    await reader.stream.end(b"c")
    assert (reader.bodies, reader.ended) == ([b"ab", b"c"], True)


async def test_a_slow_reader_gets_everything_in_order_and_blocks_no_other_stream():
    writer = instant_writer()
    slow, other = Reader(writer), Reader(writer)
    slow.is_reading.clear()
    for events in (b"a", b"b", b"c"):
        slow.stream.add(events)
        other.stream.add(events)
        await settle()
    assert (slow.bodies, other.bodies) == ([], [b"a", b"b", b"c"])
    asyncio.get_running_loop().call_soon(slow.is_reading.set)
    await slow.stream.end(b"d")
    assert (slow.bodies, slow.ended, slow.broken) == ([b"a", b"bcd"], True, False)


async def test_a_large_write_goes_in_pieces_and_only_the_last_ends_the_stream():
    reader, events = Reader(), bytes(range(256)) * 1000
    await reader.stream.end(events)
    assert (len(reader.bodies), b"".join(reader.bodies), reader.ended) == (4, events, True)


async def test_a_write_that_fails_breaks_only_its_own_stream_and_is_logged(caplog):
    async def closed_socket(_):
        raise RuntimeError("the handler is closed")

    writer, broken = instant_writer(), []
    gone, other = EventStream(closed_socket, writer, lambda: broken.append(True)), Reader(writer)
    for events in (b"a", b"b"):
        gone.add(events)
        other.stream.add(events)
        await settle()
    await gone.end(b"c")
    assert (other.bodies, broken) == ([b"a", b"b"], [True])
    assert [str(record.exc_info[1]) for record in caplog.records] == ["the handler is closed"]


async def test_tokens_are_batched_when_writes_are_slow(monkeypatch):
    monkeypatch.setattr(limits, "MAX_WRITE_PAUSE_SECONDS", 3600)
    reader = Reader(StreamWriter(clock=itertools.count(step=600).__next__))
    for events in (b"a", b"b", b"c"):
        reader.stream.add(events)
        await settle()
    await reader.stream.end(b"d")
    assert reader.bodies == [b"a", b"bcd"]

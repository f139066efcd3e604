"""Server-sent events."""

from collections.abc import AsyncIterable, AsyncIterator


async def event_data(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """The data of each event. Lines are split as bytes: text also splits at U+2028, which an answer may hold."""
    unfinished = b""
    data: list[bytes] = []
    async for chunk in chunks:
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line.removeprefix(b"data:").strip())
            elif data and not line.strip():
                yield b"\n".join(data)
                data = []

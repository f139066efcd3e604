"""Turns the URLs of a request's images into the model's inputs, within limits and away from the event loop."""

import asyncio
import base64
import io
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import httpx
from PIL import Image, ImageOps, JpegImagePlugin

from truecast.engines.interface import EngineError, ImageProcessor
from truecast.generation import limits
from truecast.protocol.errors import RequestError
from truecast.spec.serving import Images

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
_BLOCK_BYTES = 2048  # how much a decoder is given at once, and so how soon it can be stopped
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


class ImageReader:
    def __init__(self, settings: Images, processor: ImageProcessor | None) -> None:
        self._settings = settings
        self._processor = processor
        self._thread = ThreadPoolExecutor(1, "images")

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    @property
    def max_count(self) -> int:
        return self._settings.max_count if self._processor else 0

    def check(self, count: int) -> None:
        """Raise RequestError unless a request may have this many images."""
        if self._processor is None:
            cause = "images need the engine VLLM, a model that reads them, and serving.images.maxCount above 0"
            raise RequestError(f"this server takes no images: {cause}", "messages")
        if count > self._settings.max_count:
            cause = f"the request has {count} images, and serving.images.maxCount is {self._settings.max_count}"
            raise RequestError(cause, "messages")

    async def add_to(
        self,
        prompt: list[int],
        urls: Sequence[str],
        turn: AbstractAsyncContextManager[None],
        take_memory: Callable[[int], None] = lambda _: None,
    ) -> tuple[list[int], Any]:
        """Return the prompt with the images' tokens, and the engine's inputs. `turn` is held while the thread works."""
        files: list[str | bytes] = []
        for url in urls:
            files.append(url if url[:5].lower() == "data:" else await self._fetch(url))
            take_memory(0 if files[-1] is url else len(files[-1]))
        abandoned = threading.Event()
        try:
            async with turn:
                return await asyncio.wrap_future(self._thread.submit(self._process, prompt, files, abandoned))
        finally:
            abandoned.set()

    def _process(
        self, prompt: list[int], files: list[str | bytes], abandoned: threading.Event
    ) -> tuple[list[int], Any]:
        assert self._processor
        try:
            return self._processor(prompt, decode_images(files, abandoned.is_set))
        except EngineError as error:
            raise RequestError(str(error), "messages") from None

    async def _fetch(self, text: str) -> bytes:
        """A redirect is not followed, since it could lead to any host."""
        url, content = allowed_url(text, self._settings.allowed_hosts), bytearray()
        tls = await asyncio.to_thread(lambda: self._tls)
        try:
            async with (
                asyncio.timeout(limits.IMAGE_FETCH_SECONDS),
                httpx.AsyncClient(verify=tls, timeout=None, headers={"accept-encoding": "identity"}) as client,
                client.stream("GET", url) as response,
            ):
                if response.status_code != httpx.codes.OK:
                    raise RequestError(f"{url.host} answered {response.status_code} for an image", "messages")
                async for piece in response.aiter_raw():
                    content += piece
                    if len(content) > limits.MAX_IMAGE_BYTES:
                        raise RequestError(f"an image is larger than {limits.MAX_IMAGE_BYTES >> 20} MiB", "messages")
        except (TimeoutError, httpx.HTTPError) as error:
            raise RequestError(
                f"an image cannot be fetched from {url.host}: {str(error) or 'timed out'}", "messages"
            ) from None
        return bytes(content)

    @cached_property
    def _tls(self) -> Any:
        return httpx.create_ssl_context()


def allowed_url(text: str, allowed_hosts: Sequence[str]) -> httpx.URL:
    """An allowed host without a port stands only for the scheme's usual port. Raises RequestError."""
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https"):
        raise RequestError("an image must be a data URL, such as data:image/png;base64,iVBOR...", "messages")
    host = url.raw_host.decode("ascii")
    names = [f"{host}:{url.port or (443 if url.scheme == 'https' else 80)}", *([] if url.port else [host])]
    if not any(fnmatchcase(name, pattern) for name in names for pattern in allowed_hosts):
        cause = f"{names[-1][:260]} is not in serving.images.allowedHosts, so send the image as a data URL"
        raise RequestError(cause, "messages")
    return url


class _TooCostlyError(BaseException):
    """It is no Exception, since a decoder would take that for a damaged file and might go on."""


class _StoppableFile(io.BytesIO):
    """A thread cannot be interrupted, but a decoder can be stopped whenever it asks for more of its file."""

    def __init__(self, content: bytes, must_stop: Callable[[], bool]) -> None:
        super().__init__(content)
        self._must_stop = must_stop

    def read(self, size: int | None = -1) -> bytes:
        if self._must_stop():
            raise _TooCostlyError(f"takes more than {limits.IMAGE_DECODING_SECONDS} s to decode")
        return super().read(size)


def decode_images(files: Sequence[str | bytes], is_abandoned: Callable[[], bool] = lambda: False) -> list[Image.Image]:
    """Each file is a data URL or an image's bytes. Raises RequestError."""
    images, pixels, deadline = [], 0, time.thread_time() + limits.IMAGE_DECODING_SECONDS
    for number, file in enumerate(files, 1):
        try:
            content = base64.b64decode(file.partition(";base64,")[2] + "==") if isinstance(file, str) else file
            stream = _StoppableFile(content, lambda: is_abandoned() or time.thread_time() > deadline)
            image = Image.open(stream, formats=_FORMATS)
            pixels += image.width * image.height
            if pixels > limits.MAX_IMAGE_PIXELS:  # only the header has been read so far
                raise Image.DecompressionBombError
            if isinstance(image, JpegImagePlugin.JpegImageFile):
                if _later_scans(stream, content) >= limits.MAX_JPEG_SCANS:
                    raise _TooCostlyError(f"is a JPEG file of more than {limits.MAX_JPEG_SCANS} scans")
                image.decodermaxblock = _BLOCK_BYTES
            images.append(_as_seen(image))
        except _TooCostlyError as error:
            raise RequestError(f"image {number} {error}", "messages") from None
        except Image.DecompressionBombError:
            raise RequestError(f"the images have more than {limits.MAX_IMAGE_PIXELS:,} pixels", "messages") from None
        except Exception:  # decoders fail in many ways on a damaged file
            cause = f"image {number} is not a whole PNG, JPEG, WebP or GIF file"
            raise RequestError(f"{cause} in base64" if isinstance(file, str) else cause, "messages") from None
    return images


def _later_scans(stream: _StoppableFile, content: bytes) -> int:
    """Count the scans of a JPEG file from the stream's position on. A phone may put a video after the image's end."""
    scans = 0
    while (marker := _JPEG_MARKER.search(content, stream.tell())) and marker[0] != _END_OF_IMAGE:
        scans += marker[0] == _START_OF_SCAN
        stream.seek(marker.end())
        stream.seek(marker.end() + int.from_bytes(stream.read(2)))
    return scans


def _as_seen(image: Image.Image) -> Image.Image:
    """A phone stores a photo sideways, and the colour under a transparent pixel is often the same black as the text."""
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # a conversion would turn every 16-bit value above 255 white
        return image.point(lambda value: value / 256).convert("RGB")
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    page, image = Image.new("RGB", image.size, "white"), image if image.mode == "RGBA" else image.convert("RGBA")
    page.paste(image, mask=image)
    return page

"""Reading images. tests/engines/vllm/installed/test_images.py shows them to a real model."""

import asyncio
import itertools
import threading
import zlib
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from PIL import ExifTags, Image

from tests.support import api
from tests.support.images import data_url, encoded, request_with, showing
from truecast.generation import images, limits
from truecast.generation.images import ImageReader, allowed_url, decode_images
from truecast.generation.prompt.parts import with_content_parts, with_images_from_the_user
from truecast.generation.request import IMAGE_MARK, Message
from truecast.protocol.errors import RequestError
from truecast.spec.serving import Images

RED = encoded(Image.new("RGB", (8, 4), "red"))


@pytest.mark.parametrize("path", [api.CHAT, api.RESPONSES, "/v1/messages", "/tokenize"])
def test_an_engine_without_images_refuses_them_by_name(server, path):
    response = api.client.post(server.url + path, json=request_with(path, showing("1")))
    assert "takes no images" in api.refusal(response)["message"]


def test_an_image_is_read_as_a_person_sees_it():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = encoded(Image.new("CMYK", (8, 4)), "JPEG", exif=exif)
    photo, clear = decode_images([sideways, data_url(encoded(Image.new("RGBA", (1, 1)))).rstrip("=")])
    assert (photo.size, photo.mode, clear.getpixel((0, 0))) == ((4, 8), "RGB", (255, 255, 255))


@pytest.mark.parametrize(
    "file", [RED[:-30], b"", encoded(Image.new("RGB", (1, 1)), "TIFF"), "data:,hello", "data:;base64,é"]
)
def test_a_damaged_or_unusual_file_is_refused(file):
    with pytest.raises(RequestError, match="image 2 is not a whole PNG"):
        decode_images([RED, file])


def test_too_many_pixels_are_refused_from_the_header():
    with pytest.raises(RequestError, match="pixels"):
        decode_images([encoded(Image.new("1", (9000, 9000)))[:200]])


def progressive_jpeg(repeats, before_the_repeats=b""):
    """A file whose last scan is repeated."""
    file = encoded(Image.new("L", (64, 64)), "JPEG", progressive=True)[:-2]
    return file + before_the_repeats + file[file.rindex(b"\xff\xda") :] * repeats + b"\xff\xd9"


def test_a_jpeg_of_very_many_scans_is_refused_but_not_a_photo_with_a_video_after_it():
    comment_like_an_end = b"\xff\xfe\x00\x04\xff\xd9"
    for file in (progressive_jpeg(100), progressive_jpeg(100, comment_like_an_end)):
        with pytest.raises(RequestError, match="image 1 is a JPEG file of more than 64 scans"):
            decode_images([file])
    assert decode_images([progressive_jpeg(0) + b"\xff\xda" * 100])[0].size == (64, 64)


LONG_JPEG = progressive_jpeg(0, (b"\xff\xfe\xff\xff" + bytes(0xFFFD)) * 8)
GIF = encoded(Image.new("P", (1, 1)), "GIF", comment=b"a" * 100_000)
CHUNKS = RED[:33] + (bytes(4) + b"abCd" + zlib.crc32(b"abCd").to_bytes(4)) * 1000 + RED[33:]


@pytest.mark.parametrize("file", [LONG_JPEG, GIF, CHUNKS], ids=["JPEG", "GIF", "PNG"])
def test_a_file_that_keeps_its_decoder_busy_is_stopped(monkeypatch, file):
    """By this clock, each read of the file takes a hundredth of the time that is allowed."""
    clock = itertools.count(step=limits.IMAGE_DECODING_SECONDS / 100)
    monkeypatch.setattr(images, "time", SimpleNamespace(thread_time=clock.__next__))
    decode_images([RED])
    with pytest.raises(RequestError, match="image 1 takes more than 3 s to decode"):
        decode_images([file])


async def test_decoding_stops_when_its_request_is_cancelled(monkeypatch):
    reads, is_decoding, is_cancelled, seen = itertools.count(), threading.Event(), threading.Event(), []

    def clock():
        if next(reads) == 100:
            is_decoding.set()
            is_cancelled.wait()
        return 0

    monkeypatch.setattr(images, "time", SimpleNamespace(thread_time=clock))
    reader = ImageReader(Images(), lambda _, decoded: seen.extend(each.size for each in decoded))
    request = asyncio.create_task(reader.add_to([], [data_url(LONG_JPEG)], nullcontext()))
    await asyncio.to_thread(is_decoding.wait)
    request.cancel()
    await asyncio.wait([request])
    is_cancelled.set()
    await reader.add_to([], [data_url(RED)], nullcontext())
    assert seen == [(8, 4)]


@pytest.mark.parametrize(
    ("url", "is_allowed"),
    [
        ("https://a.example/x.png", True),
        ("http://A.EXAMPLE:80/x", True),
        ("https://cdn.b.example/x", True),
        ("http://store:9000/x", True),
        ("http://store/x", False),
        ("https://a.example:6443/x", False),
        ("https://cdn.b.example:6443/x", False),
        ("https://a.example@c.example/x", False),
        ("https://a.example.c.example/x", False),
        ("https://notb.example/x", False),
        ("file://a.example/x", False),
        ("x.png", False),
    ],
)
def test_only_a_listed_host_and_port_is_allowed(url, is_allowed):
    hosts = ["a.example", "*.b.example", "store:9000"]
    if is_allowed:
        assert allowed_url(url, hosts).path.startswith("/x")
    else:
        with pytest.raises(RequestError, match="data URL"):
            allowed_url(url, hosts)


@pytest.fixture
def host():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(302 if self.path == "/moved" else 200)
            self.send_header("location", "/red")
            self.end_headers()
            self.wfile.write(RED + bytes(limits.MAX_IMAGE_BYTES * (self.path == "/large")))

    asked = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", asked
        server.shutdown()


async def test_a_url_is_fetched_only_from_an_allowed_host_within_limits(host):
    address, asked = host
    closed, opened = (ImageReader(Images(allowedHosts=hosts), lambda _, images: images) for hosts in ([], [address]))
    for reader, path, cause in ((closed, "/red", "allowedHosts"), (opened, "/moved", "302"), (opened, "/large", "MiB")):
        with pytest.raises(RequestError, match=cause):
            await reader.add_to([], [f"http://{address}{path}"], nullcontext())
    assert asked == ["/moved", "/large"]
    assert [image.size for image in await opened.add_to([], [f"http://{address}/red"], nullcontext())] == [(8, 4)]


def test_the_images_of_tool_results_follow_them_as_the_user_s():
    results = tuple(Message("tool", f"{name} {IMAGE_MARK}", tool_call_id=name, images=("u",)) for name in "ab")
    moved = with_images_from_the_user(results)
    assert [each.content for each in moved] == ["a (see image 1 below)", "b (see image 2 below)", IMAGE_MARK * 2]


def test_a_template_that_takes_only_parts_gets_text_as_parts_too():
    def render(messages):
        return "".join(part.get("text", "<image>") for each in messages for part in each["content"])

    messages = [{"role": "system", "content": "a"}, {"role": "user", "content": f"b\n{IMAGE_MARK}\nc"}]
    assert with_content_parts(render)(messages) == "ab<image>c"


def test_a_scan_with_16_bits_keeps_its_shades():
    (image,) = decode_images([encoded(Image.new("I;16", (1, 1), 3000))])
    assert image.getpixel((0, 0)) == (11, 11, 11)

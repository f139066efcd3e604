"""Turns photos and scans into pictures that a request can carry."""

import base64
import io
import math
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageOps, UnidentifiedImageError

from truecast.inputs.content import Picture
from truecast.spec.documents import DocumentError

MAX_PIXELS = 4_000_000
"""About a sheet of A4 at 200 dpi. A model scales a larger image down anyway."""

UNCHANGED_BYTES = 2 << 20
JPEG_QUALITY = 85

_SENT_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")


def count_pages(path: Path) -> int:
    with _open(path) as image:
        return _page_count(image)


def read_pages(path: Path, page: int | None) -> Iterator[Picture]:
    with _open(path) as image:
        is_small = image.width * image.height <= MAX_PIXELS and path.stat().st_size <= UNCHANGED_BYTES
        if is_small and image.format in _SENT_FORMATS:
            yield _picture(path.read_bytes(), image.format)
            return
        for index in range(_page_count(image)) if page is None else [page - 1]:
            image.seek(index)
            yield picture_of(_as_seen(image))


def picture_of(image: Image.Image) -> Picture:
    kind = "PNG" if image.mode == "1" else "JPEG"
    image.save(file := io.BytesIO(), kind, quality=JPEG_QUALITY)
    return _picture(file.getvalue(), kind)


def fitting_scale(width: float, height: float) -> float:
    return math.sqrt(MAX_PIXELS / (width * height))


def _open(path: Path) -> Image.Image:
    try:
        return Image.open(path, formats=(*_SENT_FORMATS, "TIFF", "BMP"))
    except UnidentifiedImageError:
        raise DocumentError("it is not a PNG, JPEG, WebP, GIF, TIFF or BMP image") from None


def _page_count(image: Image.Image) -> int:
    """Only TIFF has pages. The frames of other formats are an animation or a preview."""
    return int(getattr(image, "n_frames", 1)) if image.format == "TIFF" else 1


def _as_seen(image: Image.Image) -> Image.Image:
    """Upright, on white paper, and no larger than the limit."""
    page = ImageOps.exif_transpose(image)
    if page.mode.startswith("I"):  # a conversion would turn every 16-bit value above 255 white
        page = page.convert("I").point(lambda value: value / 256)
    if page.has_transparency_data:
        page = Image.alpha_composite(Image.new("RGBA", page.size, "white"), page.convert("RGBA"))
    scale = fitting_scale(*page.size)
    if scale >= 1:
        return page if page.mode == "1" else page.convert("RGB")
    return page.convert("RGB").resize((int(page.width * scale) or 1, int(page.height * scale) or 1))


def _picture(content: bytes, kind: str) -> Picture:
    return Picture(f"data:image/{kind.lower()};base64,{base64.b64encode(content).decode()}")

"""Reads each page of a PDF as its text, or as a picture if it has none."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import pypdfium2
from pypdfium2 import raw

from truecast.inputs.content import Part
from truecast.inputs.images import fitting_scale, picture_of
from truecast.spec.documents import DocumentError

DOTS_PER_INCH = 150
STAMP_CHARACTERS = 100
"""A scanner may stamp its name or a page number on a scan. That much text is not the page's text."""

_POINTS_PER_INCH = 72
# PDFium joins a line that ends in a hyphen to the next, and marks the place.
_PLAIN = str.maketrans({"\r": None, "\x02": "-\n", "\ufffe": "-\n"})


def count_pages(path: Path) -> int:
    with _open(path) as pdf:
        return len(pdf)


def read_pages(path: Path, page: int | None) -> Iterator[Part]:
    with _open(path) as pdf:
        for index in range(len(pdf)) if page is None else [page - 1]:
            with contextlib.closing(_with_form_values(pdf, index)) as loaded:
                yield _read(loaded)


@contextlib.contextmanager
def _open(path: Path) -> Iterator[pypdfium2.PdfDocument]:
    try:
        with contextlib.closing(pypdfium2.PdfDocument(path)) as pdf:
            pdf.init_forms()
            yield pdf
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code == raw.FPDF_ERR_PASSWORD
        raise DocumentError("it needs a password" if is_locked else "it is not a whole PDF file") from None


def _with_form_values(pdf: pypdfium2.PdfDocument, index: int) -> pypdfium2.PdfPage:
    """The page, flattened so that what was typed into its form is part of its text."""
    page = pdf[index]
    if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) != raw.FLATTEN_SUCCESS:
        return page
    page.close()
    return pdf[index]


def _read(page: pypdfium2.PdfPage) -> Part:
    text: str = page.get_textpage().get_text_bounded().translate(_PLAIN).strip()
    if len(text) > STAMP_CHARACTERS or (text and not _is_scan(page)):
        return text
    scale = min(DOTS_PER_INCH / _POINTS_PER_INCH, fitting_scale(*page.get_size()))
    image = page.render(scale=scale).to_pil()
    return "" if image.getcolors(1) else picture_of(image)


def _is_scan(page: pypdfium2.PdfPage) -> bool:
    """Whether images cover a good part of it."""
    bounds = (each.get_bounds() for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    covered: float = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return covered > float(page.get_width() * page.get_height()) / 4

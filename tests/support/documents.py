"""Small PDFs and workbooks."""

import io

import openpyxl
from PIL import Image, ImageDraw

_FONT = b"/Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >> >>"
_INK = b"q 595 0 0 842 0 0 cm BI /W 2 /H 2 /CS /G /BPC 8 ID \x10\xff\xff\x10 EI Q "


class Scan(str):
    """A page that is one image, with this text stamped on it."""


def pdf(*pages, form_value=None):
    """Each page is a text or a Scan. A form's field is on the first page."""
    kids = b" ".join(b"%d 0 R" % (4 + 2 * index) for index in range(len(pages)))
    form = b"/AcroForm << /Fields [3 0 R] /DR << %b >> >>" % _FONT if form_value else b""
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R %b >>" % form,
        b"<< /Type /Pages /Kids [%b] /Count %d >>" % (kids, len(pages)),
        b"<< /Type /Annot /Subtype /Widget /FT /Tx /T (field) /V (%b) /DA (/F 10 Tf) /F 4 /Rect [50 50 300 70] >>"
        % (form_value or "").encode(),
    ]
    for page in pages:
        lines = (line.replace("\\", r"\\").replace("(", r"\(").replace(")", r"\)") for line in page.splitlines())
        text = "".join(f"({line}) ' " for line in lines).encode("cp1252")
        stream = (_INK if isinstance(page, Scan) else b"") + b"BT /F 9 Tf 10 TL 50 820 Td %b ET" % text
        field = b"/Annots [3 0 R]" if form_value and len(objects) == 3 else b""
        objects += [
            b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Resources << %b >> /Contents %d 0 R %b >>"
            % (_FONT, len(objects) + 2, field),
            b"<< /Length %d >>\nstream\n%b\nendstream" % (len(stream), stream),
        ]
    file, index = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        index += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    return (
        file + index + b"trailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n" % (len(objects) + 1, len(file))
    )


def photo(size=(60, 40), mode="RGB"):
    image = Image.new(mode, size, "white")
    ImageDraw.Draw(image).text((5, 5), "7.60", "black")
    return image


def workbook(**sheets):
    """A cell is a value, or a value with its number format."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row, cells in enumerate(rows, 1):
            for column, given in enumerate(cells, 1):
                cell = sheet.cell(row, column, given[0] if isinstance(given, tuple) else given)
                if isinstance(given, tuple):
                    cell.number_format = given[1]
    book.save(file := io.BytesIO())
    return file.getvalue()

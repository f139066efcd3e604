import asyncio
import os

import pytest
from PIL import Image

from tests.support.documents import Scan, pdf, photo, workbook
from tests.support.images import encoded
from truecast.generation.images import decode_images
from truecast.inputs import images, texts
from truecast.inputs.content import Picture, message_content
from truecast.inputs.documents import Document, find_documents, holds_rows
from truecast.inputs.reader import READ_AHEAD, DocumentReader
from truecast.spec.documents import DocumentError


@pytest.fixture
async def reader():
    async with DocumentReader() as reader:
        yield reader


@pytest.fixture
def saved(tmp_path):
    def saved(name, content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
        return Document(tmp_path / name, name)

    return saved


def as_the_server_sees(parts):
    return decode_images([part.data_url for part in parts if isinstance(part, Picture)])


def test_a_folder_is_listed_by_name_without_its_clutter(tmp_path, saved):
    for name in ("b.txt", "a/z.PDF", "a/.DS_Store", "Thumbs.db", "~$c.docx", "c.docx"):
        saved(name, b"x")
    (tmp_path / "a/up").symlink_to(tmp_path)
    assert [each.name for each in find_documents(tmp_path)] == ["a/z.PDF", "b.txt", "c.docx"]


def test_the_labels_beside_a_document_are_not_one(saved):
    documents = [saved(name, b"x") for name in ("a.PDF", "a.json", "b.json", "c.csv")]
    assert [each.name for each in documents if not holds_rows(each.path)] == ["a.PDF", "b.json"]


async def test_a_few_documents_are_read_ahead_and_come_in_their_order(reader, monkeypatch):
    read, names = [], list(map(str, range(3 * READ_AHEAD)))

    async def noting(document):
        read.append(document.name)
        await asyncio.sleep(0.001 * (len(read) % 2))
        return [document.name]

    monkeypatch.setattr(reader, "read", noting)
    ahead = reader.read_ahead(Document(None, name) for name in names)
    first = await (await anext(ahead))[1]
    assert read == names[: READ_AHEAD + 1]
    assert [first, *[await parts async for _, parts in ahead]] == [[name] for name in names]


async def test_a_pdf_gives_its_text_and_pictures_only_of_its_scans(reader, saved):
    document = saved("a.pdf", pdf("Müller (Ltd)\n-Tax-\nTotal 7.60", "", "Page 3"))
    assert message_content(await reader.read(document)) == "Müller (Ltd)\n-Tax-\nTotal 7.60\n\nPage 3"
    assert await reader.read((await reader.pages(document))[2]) == ["Page 3"]
    parts = await reader.read(saved("b.pdf", pdf("Cover", Scan(), Scan("Scanned with a phone"))))
    assert [part["type"] for part in message_content(parts)] == ["text", "image_url", "image_url"]
    assert [image.size for image in as_the_server_sees(parts)] == [(1240, 1755)] * 2
    [text] = await reader.read(saved("form.pdf", pdf("Name:", form_value="Ann Lee")))
    assert text.split() == ["Name:", "Ann", "Lee"]
    assert await reader.read(saved("download", pdf("Total"))) == ["Total"]
    assert len(as_the_server_sees(await reader.read(saved("photo.pdf", encoded(photo()))))) == 1


async def test_an_image_is_sent_as_it_is_unless_a_request_could_not_carry_it(reader, saved):
    [small] = as_the_server_sees(await reader.read(saved("a.JPG", encoded(photo()))))
    assert small.tobytes() == photo().tobytes()
    sideways = Image.Exif()
    sideways[0x0112] = 6
    [large] = as_the_server_sees(await reader.read(saved("b.jpg", encoded(photo((3000, 2000)), "JPEG", exif=sideways))))
    assert large.width < large.height and large.width * large.height <= images.MAX_PIXELS
    fax = saved("c.tif", encoded(photo(mode="1"), "TIFF", save_all=True, append_images=[photo((30, 20))]))
    assert [image.size for image in as_the_server_sees(await reader.read(fax))] == [(60, 40), (30, 20)]
    assert len(await reader.pages(fax)) == 2


async def test_the_pages_of_a_text_add_up_to_it(reader, saved):
    text = "".join(f"Line {number} of a long story.\n" for number in range(500)) + "x" * 9000
    pages = [(await reader.read(page))[0] for page in await reader.pages(saved("a.txt", text.encode("utf-16")))]
    assert "".join(pages) == text and max(map(len, pages)) == texts.PAGE_CHARACTERS and pages[0].endswith("story.\n")
    assert [await reader.read(page) for page in await reader.pages(saved("b.txt", b"a\r\nb\fc\f"))] == [["a\nb"], ["c"]]
    assert await reader.read(saved("c.xlsx", workbook(A=[["a", 1]], B=[["b"]]))) == ["a\t1\n\nb"]


async def test_a_bad_document_names_its_fault(reader, saved, tmp_path):
    os.mkfifo(tmp_path / "pipe.txt")
    for document, cause in {
        saved("a.txt", b"\xef\xbb\xbf \r\n"): "it is empty",
        saved("a.pdf", pdf("", "")): "it is empty",
        saved("b.pdf", pdf("Total")[:40]): "not a whole PDF",
        saved("a.docx", workbook(A=[])): "not a PDF, an image or text in UTF-8",
        saved("a.png", b"<html>"): "not a PNG",
        Document(tmp_path / "pipe.txt", ""): "not an ordinary file",
        Document(tmp_path / "gone.txt", ""): "no such file",
    }.items():
        with pytest.raises(DocumentError, match=cause):
            await reader.read(document)

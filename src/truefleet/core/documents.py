"""Extract the text of a PDF, Word, PowerPoint or Excel file. Pictures and scanned pages yield none."""

from __future__ import annotations

import io
import json
import posixpath
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from truefleet.core.text import line

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element
    from zipfile import ZipFile

PDF_SECONDS = 120.0
LARGEST_UNPACKED = 100 << 20  # bytes
LONGEST = 5_000_000  # characters
BREAKS = {"tab": "\t", "br": "\n", "cr": "\n"}
SKIPPED_TAGS = ("pPr", "Fallback", "moveFrom")  # tab stops, a text box's second copy, and where moved text once stood


def is_document(name: str) -> bool:
    return name.lower().endswith(tuple(READERS))


def text_in(name: str, content: bytes) -> str:
    """Return the document's text, or raise `ValueError` with the cause and the remedy."""
    pieces, size = [], 0
    try:
        for piece in READERS[posixpath.splitext(name.lower())[1]](content):
            pieces.append(piece)
            if (size := size + len(piece) + 1) > LONGEST:
                raise ValueError(f"it holds more than {LONGEST:,} characters")
    except Exception as error:  # a damaged file can make a parser raise anything
        raise ValueError(f"{name} cannot be read: {error}. Save it again with no password, or as text.") from None
    if not (text := "\n".join(pieces).strip()):
        raise ValueError(f"{name} holds no text. If it is a scan, have its text recognised first.")
    return text


def _pdf(content: bytes) -> Iterator[str]:
    argv = [sys.executable, "-P", "-W", "ignore", "-m", "truefleet.core.pdf_text", str(PDF_SECONDS)]
    try:
        done = subprocess.run(argv, input=content, capture_output=True, timeout=PDF_SECONDS)
    except subprocess.TimeoutExpired:
        raise ValueError(f"extracting its text took more than {PDF_SECONDS:g} s") from None
    if done.returncode:
        raise ValueError(line(done.stderr.decode(errors="replace")) or "its parser was killed")
    yield from map(json.loads, done.stdout.splitlines())


def _word(content: bytes) -> Iterator[str]:
    with _package(content) as package:
        yield _text(_xml(package, "word/document.xml"))


def _slides(content: bytes) -> Iterator[str]:
    with _package(content) as package:
        links = _xml(package, "ppt/_rels/presentation.xml.rels")
        parts = {each.attrib["Id"]: posixpath.join("/ppt", each.attrib["Target"]) for each in links}
        for number, slide in enumerate(_xml(package, "ppt/presentation.xml").iterfind("*/{*}sldId"), 1):
            link = next(value for key, value in slide.items() if key.endswith("}id"))
            yield f"[Slide {number}]\n{_text(_xml(package, parts[link][1:])).strip()}"


def _sheets(content: bytes) -> Iterator[str]:
    from openpyxl import load_workbook  # type: ignore[import-untyped]

    warnings.filterwarnings("ignore", module="openpyxl")  # it warns about styles that it drops
    _package(content).close()
    for sheet in load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
        yield f"[Sheet {sheet.title}]"
        sheet.reset_dimensions()  # some programs store wrong dimensions
        for row in filter(None, sheet.values):
            if text := "\t".join("" if cell is None else str(cell) for cell in row).rstrip():
                yield text


def _package(content: bytes) -> ZipFile:
    from zipfile import ZipFile

    package = ZipFile(io.BytesIO(content))
    if sum(each.file_size for each in package.infolist()) > LARGEST_UNPACKED:
        raise ValueError(f"it unpacks to more than {LARGEST_UNPACKED >> 20} MB")
    return package


def _xml(package: ZipFile, name: str) -> Element:
    from xml.etree.ElementTree import fromstring

    return fromstring(package.read(name))


def _text(element: Element) -> str:
    """Return the element's text, with a line for each paragraph and table row."""
    tag = element.tag.rpartition("}")[2]
    if tag == "t":
        return element.text or ""
    inner = "" if tag in SKIPPED_TAGS else "".join(map(_text, element))
    if tag == "tc":
        return " ".join(inner.split()) + "\t"
    return inner.rstrip("\t") + "\n" if tag in ("p", "tr") else BREAKS.get(tag, inner)


READERS: dict[str, Callable[[bytes], Iterator[str]]] = {
    ".pdf": _pdf,
    ".docx": _word,
    ".pptx": _slides,
    ".xlsx": _sheets,
}

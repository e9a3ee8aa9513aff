"""The words on a PDF's page, in the order in which the file has them, as PDFium reads them."""

import ctypes
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pypdfium2
from pypdfium2 import raw

from trawl._content.text import one_line

HYPHEN = "\x02"  # what PDFium makes of one that ends a line

_MONOSPACE = re.compile(rb"mono(?!type)|courier|consol|menlo|cms?[il]?tt|sftt|txtt|nimbusmon", re.I)
_MAX_WORDS_ON_A_SCAN = 10  # such as a stamp
_MAX_LINKS = 1000  # on one page


class Font(NamedTuple):
    size: float  # as it is shown
    is_monospace: bool
    angle: float  # of its lines


class Word(NamedTuple):
    """Characters of one font with no space between them. Places are measured along its line."""

    text: str
    font: Font
    left: float
    right: float
    baseline: float  # grows upwards
    follows_space: bool
    url: str | None


class _LinkArea(NamedTuple):
    box: raw.FS_RECTF
    url: str


def title_of(document: pypdfium2.PdfDocument) -> str:
    size = raw.FPDF_GetMetaText(document, b"Title", None, 0)
    title = ctypes.create_string_buffer(size)
    raw.FPDF_GetMetaText(document, b"Title", title, size)
    return one_line(title.raw.decode("utf-16-le", "replace").replace("\0", ""))


def words_on(document: pypdfium2.PdfDocument, number: int) -> list[Word]:
    page = document[number]
    links = list(_links(document, page))
    if document.formenv:
        page.flatten()  # the values of fields become text, once the page is loaded again
        page.close()
        page = document[number]
    text = page.get_textpage()
    words = [_word(text.raw, *run, links) for run in _runs(text.raw)]
    page.close()
    return words


def is_scanned(page: pypdfium2.PdfPage, words: list[Word]) -> bool:
    """Whether it has pictures in the place of text."""
    if len(words) > _MAX_WORDS_ON_A_SCAN:
        return False
    sizes = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in sizes)
    return bool(area > (math.prod(page.get_size()) / 2 if words else 0))


def _runs(text: Any) -> Iterator[tuple[str, int, Font, bool]]:
    """Each word's characters, the index of the first, its font, and whether it follows a space."""
    fonts: dict[bytes, Font] = {}
    run, owner, follows_space = "", b"", False
    count = raw.FPDFText_CountChars(text)
    for index in range(count + 1):
        code = raw.FPDFText_GetUnicode(text, index) if index < count else 0
        character = chr(code) if 0 < code <= 0x10FFFF else " "
        drawn = None if character.isspace() else raw.FPDFText_GetTextObject(text, index)
        address = bytes(drawn) if drawn else b""
        if run and (address != owner or run[-1] == HYPHEN):
            yield run, index - len(run), fonts[owner], follows_space
            run, follows_space = "", False
        if address:
            if address not in fonts:
                fonts[address] = _font(text, index, drawn)
            run += character
            owner = address
        elif character not in "\r\n":  # PDFium also puts these around a superscript
            follows_space = True


def _font(text: Any, index: int, drawn: Any) -> Font:
    matrix, name = raw.FS_MATRIX(), ctypes.create_string_buffer(256)
    raw.FPDFText_GetMatrix(text, index, matrix)
    font = raw.FPDFTextObj_GetFont(drawn)
    raw.FPDFFont_GetBaseFontName(font, name, len(name))
    size = abs(raw.FPDFText_GetFontSize(text, index)) * math.hypot(matrix.c, matrix.d)
    return Font(
        max(round(size, 1), 1),
        bool(_MONOSPACE.search(name.value)),
        round(math.atan2(matrix.b, matrix.a), 2),
    )


def _word(
    text: Any, characters: str, first: int, font: Font, follows_space: bool, links: list[_LinkArea]
) -> Word:
    cos, sin = math.cos(font.angle), math.sin(font.angle)
    x, y, box = ctypes.c_double(), ctypes.c_double(), raw.FS_RECTF()
    raw.FPDFText_GetCharOrigin(text, first, x, y)
    edges: list[float] = []
    for index in (first + len(characters) - 1, first):
        raw.FPDFText_GetLooseCharBox(text, index, box)
        edges += box.left * cos + box.bottom * sin, box.right * cos + box.top * sin
    return Word(
        characters.encode("utf-16", "surrogatepass").decode("utf-16", "replace"),
        font,
        min(edges),
        max(edges),
        y.value * cos - x.value * sin,
        follows_space,
        next((link.url for link in links if _has_centre(link.box, box)), None),
    )


def _has_centre(outer: raw.FS_RECTF, inner: raw.FS_RECTF) -> bool:
    x, y = (inner.left + inner.right) / 2, (inner.top + inner.bottom) / 2
    return bool(outer.left <= x <= outer.right and (y - outer.top) * (y - outer.bottom) <= 0)


def _links(document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage) -> Iterator[_LinkArea]:
    position, link = ctypes.c_int(), raw.FPDF_LINK()
    while position.value < _MAX_LINKS and raw.FPDFLink_Enumerate(page, position, link):
        action, box = raw.FPDFLink_GetAction(link), raw.FS_RECTF()
        size = raw.FPDFAction_GetURIPath(document, action, None, 0)
        if size and raw.FPDFLink_GetAnnotRect(link, box):
            url = ctypes.create_string_buffer(size)
            raw.FPDFAction_GetURIPath(document, action, url, size)
            yield _LinkArea(box, url.value.decode(errors="replace"))

"""Reads a PDF from standard input, and writes its `Conversion` as JSON.

The argument is the CPU time that it may take, in seconds.
"""

import contextlib
import json
import resource
import sys

import pypdfium2

from trawl._content.pdf import process, structure, words
from trawl._content.pdf.process import Conversion

_LOCKED = (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY)


def convert(pdf: bytes) -> Conversion:
    try:
        document = pypdfium2.PdfDocument(pdf)
    except pypdfium2.PdfiumError as error:
        if error.err_code in _LOCKED:
            return Conversion(problem="The PDF is encrypted, and needs a password or a key.")
        return process.DAMAGED
    document.init_forms()
    pages: list[list[words.Word]] = []
    scanned = damaged = count = 0
    while len(pages) < min(len(document), process.MAX_PAGES) and count < process.MAX_WORDS:
        try:
            found = words.words_on(document, len(pages))
            scanned += words.is_scanned(document[len(pages)], found)
        except pypdfium2.PdfiumError:
            found = []
            damaged += 1
        pages.append(found)
        count += len(found)
    of_all = f"of the PDF's {len(document):,} pages"
    problems = [
        f"Scanned, so that only OCR can read them: {scanned:,} {of_all}." if scanned else "",
        f"Damaged: {damaged:,} {of_all}." if damaged else "",
    ]
    return Conversion(
        structure.html_of(words.title_of(document), pages),
        " ".join(filter(None, problems)) or None,
        f"Only the first {len(pages):,} {of_all} were read. The limits are "
        f"{process.MAX_PAGES:,} pages and {process.MAX_WORDS:,} words."
        if len(pages) < len(document)
        else None,
    )


def _limit(kind: int, most: int) -> None:
    with contextlib.suppress(ValueError):  # the system's own limit is lower
        resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))


if __name__ == "__main__":
    _limit(resource.RLIMIT_CPU, int(sys.argv[1]))
    _limit(resource.RLIMIT_AS, process.MAX_MEMORY)
    _limit(resource.RLIMIT_CORE, 0)
    sys.stdout.write(json.dumps(convert(sys.stdin.buffer.read())))

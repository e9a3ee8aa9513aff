"""What all list formats share: numbered lines, and turning one line or cell into a request."""

import enum
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import attrs

from trawl._config.settings import InputSettings
from trawl._content import urls
from trawl._content.compression import DamagedData
from trawl._content.media import decode_undeclared
from trawl._content.text import printable, shorten
from trawl._model.errors import ConfigError, Reason
from trawl._model.request import Request, Unreadable

Entry = Request | Unreadable

KEPT_OF_BAD_LINE = 8192  # enough to reach the end of a password, and so to remove it
# Spaces, and what cannot be seen: zero-width and direction marks, and DOS's end of file.
BLANK = " \t\r\n\v\f\0\x1a\xa0\u2007\u2009\u200b\u200e\u200f\u202a\u202c\u202f\u2060\u3000\ufeff"
_CLOSERS = {
    '"': '"',
    "'": "'",
    "<": ">",
    "`": "`",
    "“": "”",
    "„": "“",
    "«": "»",
    "\u2018": "\u2019",
}
_TRAILING_COMMENT = re.compile(r"\s#(?:\s|$)|\s\s#")
_RUN_TOGETHER = re.compile(r"[\x00-\x1f]|\shttps?://")
_CELL_BREAK = re.compile(r"""[\t,;|^~"']""")
_LIKELY_HOST = re.compile(
    r"www\.|[^/]*\.(?:com|org|net|edu|gov|info|biz|app|dev|shop|example|xn--[\w-]+"
    r"|(?!md|py|js|ts|gz|sh|db)[a-z]{2})(?::\d+)?$"
)


class UrlScore(enum.IntEnum):
    """How likely a text is meant as a URL. The values are weights, for adding up."""

    NONE = 0
    POSSIBLE = 1  # could as well be a file or a login name
    HOST = 10
    LINK = 15  # a hyperlink in a workbook
    URL = 20


@attrs.frozen
class Source:
    """A file, a sheet or the command line. It makes entries, and names their place in errors."""

    name: str
    settings: InputSettings
    unit: str = "line"
    tabular: bool = False  # saved by a spreadsheet, as far as its name or format tells

    def entry(self, number: int, text: str, data: Mapping[str, Any]) -> Entry:
        try:
            return Request(_url_in(text), data=data)
        except urls.InvalidURL as why:
            return self.invalid(number, text, str(why), data)

    def invalid(self, number: int, text: str, why: str, data: Mapping[str, Any]) -> Unreadable:
        error = f"{self._place(number)} cannot be fetched: {why}."
        return Unreadable(_excerpt(text), Reason.INVALID_URL, error, data)

    def too_long(self, number: int, text: str) -> Unreadable:
        limit = self.settings.max_line_size
        error = f"{self._place(number)} is longer than {limit:,} bytes; raise --max-line-size."
        return Unreadable(_excerpt(text), Reason.TOO_LARGE, error)

    def _place(self, number: int) -> str:
        return f"{self.unit.capitalize()} {number} of {self.name}"


def url_score(text: str) -> UrlScore:
    if text.isalnum() and text.lower() != "localhost":  # as most cells are
        return UrlScore.NONE
    try:
        url = _url_in(text)
    except urls.InvalidURL:
        return UrlScore.NONE
    if "//" in text:
        return UrlScore.URL
    return UrlScore.HOST if _LIKELY_HOST.match(urls.host_of(url)) else UrlScore.POSSIBLE


def looks_like_host(text: str) -> bool:
    return url_score(text) >= UrlScore.HOST or (":" in text and bool(url_score(text)))


def holds_url(line: str) -> bool:
    """Whether a line has a URL somewhere, before its format is known."""
    return not is_blank_or_comment(line) and (
        "://" in line or any(map(url_score, _CELL_BREAK.split(line)))
    )


def is_blank_or_comment(line: str) -> bool:
    """A Markdown code fence counts as a comment."""
    line = line.lstrip(BLANK)
    return not line or line.startswith(("#", "// ", "```"))


def unwrapped(text: str) -> str:
    """Without the spaces, quotes and angle brackets around it."""
    text = text.strip(BLANK)
    for _ in range(4):
        if not text or _CLOSERS.get(text[0]) != text[-1]:
            break
        text = text[1:-1].strip(BLANK)
    return text


def _url_in(text: str) -> str:
    if text.startswith("http") and " " not in text and text.isprintable():
        return urls.normalize_typed(text)  # nearly every line: nothing to clean
    if "#" in text:
        text = _TRAILING_COMMENT.split(text, maxsplit=1)[0]
    text = unwrapped(text)
    # A URL parser would drop a tab or escape a space, and so make one wrong URL of two things.
    if _RUN_TOGETHER.search(text):
        raise urls.InvalidURL("it is not one URL")
    return urls.normalize_typed(text)


def _excerpt(text: str) -> str:
    return shorten(printable(urls.without_credentials(unwrapped(text[:KEPT_OF_BAD_LINE]))), 300)


class Line(NamedTuple):
    number: int
    text: str
    too_long: bool = False  # `text` is then only its start


def line_batches(chunks: Iterator[bytes], source: Source) -> Iterator[list[Line]]:
    """The lines that each chunk completes. Of a line over the limit, the rest is thrown away."""
    limit = source.settings.max_line_size
    number = 0
    unfinished = bytearray()
    after_cr = False
    try:
        for chunk in chunks:
            # A line ends at its CR, without waiting to see whether an LF follows.
            parts = (chunk.removeprefix(b"\n") if after_cr else chunk).splitlines()
            after_cr = chunk.endswith(b"\r") if chunk else after_cr
            rest = parts.pop() if parts and not chunk.endswith((b"\r", b"\n")) else b""
            if parts and unfinished:
                parts[0] = bytes(unfinished) + parts[0]
                unfinished.clear()
            if len(unfinished) <= limit:
                unfinished += rest
            yield [line_of(n, part, limit) for n, part in enumerate(parts, number + 1)]
            number += len(parts)
    except DamagedData as damage:
        raise ConfigError(
            f"Cannot read {source.name} past line {number:,}: {damage}. Get a whole copy."
        ) from None
    if unfinished:
        yield [line_of(number + 1, bytes(unfinished), limit)]


def line_of(number: int, raw: bytes, limit: int) -> Line:
    if len(raw) > limit:
        return Line(number, raw[:KEPT_OF_BAD_LINE].decode(errors="replace"), too_long=True)
    # Line by line, since joined files may each have an encoding and a byte order mark.
    return Line(number, decode_undeclared(raw.removeprefix(b"\xef\xbb\xbf")))

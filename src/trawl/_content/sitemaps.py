"""Sitemaps, their indexes, and feeds. The content decides which: names and headers often lie.

XML is read by a lenient streaming tokenizer that defines no entities. lxml's recovery mode is no
substitute: after one bare `&`, which sitemaps often have, it silently drops parts of URLs.
"""

import codecs
import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from trawl._content import compression, media, urls
from trawl._content.text import unescape_xml

HEAD = 64 * 1024  # the root element starts within this

_MAX_URL = 16 * 1024
_MAX_GZIP_LAYERS = 3
# For each root, the elements that stand for an entry and the child of theirs that holds its URL.
_FORMATS = {
    b"urlset": ((b"url", b"sitemap"), b"loc"),
    b"sitemapindex": ((b"url", b"sitemap"), b"loc"),
    b"rss": ((b"item",), b"link"),
    b"rdf": ((b"item",), b"link"),
    b"feed": ((b"entry",), b"link"),
}
_HTML = (b"html", b"head", b"body", b"title", b"script", b"meta")
_MAX_TAGS_BEFORE_ROOT = 200  # a server's warnings can come first
_TEXT_START = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s++|#[^\r\n]*+)*+https?://[^\s<>]++[ \t]*+(?:[\r\n]|\Z)", re.IGNORECASE
)

_MAX_TAG = 64 * 1024
_XML_TOKEN = re.compile(
    rb"(?P<section><!--|<!\[CDATA\[)|<(?P<end>/?)(?P<name>[\w:.-]++)(?P<rest>[^<>]*+)>"
)
_SECTION_ENDS = {b"<!--": b"-->", b"<![CDATA[": b"]]>"}
_ATTRIBUTE = re.compile(rb"""(?<![\w:.-])([\w:.-]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)')""")


class SitemapTooLarge(ValueError):
    """A sitemap is larger than the limit, once unpacked."""


class SitemapCutShort(ValueError):
    """A sitemap ends early, so it may lack entries."""


@attrs.frozen
class SitemapEntry:
    url: str | None  # normalised; None if `text` is no http(s) URL
    is_sitemap: bool = False
    text: str = attrs.field(default="", eq=False, repr=False)
    is_translation: bool = attrs.field(default=False, eq=False)  # of the entry that holds it


class _Tag(NamedTuple):
    """A start or end tag. Its attributes are parsed only on request."""

    name: bytes  # in lower case, with its prefix
    is_end: bool
    rest: bytes

    @property
    def is_empty(self) -> bool:
        return self.rest.endswith(b"/")

    @property
    def attributes(self) -> dict[bytes, bytes]:
        return {name: double or single for name, double, single in _ATTRIBUTE.findall(self.rest)}


def is_sitemap(body: bytes) -> bool:
    """Whether these bytes are a sitemap, an index, a feed, or text with one URL a line."""
    head, _ = _unpacked(body, None)
    return is_xml_sitemap(head) or bool(_TEXT_START.match(head))


def read_sitemap(body: bytes, url: str, limit: int) -> Iterator[SitemapEntry]:
    """The complete entries. A body that is not a sitemap has none.

    After those in the first `limit` unpacked bytes, raises SitemapTooLarge if more follow.
    After the last one that could be read, raises SitemapCutShort if the end is missing.
    """
    head, chunks = _unpacked(body, limit)
    chunks = _bounded(chunks, limit)
    try:
        if is_xml_sitemap(head):
            yield from read_xml(head, chunks, url)
        elif _TEXT_START.match(head):
            yield from _read_text(chunks)
        elif len(head) > limit:
            raise _too_large(limit)
    except compression.DamagedData as why:
        raise SitemapCutShort(f"The sitemap is not whole: {why}.") from None


def is_xml_sitemap(head: bytes) -> bool:
    return _root_of(head) is not None


def read_xml(head: bytes, chunks: Iterator[bytes], base: str | None) -> Iterator[SitemapEntry]:
    """The entries in `chunks`, which start with `head` and pass `is_xml_sitemap`."""
    root = _root_of(head)
    assert root is not None
    declared = media.declared_encoding(head.lstrip(), "text/xml")
    content_type = f"text/plain; charset={declared}" if declared else "text/plain"
    for kind, raw in _locations(_check_root_closes(root, _tokens(chunks)), *_FORMATS[root]):
        text = raw.decode() if raw.isascii() else media.decode(raw, content_type)
        text = unescape_xml(text).strip()
        # Any word would pass for a relative URL, and only Atom allows those.
        relative = text.startswith(("/", "./", "../")) or (root == b"feed" and bool(text))
        is_sitemap = kind == b"sitemap" or root == b"sitemapindex"
        entry = _entry(text, base if relative else None, is_sitemap)
        yield attrs.evolve(entry, is_translation=True) if kind == b"link" else entry


def _root_of(head: bytes) -> bytes | None:
    tags = (token for token in _tokens(iter([head[:HEAD]])) if isinstance(token, _Tag))
    for tag in itertools.islice(tags, _MAX_TAGS_BEFORE_ROOT):
        name = tag.name.rpartition(b":")[2]
        if name in _HTML:
            break
        if name in _FORMATS and (name != b"rdf" or b"purl.org/rss" in tag.rest):
            return name
    return None


def _check_root_closes(root: bytes, stream: Iterator[_Tag | bytes]) -> Iterator[_Tag | bytes]:
    """Passes the tokens on, and then raises Damaged if the root element is still open."""
    is_open = False
    for token in stream:
        if isinstance(token, _Tag) and token.name.rpartition(b":")[2] == root:
            is_open = not (token.is_end or token.is_empty)
        yield token
    if is_open:
        raise compression.DamagedData("its XML is cut short")


def _translation(tag: _Tag) -> bytes | None:
    """The URL of an `xhtml:link`, which names the same page in another language."""
    attributes = tag.attributes if tag.name.rpartition(b":")[2] == b"link" else {}
    return attributes.get(b"href") if attributes.get(b"rel") == b"alternate" else None


def _locations(
    stream: Iterator[_Tag | bytes], records: tuple[bytes, ...], url_tag: bytes
) -> Iterator[tuple[bytes, bytes]]:
    """Each entry's kind and URL."""
    record = None  # the open entry, until it has given its URL
    kind = wanted = text = b""
    child = None  # the entry's open child
    for token in stream:
        if isinstance(token, bytes):
            if record and child in (None, wanted) and len(text) <= _MAX_URL:
                text = (text + token).lstrip()
        elif url_tag == b"loc" and (href := _translation(token)):
            yield b"link", href
        elif record is None or (token.name == record and not token.is_end):
            prefix, colon, kind = token.name.rpartition(b":")
            if kind in records and not token.is_end and not token.is_empty:
                # The prefix tells an entry's own `loc` from an image's.
                record, wanted, child, text = token.name, prefix + colon + url_tag, None, b""
        elif token.is_end:
            # Some indexes leave out `loc`, and have the URL as the entry's own text.
            if token.name == child == wanted or (token.name == record and text):
                yield kind, text
                record = None
            elif token.name == record:
                record = None
            elif token.name == child:
                child = None
        elif child is None:
            attributes = token.attributes if token.name == wanted else {}
            if b"href" in attributes and attributes.get(b"rel", b"alternate") == b"alternate":
                yield kind, attributes[b"href"]
                record = None
            elif not token.is_empty and b"href" not in attributes:
                child, text = token.name, b""


def _read_text(chunks: Iterator[bytes]) -> Iterator[SitemapEntry]:
    unfinished = b""
    for chunk in itertools.chain(chunks, [b"\n"]):
        *lines, unfinished = re.split(rb"[\r\n]+", unfinished + chunk)
        unfinished = unfinished[: _MAX_URL + 1]
        for line in lines:
            text = media.decode_undeclared(line.removeprefix(codecs.BOM_UTF8)).strip()
            if text and not text.startswith("#"):
                yield _entry(text, None, False)


def _entry(text: str, base: str | None, is_sitemap: bool) -> SitemapEntry:
    url = None
    if len(text) <= _MAX_URL:
        with contextlib.suppress(urls.InvalidURL):
            url, _ = urls.split_credentials(urls.normalize(text, base))
    return SitemapEntry(url, is_sitemap, text)


def _unpacked(body: bytes, limit: int | None) -> tuple[bytes, Iterator[bytes]]:
    """The head of the content, and all of it. The outer gzip layers are bounded too."""
    chunks = (body[n : n + compression.CHUNK] for n in range(0, len(body), compression.CHUNK))
    start, content = compression.peek(chunks)
    with contextlib.suppress(compression.DamagedData):
        for layer in range(_MAX_GZIP_LAYERS):
            if start.startswith(compression.GZIP):
                if layer and limit is None:  # padding can hide any amount of work before the head
                    content = itertools.islice(content, 16)
                elif layer and limit is not None:
                    content = _bounded(content, limit)
                start, content = compression.peek(compression.inflated(content))
        return _head(compression.ascii_compatible(start, content)[1])
    return b"", iter(())


def _head(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Like `compression.peek`, but damage is raised only when the reader gets that far."""
    head = b""
    try:
        while len(head) < HEAD and (chunk := next(chunks, None)) is not None:
            head += chunk
    except compression.DamagedData as damage:
        return head, _yield_then_raise(head, damage)
    return head, itertools.chain([head], chunks)


def _yield_then_raise(head: bytes, damage: Exception) -> Iterator[bytes]:
    yield head
    raise damage


def _bounded(chunks: Iterator[bytes], limit: int) -> Iterator[bytes]:
    room = limit
    for chunk in chunks:
        yield chunk[:room]
        room -= len(chunk)
        if room < 0:
            raise _too_large(limit)


def _too_large(limit: int) -> SitemapTooLarge:
    return SitemapTooLarge(f"The sitemap is larger than {limit:,} bytes when unpacked.")


def _tokens(chunks: Iterator[bytes]) -> Iterator[_Tag | bytes]:
    """Text comes in pieces, and escaped, even if it stood in a CDATA section."""
    data = b""
    section_end = None
    for chunk in chunks:
        data += chunk
        position = 0
        while True:
            if section_end is not None:
                found = data.find(section_end, position)
                stop = max(position, len(data) - 2) if found < 0 else found
                if section_end == b"]]>":
                    yield data[position:stop].replace(b"&", b"&amp;")
                position = stop
                if found < 0:
                    break
                position, section_end = found + len(section_end), None
            token = _XML_TOKEN.search(data, position)
            if token is None:
                # Hold back what the next chunk may complete to a tag.
                stop = data.rfind(b"<", max(position, len(data) - _MAX_TAG))
                stop = len(data) if stop < 0 else stop
                yield data[position:stop]
                position = stop
                break
            if token.start() > position:
                yield data[position : token.start()]
            position = token.end()
            if token["section"]:
                section_end = _SECTION_ENDS[token["section"]]
            else:
                yield _Tag(token["name"].lower(), bool(token["end"]), token["rest"])
        data = data[position:]

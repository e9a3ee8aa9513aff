"""A streaming tokenizer for broken XML, and XHTML rewritten for an HTML parser.

No entity is ever defined. An XML library's recovery mode is no substitute: after one bare `&`,
which sitemaps often have, it silently drops parts of URLs.
"""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from trawl._content.limits import ATTRIBUTES, FLAGS, NAME, VOID

_MAX_TAG = 64 * 1024
_TOKEN = re.compile(
    rb"(?P<section><!--|<!\[CDATA\[)|<(?P<end>/?)(?P<name>[\w:.-]++)(?P<rest>[^<>]*+)>"
)
_SECTION_ENDS = {b"<!--": b"-->", b"<![CDATA[": b"]]>"}
_ATTRIBUTE = re.compile(rb"""(?<![\w:.-])([\w:.-]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)')""")
_REFERENCE = re.compile(r"&(?:(amp|lt|gt|quot|apos)|#(\d{1,7})|#x([0-9a-fA-F]{1,6}));")
_NAMED = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}

_CDATA = r"<!\[CDATA\[(?P<data>.*?)(?:\]\]>|\Z)"
_XHTML_TOKEN = re.compile(
    rf"""{_CDATA} | <!--.*?(?:-->|\Z) | (?P<instruction><\?.*?(?:\?>|\Z))
       | (?P<doctype><!DOCTYPE[^<\[>]*+)\[.*?(?:\]\s*+>|\Z)
       | <(?P<end>/?)(?P<name>{NAME}){ATTRIBUTES}>?""",
    FLAGS,
)
# HTML takes the text of these as it stands.
_CODE = {
    name: re.compile(rf"{_CDATA}|(?P<end></{name}\s*+>|\Z)|&\#?\w++;", FLAGS)
    for name in ("script", "style")
}


class Tag(NamedTuple):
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


def tokens(chunks: Iterator[bytes]) -> Iterator[Tag | bytes]:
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
            token = _TOKEN.search(data, position)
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
                yield Tag(token["name"].lower(), bool(token["end"]), token["rest"])
        data = data[position:]


def unescape(text: str) -> str:
    """Not html.unescape, which would read the `&copy` of a query as ©."""
    return _REFERENCE.sub(_character, text)


def _character(reference: re.Match[str]) -> str:
    name, decimal, hexadecimal = reference.groups()
    if name:
        return _NAMED[name]
    code = int(decimal) if decimal else int(hexadecimal, 16)
    return chr(code) if 0 < code <= 0x10FFFF else "\ufffd"


def as_html(source: str) -> str:
    """Rewrite XHTML so that an HTML parser reads what an XML parser would."""
    parts: list[str] = []
    position = 0
    while token := _XHTML_TOKEN.search(source, position):
        parts += source[position : token.start()], _rewritten(token)
        position = token.end()
        if token["name"] in _CODE and not token["end"] and not token[0].endswith("/>"):
            code, position = _code(source, position, token["name"])
            parts.append(code)
    return "".join([*parts, source[position:]])


def _rewritten(token: re.Match[str]) -> str:
    if token["data"] is not None:
        return html.escape(token["data"], quote=False)
    if token["instruction"]:
        return ""
    if token["doctype"]:
        return f"{token['doctype']}>"
    if token["name"] in VOID:
        return "" if token["end"] else token[0]
    if token["name"] and token[0].endswith("/>"):
        return f"{token[0][:-2]}></{token['name']}>"
    return token[0]


def _code(source: str, position: int, name: str) -> tuple[str, int]:
    """The text of a script or a style sheet, and where it ends."""
    parts = []
    for token in _CODE[name].finditer(source, position):
        parts.append(source[position : token.start()])
        if token["end"] is not None:
            break
        parts.append(unescape(token[0]) if token["data"] is None else token["data"])
        position = token.end()
    return re.sub(f"(?i)</(?={name})", r"<\\/", "".join(parts)), token.start()

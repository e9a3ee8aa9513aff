"""A response body's media type and character encoding, decided as a browser decides them."""

import codecs
import functools
import re

import webencodings

from trawl._content.limits import exceeded_limit
from trawl._content.text import well_formed
from trawl._content.tree import parser_of

_HTML_START = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*<(?:!--|(?:!doctype html|html|head|script|iframe|h1|div|font|table|a"
    rb"|style|title|b|body|br|p)[ >])",
    re.IGNORECASE,
)
_BINARY = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_UNKNOWN = {"", "unknown/unknown", "application/unknown", "*/*"}

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16le",
    codecs.BOM_UTF16_BE: "utf-16be",
}
_PRESCAN = 1024
_MAX_HEAD = 256 * 1024
_HEADER_CHARSET = re.compile(r""";\s*charset\s*=\s*["']?([^\s"';,]+)""", re.IGNORECASE)
_META_CHARSET = re.compile(
    r"""charset\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s;"'][^\s;]*))""", re.IGNORECASE | re.ASCII
)
_XML_DECLARATION = re.compile(rb"""<\?xml\s[^>]*?encoding\s*=\s*["']([\w.:-]+)["']""")
# A document whose declaration could be read as ASCII is not in these, whatever it says.
_IMPOSSIBLE = {"utf-16le": "utf-8", "utf-16be": "utf-8", "x-user-defined": "windows-1252"}
# Browsers read more under these names than Python's codecs of the same name do.
_WIDER_CODECS = {"gbk": "gb18030", "euc-jp": "euc_jis_2004", "iso-2022-jp": "iso2022_jp_ext"}


@functools.lru_cache
def declared_type(content_type: str) -> str | None:
    """The media type in a Content-Type header, or None if it names none."""
    media_type = re.split("[;,]", content_type, maxsplit=1)[0].strip().lower()
    return None if media_type in _UNKNOWN or "/" not in media_type else media_type


def sniffed_type(body: bytes) -> str | None:
    """The media type of a body that came without one."""
    if not body:
        return None
    if _HTML_START.match(body):
        return "text/html"
    return "application/octet-stream" if _BINARY.search(body, 0, 1024) else "text/plain"


def is_html(media_type: str | None) -> bool:
    return media_type in ("text/html", "application/xhtml+xml")


def is_pdf(media_type: str | None, body: bytes) -> bool:
    """Downloads often have a type that says nothing, such as application/octet-stream."""
    if media_type == "application/pdf":
        return bool(body)
    return body.startswith(b"%PDF-") and not is_html(media_type)


def is_text(media_type: str | None) -> bool:
    return media_type is not None and (
        media_type.startswith("text/")
        or media_type.endswith(("json", "/xml", "+xml", "/javascript"))
    )


def decode(body: bytes, content_type: str) -> str:
    """Read a body as a browser would. `content_type` is the whole header, with parameters."""
    return text_and_encoding(body, content_type)[0]


def text_and_encoding(body: bytes, content_type: str) -> tuple[str, str]:
    """What `decode` gives, and the WHATWG name of the encoding that it was read in."""
    for mark, name in _BYTE_ORDER_MARKS.items():
        if body.startswith(mark):
            return _decode_as(body[len(mark) :], name), name
    declared = declared_encoding(body, content_type)
    return _undeclared(body) if declared is None else (_decode_as(body, declared), declared)


def decode_undeclared(body: bytes) -> str:
    """UTF-8 if the bytes are valid as that, else windows-1252."""
    return _undeclared(body)[0]


def _undeclared(body: bytes) -> tuple[str, str]:
    try:
        return body.decode(), "utf-8"
    except UnicodeDecodeError:
        return _decode_as(body, "windows-1252"), "windows-1252"


def encode(text: str, label: str) -> bytes:
    """As a browser writes a query: what the encoding lacks becomes a reference, as `&#32178;`."""
    name = _name_of(label)
    if name is None or name in ("utf-16le", "utf-16be", "replacement"):
        return text.encode()
    if name.startswith("windows-"):
        table = codecs.charmap_build(_code_page(name).replace("\ufffd", "\ufffe"))
        return codecs.charmap_encode(text, "xmlcharrefreplace", table)[0]
    if name == "shift_jis":
        ibm = _ibm_extensions()
        return b"".join(ibm.get(c) or c.encode("cp932", "xmlcharrefreplace") for c in text)
    return _codec(name).encode(text, "xmlcharrefreplace")[0]


@functools.cache
def _ibm_extensions() -> dict[str, bytes]:
    """Shift_JIS has two codes for these. Python writes the first, and browsers the second."""
    codes = (code.to_bytes(2) for code in range(0xFA40, 0xFC4C))
    by_character = {code.decode("cp932", "replace"): code for code in codes}
    return {
        c: code
        for c, code in by_character.items()
        if b"\xed" < c.encode("cp932", "ignore") < b"\xef"
    }


def declared_encoding(body: bytes, content_type: str) -> str | None:
    """The WHATWG name of the encoding that the header, the media type or the document gives."""
    if (charset := _HEADER_CHARSET.search(content_type)) and (name := _name_of(charset[1])):
        return name
    media_type = declared_type(content_type) or sniffed_type(body) or ""
    if media_type.endswith("json"):
        return "utf-8"
    if media_type.endswith(("/xml", "+xml")):
        name = _in_xml_declaration(body)
    elif media_type == "text/html":
        name = _in_meta(body) or _in_xml_declaration(body)
    else:
        return None
    return name and _IMPOSSIBLE.get(name, name)


def _in_xml_declaration(body: bytes) -> str | None:
    declaration = _XML_DECLARATION.match(body, 0, _PRESCAN)
    return _name_of(declaration[1].decode()) if declaration else None


def _in_meta(body: bytes) -> str | None:
    # Past the standard's prescan, browsers still heed a declaration in the head.
    for size, selector in ((_PRESCAN, "meta"), (_MAX_HEAD, "head meta")):
        last = body[:size].lower().rfind(b"charset")
        if last < 0 or exceeded_limit(top := body[: last + _PRESCAN].decode("latin-1")):
            continue
        for meta in parser_of(top).css(selector):
            attributes = meta.attributes
            label = attributes.get("charset")
            if label is None and (attributes.get("http-equiv") or "").lower() == "content-type":
                charset = _META_CHARSET.search(attributes.get("content") or "")
                label = "".join(charset.groups("")) if charset else None
            if label and (name := _name_of(label)):
                return name
    return None


@functools.lru_cache
def _name_of(label: str) -> str | None:
    encoding = webencodings.lookup(label) if label.isascii() else None
    return None if encoding is None else encoding.name


def _decode_as(body: bytes, name: str) -> str:
    if name == "replacement":  # encodings that can smuggle markup are not read at all
        return "\ufffd" if body else ""
    if name == "utf-8":  # its decoder gives no surrogates
        return body.decode(errors="replace")
    if name.startswith("windows-"):
        return codecs.charmap_decode(body, "replace", _code_page(name))[0]
    return well_formed(_codec(name).decode(body, "replace")[0])


def _codec(name: str) -> codecs.CodecInfo:
    if name in _WIDER_CODECS:
        return codecs.lookup(_WIDER_CODECS[name])
    return (webencodings.lookup(name) or webencodings.UTF8).codec_info


@functools.cache
def _code_page(name: str) -> str:
    """Bytes below 0xA0 that Windows leaves undefined are control characters to a browser."""
    table = _codec(name).decode(bytes(range(256)), "replace")[0]
    return "".join(chr(n) if c == "\ufffd" and n < 0xA0 else c for n, c in enumerate(table))

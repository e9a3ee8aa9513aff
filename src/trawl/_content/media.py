"""What kind of document a response holds."""

import re

_HTML_START = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*<(?:!--|(?:!doctype html|html|head|script|iframe|h1|div|font|table|a"
    rb"|style|title|b|body|br|p)[ >])",
    re.IGNORECASE,
)
_BINARY = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_UNKNOWN = {"", "unknown/unknown", "application/unknown", "*/*"}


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


def is_text(media_type: str | None) -> bool:
    return media_type is not None and (
        media_type.startswith("text/")
        or media_type.endswith(("json", "/xml", "+xml", "/javascript"))
    )

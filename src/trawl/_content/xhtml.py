"""XHTML, rewritten so that an HTML parser reads what an XML parser would."""

import html
import re

from trawl._content.markup import unescape
from trawl._content.tags import ATTRIBUTES, FLAGS, NAME, VOID

_CDATA = r"<!\[CDATA\[(?P<data>.*?)(?:\]\]>|\Z)"
_TOKEN = re.compile(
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


def as_html(source: str) -> str:
    parts: list[str] = []
    position = 0
    while token := _TOKEN.search(source, position):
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

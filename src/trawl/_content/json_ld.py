"""JSON-LD as sites write it: wrapped in comments, and often escaped as if it were HTML."""

import html
import html.entities
import json
import re
from typing import Any

from trawl._content.text import portable_json

_JSON_START = re.compile(r"(?:\s++|<!--|<!\[CDATA\[|/\*.*?\*/|//[^\n{]*+)*+", re.DOTALL)
_JSON = json.JSONDecoder(
    strict=False,  # sites leave line breaks in strings
    parse_int=lambda text: int(text) if int(text).bit_length() < 64 else text,
)
_REFERENCE = re.compile(r"&(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|\w{2,32});", re.ASCII)


def objects_in(script: str) -> list[dict[str, Any]]:
    """The objects of one block. A broken one has none."""
    value = _parsed(script) or _parsed(_unescaped(script))
    things = value if isinstance(value, list) else [value]
    return [_unescaped(thing) for thing in things if isinstance(thing, dict)]


def _parsed(script: str) -> Any:
    start = _JSON_START.match(script)
    assert start is not None  # the pattern also matches nothing
    try:
        return portable_json(_JSON.raw_decode(script, start.end())[0])
    except (ValueError, RecursionError):
        return None


def _unescaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unescaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unescaped(item) for item in value]
    return _REFERENCE.sub(_character, value) if isinstance(value, str) else value


def _character(reference: re.Match[str]) -> str:
    # Given a name, html.unescape would also read the `&reg` of `&region;`.
    if reference[1].startswith("#"):
        return html.unescape(reference[0])
    return html.entities.html5.get(f"{reference[1]};", reference[0])

"""What a page says about itself."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from selectolax.lexbor import LexborNode

from trawl._content import urls
from trawl._content.text import one_line, well_formed

_AGENTS = ("robots", "trawl")
# A directive, perhaps with a value, or the name of the crawler that those after it are for.
_DIRECTIVE = re.compile(
    r"(?P<valued>max-[\w-]++\s*+:\s*+[\w-]++|unavailable_after\s*+:(?:\s*+[a-z]++,)?[^,]*+)"
    r"|(?P<word>[\w*-]++)(?P<is_agent>\s*+:)?"
)
_JSON_START = re.compile(r"(?:\s++|<!--|<!\[CDATA\[|/\*.*?\*/|//[^\n{]*+)*+", re.DOTALL)
_JSON = json.JSONDecoder(strict=False)  # sites leave line breaks in strings
_MAX_JSON_DEPTH = 64


def meta_of(root: LexborNode, base: urls.Base, robots_header: str) -> dict[str, Any]:
    """Where a page says a thing twice, the first wins; robots directives add up."""
    description = canonical = None
    robots = list(_directives(robots_header))
    hreflang: dict[str, str] = {}
    open_graph: dict[str, str] = {}
    for tag in root.css("meta[content]"):
        name = (tag.attrs.get("name") or "").strip().lower()
        key = (tag.attrs.get("property") or name).strip().lower()
        content = one_line(tag.attrs.get("content") or "")
        if name in _AGENTS:
            robots += _directives(content)
        elif name == "description":
            description = description or content
        if key.startswith("og:"):
            open_graph.setdefault(key.removeprefix("og:"), content)
    for tag in root.css("link[rel][href]"):
        rel = (tag.attrs.get("rel") or "").lower().split()
        language = (tag.attrs.get("hreflang") or "").strip()
        if "canonical" in rel:
            canonical = canonical or _target(tag, base)
        if "alternate" in rel and language and (url := _target(tag, base)):
            hreflang.setdefault(language, url)
    scripts = root.css('script[type*="application/ld+json" i]')
    return {
        "description": description,
        "canonical": canonical,
        "lang": (root.attrs.get("lang") or root.attrs.get("xml:lang") or "").strip() or None,
        "robots": list(dict.fromkeys(robots)),
        "hreflang": hreflang,
        "open_graph": open_graph,
        "json_ld": [thing for script in scripts for thing in _json_ld(script.text())],
    }


def _target(link: LexborNode, base: urls.Base) -> str | None:
    try:
        return urls.split_credentials(base.normalize(link.attrs.get("href") or ""))[0]
    except urls.InvalidURL:
        return None


def _directives(text: str) -> Iterator[str]:
    for_us = True
    for found in _DIRECTIVE.finditer(well_formed(text).lower()):
        if found["is_agent"]:
            for_us = found["word"] in (*_AGENTS, "*")
        elif for_us and found["word"] == "none":
            yield from ("noindex", "nofollow")
        elif for_us:
            yield re.sub(r":\s+", ":", found[0].strip(), count=1)


def _json_ld(text: str) -> list[dict[str, Any]]:
    """The objects of one block, whatever is wrapped around them. None, if it is broken."""
    start = _JSON_START.match(text)
    assert start is not None  # the pattern also matches nothing
    try:
        value = _portable(_JSON.raw_decode(text, start.end())[0], _MAX_JSON_DEPTH)
    except (ValueError, RecursionError):
        return []
    things = value if isinstance(value, list) else [value]
    return [thing for thing in things if isinstance(thing, dict)]


def _portable(value: Any, depth: int) -> Any:
    """Without what Python's parser accepts and other JSON writers refuse."""
    if depth < 0:
        raise ValueError("nested too deeply")
    match value:
        case dict():
            return {well_formed(key): _portable(item, depth - 1) for key, item in value.items()}
        case list():
            return [_portable(item, depth - 1) for item in value]
        case str():
            return well_formed(value)
        case float() if not math.isfinite(value):
            return None
        case int() if value.bit_length() > 63:
            return str(value)
    return value

"""A parsed page: its elements, links and metadata."""

import functools
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
from selectolax.lexbor import LexborNode, SelectolaxError

from trawl._content import tree, urls
from trawl._content.text import one_line, well_formed

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode


if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode


# SECTION: The `Refresh` header, and the meta tag that stands for it.

# The one in <noscript> leads to a page that asks for JavaScript.
REFRESH = 'meta[http-equiv="refresh" i][content]:not(noscript *)'
_ORDER = re.compile(
    r"""\s*+(?=[\d.])(\d*+)[\d.]*+(?=[\s;,])\s*+[;,]?\s*+(?:url\s*+=\s*+)?
        (?:"([^"]*)|'([^']*)|(.*))""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL | re.ASCII,
)


class Refresh(NamedTuple):
    target: str  # as it is written
    is_immediate: bool


def parse_refresh(value: str) -> Refresh | None:
    """None unless it leads to another document."""
    found = _ORDER.match(value)
    if found is None:
        return None
    seconds, *targets = found.groups("")
    target = "".join(targets).strip()
    return Refresh(target, not seconds.strip("0")) if target and target[0] != "#" else None


# SECTION: Where a page leads.

_OTHER_SCHEME = re.compile(r"\s*(?!https?:)[a-z][a-z0-9+.-]*:", re.IGNORECASE)
_MAX_STEPS_IN_TEXT = 1000  # links can nest, and each would then read all the others


@attrs.frozen
class Link:
    """A link or frame. `url` is absolute and normalised, and `rel` is in lower case."""

    url: str
    text: str = ""
    rel: tuple[str, ...] = ()


def find_links(
    root: "LexborNode", base: urls.Base, refresh: str | None
) -> tuple[tuple[Link, ...], int]:
    """The http(s) links in document order, and how many others could not be parsed.

    `refresh` is where the document sends a browser by itself, which comes first.
    """
    links = []
    invalid = 0
    for target, node in itertools.chain([(refresh, None)] if refresh else [], _targets(root)):
        try:
            url, _ = urls.split_credentials(base.normalize(target))
        except urls.InvalidURL:
            invalid += not _OTHER_SCHEME.match(target)
        else:
            links.append(Link(url) if node is None else Link(url, _label(node), _rel(node)))
    return tuple(links), invalid


def _targets(root: "LexborNode") -> Iterator[tuple[str, "LexborNode"]]:
    for node in root.css("a[href], area[href], frame[src], iframe[src]"):
        is_frame = node.tag in ("frame", "iframe")
        target = node.attrs.get("src" if is_frame else "href") or ""
        if not is_frame or target.strip():
            yield target, node


def _rel(node: "LexborNode") -> tuple[str, ...]:
    rel = node.attrs.get("rel")
    return tuple(rel.lower().replace(",", " ").split()) if rel else ()


def _label(node: "LexborNode") -> str:
    """The text of a link, or else what a screen reader would say."""
    if node.tag == "a" and (text := one_line(_text(node))):
        return text
    image = node.css_first("[alt]")
    alt = None if image is None else image.attrs.get("alt")
    return one_line(node.attrs.get("aria-label") or alt or node.attrs.get("title") or "")


def _text(link: "LexborNode") -> str:
    child = link.first_child
    if child is not None and child.is_text_node and child.next is None:  # as in most links
        return child.text_content or ""
    from trawl._content.tree import text_of

    return text_of(link, max_steps=_MAX_STEPS_IN_TEXT)


# SECTION: What a page says about itself.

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


# SECTION: A part of a page, as plugins see it. The parser is imported only once there is one.


class Element:
    """An element of a page, from `page.css` or `page.first`."""

    __slots__ = ("_base", "_node")

    def __init__(self, node: "LexborNode", base: urls.Base) -> None:
        self._node = node
        self._base = base

    def __repr__(self) -> str:
        return f"<Element {self.tag!r}>"

    @property
    def tag(self) -> str:
        return self._node.tag or ""

    @property
    def attrs(self) -> Mapping[str, str]:
        """The attributes. One that has no value is ""."""
        return {name: value or "" for name, value in self._node.attributes.items()}

    @property
    def text(self) -> str:
        """The readable text, with a line for each block."""
        from trawl._content.tree import text_of

        return text_of(self._node)

    @property
    def html(self) -> str:
        """The markup, with the element's own tags."""
        return self._node.html or ""

    @property
    def markdown(self) -> str:
        from trawl._content.markdown import markdown_of

        return markdown_of(self._node, self._base)

    def url(self, attribute: str) -> str | None:
        """An attribute as an absolute URL, or None if it is missing or cannot be parsed."""
        value = self.attrs.get(attribute)
        return None if value is None else self._base.resolve(value)

    def css(self, selector: str) -> list["Element"]:
        """The descendants that match, in document order. A bad selector is a ValueError."""

        nodes = select(self._node, selector)
        return [Element(node, self._base) for node in nodes if node.mem_id != self._node.mem_id]

    def first(self, selector: str) -> "Element | None":
        return next(iter(self.css(selector)), None)


# SECTION: Reading HTML.

# A top that needs no parser: nothing in it can hide a title, or change its text.
_PLAIN_TOP = re.compile(
    r"""(?: \s++ | <(?:!doctype|html|head|meta|link)
                   (?:\s++[\w:-]++(?:="[^"<>]*+"|=[\w-]++)?)*+ \s*+/?> )*+
        <title>([^<&\0\ud800-\udfff]*+)</title>""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_TITLE_END = re.compile("</title>", re.IGNORECASE)


class Document:
    """A page's HTML, parsed once for all its views. With no HTML, nothing is found in it."""

    def __init__(self, html: str | None, url: urls.Base, refresh_header: str | None = None) -> None:
        self._url = url
        self._refresh_header = refresh_header
        # Not cached_property: in Python 3.11 its one lock would make all documents take turns.
        self._links: tuple[tuple[Link, ...], int] | None = None
        self._is_html = html is not None
        self._node = tree.parse(html or "")
        self.base = _base_of(self._node, url)
        self.root = Element(self._node, self.base)

    def css(self, selector: str) -> list[Element]:
        nodes = select(self._node, selector)  # first, so that a bad selector is always refused
        return [Element(node, self.base) for node in nodes] if self._is_html else []

    def first(self, selector: str) -> Element | None:
        return next(iter(self.css(selector)), None)

    @property
    def refresh(self) -> Refresh | None:
        """Where the header, or else a meta tag, sends a browser. The target is absolute."""
        value, base = self._refresh_header, self._url
        if value is None and (tag := self._node.css_first(REFRESH)) is not None:
            value, base = tag.attrs.get("content"), self.base
        order = parse_refresh(value or "")
        target = order and base.resolve(order.target)
        return order._replace(target=target) if order and target else None

    @property
    def links(self) -> tuple[tuple[Link, ...], int]:
        """The links, and the number of those that could not be parsed."""
        if self._links is None:
            refresh = self.refresh
            self._links = find_links(self._node, self.base, refresh.target if refresh else None)
        return self._links

    def meta(self, robots_header: str) -> dict[str, Any]:
        return meta_of(self._node, self.base, robots_header)


def select(root: LexborNode, selector: str) -> list[LexborNode]:
    """The matches in document order, which may include `root`."""
    try:
        nodes = root.css(selector)
    except (SelectolaxError, UnicodeError):
        raise ValueError(f"{selector!r} is not a CSS selector.") from None
    # An element comes once for each part of a selector list that it matches.
    return list({node.mem_id: node for node in nodes}.values())


def _base_of(root: LexborNode, url: urls.Base) -> urls.Base:
    tag = root.css_first("base[href]")
    base = None if tag is None else url.resolve(tag.attrs.get("href") or "")
    return url._replace(url=base) if base and base.startswith(("http://", "https://")) else url


def title_of(html: str) -> str | None:
    # Every record has a title, and it is nearly always near the top: try the top alone first.
    if plain := _PLAIN_TOP.match(html):
        return one_line(plain[1])
    end = _TITLE_END.search(html)
    for part in (html[: end.end()], html) if end else ():
        node = tree.parse(part).css_first("title:not(svg title)")
        if node is not None:
            return one_line(node.text())
    return None


def has_match(html: str, selector: str) -> bool:
    return tree.parse(html).css_first(selector) is not None


@functools.lru_cache(maxsize=256)
def is_selector(text: str) -> bool:
    try:
        has_match("", text)
    except (SelectolaxError, UnicodeError):
        return False
    return True

"""A parsed page: its elements, links and metadata."""

from __future__ import annotations

import copy
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from trawl._content import anchors, css, json_ld, layout, tables, tree, urls, xpath
from trawl._content.chunks import Chunk, chunks_of
from trawl._content.selectors import is_xpath
from trawl._content.text import one_line, well_formed

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode


# The one in <noscript> leads to a page that asks for JavaScript.
REFRESH = 'meta[http-equiv="refresh" i][content]:not(noscript *)'
_REFRESH_VALUE = re.compile(
    r"""\s*+(?=[\d.])(\d*+)[\d.]*+(?=[\s;,])\s*+[;,]?\s*+(?:url\s*+=\s*+)?
        (?:"([^"]*)|'([^']*)|(.*))""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL | re.ASCII,
)

_OTHER_SCHEME = re.compile(r"\s*(?!https?:)[a-z][a-z0-9+.-]*:", re.IGNORECASE)
_MAX_STEPS_IN_TEXT = 1000  # links can nest, and each would then read all the others

_Attributes = Mapping[str, str | None]
_PARAMETER = re.compile(r"""\s*+;\s*+([\w*-]*+)(?:\s*+=\s*+("[^"]*+"|[^;,]*+))?""")
_HEADER_LINK = re.compile(rf"<(?P<target>[^<>]*+)>(?P<parameters>(?:{_PARAMETER.pattern})*+)")

_AGENTS = ("robots", "trawl")
# A directive, perhaps with a value, or the name of the crawler that those after it are for.
_DIRECTIVE = re.compile(
    r"(?P<valued>max-[\w-]++\s*+:\s*+[\w-]++|unavailable_after\s*+:(?:\s*+[a-z]++,)?[^,]*+)"
    r"|(?P<word>[\w*-]++)(?P<is_agent>\s*+:)?"
)

# The start of a page whose title can be read without a parser.
_PLAIN_HEAD = re.compile(
    r"""(?: \s++ | <(?:!doctype|html|head|meta|link)
                   (?:\s++[\w:-]++(?:="[^"<>]*+"|=[\w-]++)?)*+ \s*+/?> )*+
        <title>([^<&\0\ud800-\udfff]*+)</title>""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_TITLE_END = re.compile("</title>", re.IGNORECASE)


class Refresh(NamedTuple):
    """Where a `Refresh` header, or the meta tag that stands for it, sends a browser."""

    target: str  # as it is written
    is_immediate: bool


@attrs.frozen
class Link:
    """A link or frame. `url` is absolute and has no tracking parameters; `rel` is in lower case."""

    url: str
    text: str = ""
    rel: tuple[str, ...] = ()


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
        self._engines = Engines.of(self._node)
        self.root = Element(self._node, self.base, self._engines)

    def css(self, selector: str) -> list[Element]:
        nodes = self._engines.css.select(selector)  # first, so that a bad one is always refused
        return [Element(node, self.base, self._engines) for node in nodes] if self._is_html else []

    def xpath(self, expression: str, /, **variables: xpath.Variable) -> list[Any]:
        found = self.root.xpath(expression, **variables)
        return found if self._is_html else []

    def without(self, selectors: Sequence[str]) -> Document:
        """A copy that lacks the elements that match any of these CSS selectors."""
        if not selectors:
            return self
        other = copy.copy(self)
        other._node = _copy_without(self._node, selectors)
        other._engines, other._links = Engines.of(other._node), None
        other.root = Element(other._node, self.base, other._engines)
        return other

    def outermost(self, selector: str, content: MainContent | None = None) -> list[Element]:
        """What CSS or XPath selects, without the matches that are inside another.

        With `content`, it selects in the copy of the page that has nothing else.
        """
        elements = self.select(selector) if content is None else content._select(selector)
        is_covered: dict[Element | None, bool] = {None: False} | dict.fromkeys(elements, True)

        def is_in_a_match(element: Element) -> bool:
            path, parent = [], element.parent
            while parent is not None and parent not in is_covered:
                path.append(parent)
                parent = parent.parent
            is_covered.update(dict.fromkeys(path, is_covered[parent]))
            return is_covered[parent]

        return [element for element in elements if not is_in_a_match(element)]

    def select(self, selector: str) -> list[Element]:
        """The elements that CSS or XPath selects."""
        if not is_xpath(selector):
            return self.css(selector)
        return [match for match in self.xpath(selector) if isinstance(match, Element)]

    def first(self, selector: str) -> Element | None:
        return next(iter(self.css(selector)), None)

    @property
    def refresh(self) -> Refresh | None:
        """Where the header, or else a meta tag, sends a browser. The target is absolute."""
        value, base = self._refresh_header, self._url
        if value is None and (tag := self._node.css_first(REFRESH)) is not None:
            value, base = tag.attrs.get("content"), self.base
        refresh = parse_refresh(value or "")
        target = refresh and base.resolve(refresh.target)
        return refresh._replace(target=target) if refresh and target else None

    @property
    def links(self) -> tuple[tuple[Link, ...], int]:
        """The links, and the number of those that could not be parsed."""
        if self._links is None:
            refresh = self.refresh
            self._links = _find_links(self._node, self.base, refresh.target if refresh else None)
        return self._links

    def main_content(self, url: str) -> MainContent:
        from trawl._content.main_content.extract import main_content_of

        return MainContent(main_content_of(self._node), self.base, url)

    def meta(self, headers: Mapping[str, str]) -> dict[str, Any]:
        links = itertools.chain(
            ((tag.attributes, self.base) for tag in self._node.css("link[rel][href]")),
            ((link, self._url) for link in _header_links(headers.get("link", ""))),
        )
        return _meta_of(self._node, links, headers.get("x-robots-tag", ""))


class Engines(NamedTuple):
    """The selector engines of one tree. Its elements share them, since they keep indexes."""

    css: css.CssEngine
    xpath: xpath.XPathEngine

    @classmethod
    def of(cls, node: LexborNode) -> Engines:
        while (parent := node.parent) is not None and parent.is_element_node:
            node = parent
        return cls(css.CssEngine(node), xpath.XPathEngine(node))


class Element:
    """An element of a page, from `page.css`, `page.first` or `page.xpath`."""

    __slots__ = ("_base", "_engines", "_node")

    def __init__(self, node: LexborNode, base: urls.Base, engines: Engines | None = None) -> None:
        self._node = node
        self._base = base
        self._engines = engines or Engines.of(node)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Element) and other._node.mem_id == self._node.mem_id

    def __hash__(self) -> int:
        return hash(self._node.mem_id)

    def __repr__(self) -> str:
        return f"<Element {self.tag!r}>"

    @property
    def tag(self) -> str:
        return self._node.tag or ""

    @property
    def attrs(self) -> Mapping[str, str]:
        """The attributes. One that has no value is ""."""
        found = self._node.attributes.items()
        return {name: value or "" for name, value in found if not name.startswith(layout.PREFIX)}

    @property
    def text(self) -> str:
        """The readable text, with a line for each block."""
        return tree.text_of(self._node)

    @property
    def html(self) -> str:
        """The markup, with the element's own tags."""
        return layout.without_marks(self._node.html or "")

    def portable_html(self, without: Sequence[str]) -> str:
        """`html` with absolute links and images, and without what matches these CSS selectors."""
        node = _copy_without(self._node, without)
        for name in ("href", "src", "srcset"):
            resolve = self._base.resolve_srcset if name == "srcset" else self._base.resolve
            for each in node.css(f"[{name}]"):
                if (value := each.attrs.get(name)) and not value.startswith(("#", "data:")):
                    each.attrs[name] = resolve(value) or value
        return layout.without_marks(node.html or "")

    @property
    def markdown(self) -> str:
        from trawl._content.markdown import markdown_of

        return markdown_of(self._node, self._base)

    def url(self, attribute: str) -> str | None:
        """An attribute as an absolute URL, or None if it is missing or cannot be parsed."""
        value = self.attrs.get(attribute)
        return None if value is None else self._base.resolve(value)

    def css(self, selector: str) -> list[Element]:
        """The descendants that match, in document order. A bad selector is a ValueError.

        `:scope` is this element, which matches in no other way.
        """
        return [self._element(node) for node in self._engines.css.select(selector, self._node)]

    def first(self, selector: str) -> Element | None:
        return next(iter(self.css(selector)), None)

    def xpath(self, expression: str, /, **variables: xpath.Variable) -> list[Any]:
        """Like `Page.xpath`, from this element. `.//a` is within it, and `//a` is anywhere."""
        found = self._engines.xpath.evaluate(expression, self._node, variables)
        return [
            each if isinstance(each, str | float | bool) else self._element(each) for each in found
        ]

    @property
    def tables(self) -> list[tables.Table]:
        """Like `Page.tables`: this element if it is a table, and those within it."""
        return tables.tables_in(self._node)

    @property
    def parent(self) -> Element | None:
        node = self._node.parent
        return self._element(node) if node is not None and node.is_element_node else None

    @property
    def children(self) -> list[Element]:
        return [self._element(node) for node in self._node.iter() if node.is_element_node]

    @property
    def siblings(self) -> list[Element]:
        """The parent's other children."""
        return [each for each in self.parent.children if each != self] if self.parent else []

    @property
    def next_sibling(self) -> Element | None:
        node = self._node.next
        while node is not None and not node.is_element_node:
            node = node.next
        return None if node is None else self._element(node)

    @property
    def previous_sibling(self) -> Element | None:
        node = self._node.prev
        while node is not None and not node.is_element_node:
            node = node.prev
        return None if node is None else self._element(node)

    def _element(self, node: LexborNode) -> Element:
        return Element(node, self._base, self._engines)


class MainContent(Element):
    """What a page is about: a copy of its container, without navigation, adverts and the like."""

    __slots__ = ("_url",)

    def __init__(self, node: LexborNode, base: urls.Base, url: str) -> None:
        super().__init__(node, base)
        self._url = url

    def __repr__(self) -> str:
        return f"<MainContent {self.tag!r}>"

    @property
    def links(self) -> tuple[Link, ...]:
        """The http(s) links and frames in document order."""
        return _find_links(self._node, self._base, None)[0]

    def chunks(self, max_chars: int) -> list[Chunk]:
        """Like `Page.chunks`."""
        return chunks_of(self.markdown, self._url, max_chars)

    def _select(self, selector: str) -> list[Element]:
        if is_xpath(selector):
            return [match for match in self.xpath(selector) if isinstance(match, Element)]
        return [self._element(node) for node in self._engines.css.select(selector)]


def _copy_without(root: LexborNode, selectors: Sequence[str]) -> LexborNode:
    root = root.clone()
    # The innermost first, so that none is removed twice.
    for node in reversed(Engines.of(root).css.select(", ".join(selectors), root)):
        node.decompose(recursive=False)
    return root


def title_of(html: str) -> str | None:
    # Every record has a title, and it is nearly always near the top: try the top alone first.
    if plain := _PLAIN_HEAD.match(html):
        return one_line(plain[1])
    end = _TITLE_END.search(html)
    for part in (html[: end.end()], html) if end else ():
        node = tree.parse(part).css_first("title:not(svg title)")
        if node is not None:
            return one_line(node.text())
    return None


def parse_refresh(value: str) -> Refresh | None:
    """None unless it leads to another document."""
    found = _REFRESH_VALUE.match(value)
    if found is None:
        return None
    seconds, *targets = found.groups("")
    target = "".join(targets).strip()
    return Refresh(target, not seconds.strip("0")) if target and target[0] != "#" else None


def _base_of(root: LexborNode, url: urls.Base) -> urls.Base:
    tag = root.css_first("base[href]")
    base = None if tag is None else url.resolve(tag.attrs.get("href") or "")
    return url._replace(url=base) if base and base.startswith(("http://", "https://")) else url


def _find_links(
    root: LexborNode, base: urls.Base, refresh: str | None
) -> tuple[tuple[Link, ...], int]:
    """The http(s) links in document order, and how many others could not be parsed.

    `refresh` is where the document sends a browser by itself, which comes first.
    """
    links = []
    invalid = 0
    for target, node in itertools.chain([(refresh, None)] if refresh else [], _targets(root)):
        try:
            url, _ = urls.split_credentials(base.link(target))
        except urls.InvalidURL:
            invalid += not _OTHER_SCHEME.match(target)
        else:
            links.append(Link(url) if node is None else Link(url, _label(node), _rel(node)))
    if any("#" in link.url for link in links):
        pages = anchors.without_anchors([link.url for link in links], root, base.url)
        links = [attrs.evolve(link, url=url) for link, url in zip(links, pages, strict=True)]
    return tuple(links), invalid


def _targets(root: LexborNode) -> Iterator[tuple[str, LexborNode]]:
    for node in root.css("a[href], area[href], frame[src], iframe[src]"):
        is_frame = node.tag in ("frame", "iframe")
        target = node.attrs.get("src" if is_frame else "href") or ""
        if not is_frame or target.strip():
            yield target, node


def _rel(node: LexborNode) -> tuple[str, ...]:
    rel = node.attrs.get("rel")
    return tuple(rel.lower().replace(",", " ").split()) if rel else ()


def _label(node: LexborNode) -> str:
    """The text of a link, or else what a screen reader would say."""
    if node.tag == "a" and (text := one_line(_text(node))):
        return text
    image = node.css_first("[alt]")
    alt = None if image is None else image.attrs.get("alt")
    return one_line(node.attrs.get("aria-label") or alt or node.attrs.get("title") or "")


def _text(link: LexborNode) -> str:
    child = link.first_child
    if child is not None and child.is_text_node and child.next is None:  # as in most links
        return child.text_content or ""
    return tree.text_of(link, max_steps=_MAX_STEPS_IN_TEXT)


def _header_links(header: str) -> Iterator[_Attributes]:
    """Each value of a `Link` header, as the attributes of the element that it stands for."""
    for link in _HEADER_LINK.finditer(header):
        found = _PARAMETER.findall(link["parameters"])
        parameters = {name.lower(): value.strip('" ') for name, value in reversed(found)}
        if "anchor" not in parameters:  # which makes it another page's link
            yield parameters | {"href": link["target"]}


def _meta_of(
    root: LexborNode, links: Iterable[tuple[_Attributes, urls.Base]], robots_header: str
) -> dict[str, Any]:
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
    for link, base in links:
        rel = (link.get("rel") or "").lower().split()
        language = (link.get("hreflang") or "").strip()
        if "canonical" in rel:
            canonical = canonical or _target(link, base)
        if "alternate" in rel and language and (url := _target(link, base)):
            hreflang.setdefault(language, url)
    scripts = root.css('script[type*="application/ld+json" i]')
    return {
        "description": description,
        "canonical": canonical,
        "lang": (root.attrs.get("lang") or root.attrs.get("xml:lang") or "").strip() or None,
        "robots": list(dict.fromkeys(robots)),
        "hreflang": hreflang,
        "open_graph": open_graph,
        "json_ld": [thing for script in scripts for thing in json_ld.objects_in(script.text())],
    }


def _target(link: _Attributes, base: urls.Base) -> str | None:
    try:
        return urls.split_credentials(base.normalize(link.get("href") or ""))[0]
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

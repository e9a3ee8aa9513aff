"""What a visitor sees of a tree: shadow roots in place, and which elements are hidden or blocks.

A browser knows that from the style sheets, and writes it down as a page's *layout*: HTML in which
attributes mark the elements that are not shown as their tag suggests. A page that no browser has
laid out is judged by its tags and inline styles.
"""

from __future__ import annotations

import collections
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

PREFIX = "trawl-"  # of the marks
DISPLAY = "trawl-display"  # "none", "block", "cell", "inline" or "formula"
SPACES = "trawl-spaces"  # where spaces and line breaks are kept: "code" in a fixed width, or "text"
# "sup", "sub", "del" or "br", for what is shown as that tag would be, or "marker" of a list item.
ROLE = "trawl-role"
TAG = "trawl-tag"  # stands in for an element that the parser would move or empty, and names it

BLOCKS = frozenset(
    {"address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "dialog"}
    | {"div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hgroup"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "hr", "legend", "li", "main", "menu", "nav", "ol"}
    | {"option", "p", "pre", "section", "summary", "table", "textarea", "tr", "ul"}
)
_UNREAD = frozenset(
    {"script", "style", "noscript", "template", "head", "title", "desc", "datalist"}
    | {"iframe", "noembed", "noframes"}
)
_CELLS = ("td", "th", "text")  # the last is a label in SVG
_BY_TAG = (
    dict.fromkeys(BLOCKS, "block") | dict.fromkeys(_UNREAD, "none") | dict.fromkeys(_CELLS, "cell")
)
_VERBATIM = frozenset({"pre", "textarea", "script", "style"})
# What is hidden now, but a reader can open: tabs, accordions, and what a control names by its id.
_OPENERS = ("aria-controls", "data-target", "data-bs-target", "data-tab", "href")
_PANEL_WORDS = ("tab-", "tabs-", "tabs_", "tabbed", "tabpan", "tabcontent", "accordion", "collaps")
_PANEL = ",".join(
    f'[class*="{word}" i]' for word in (*_PANEL_WORDS, "spoiler", "answer", "carousel-item")
)
_TOGGLE = 'button,dt,label,summary,[class*="accordion" i],[class*="question" i],[class*="toggle" i]'
# These often follow a button or a label too, and would say what has not happened.
_MESSAGE_WORDS = (
    "error",
    "invalid",
    "success",
    "alert",
    "warning",
    "msg",
    "loading",
    "sold",
    "stock",
)
_MESSAGE = ",".join(f'[class*="{word}" i],[id*="{word}" i]' for word in _MESSAGE_WORDS)
_OPENABLE = (
    '[role="tabpanel"], [hidden="until-found"], [aria-expanded] + *, :has(> [aria-expanded]) + *,'
    f':is(div,section,article,li,ul,ol,dd,p,tr):is({_PANEL}, .tab, .tabs > *, [role="region"],'
    f':is(:is({_TOGGLE}) + *, [type="radio"] + label ~ div):not({_MESSAGE},[role="alert"]),'
    ':has(> button):is(h2,h3,h4) + *, :is(.tabs,[role="tablist"]) + * > *)'
)
_HIDDEN_BY_STYLE = re.compile(r"(?:^|;)\s*display\s*:\s*none\s*(?:!important\s*)?(?:;|$)", re.I)
_ROLE_BY_STYLE = {
    "del": re.compile(r"(?:^|;)\s*+text-decoration(?:-line)?\s*+:[^;]*line-through", re.I),
    "sup": re.compile(r"(?:^|;)\s*+vertical-align\s*+:\s*+super", re.I),
    "sub": re.compile(r"(?:^|;)\s*+vertical-align\s*+:\s*+sub", re.I),
}
_BLOCK_BY_STYLE = re.compile(r"(?:^|;)\s*+display\s*+:\s*+block", re.I)
_SPACES_BY_STYLE = re.compile(r"(?:^|;)\s*+white-space\s*+:\s*+(?:pre|break-spaces)", re.I)
_FIXED_WIDTH = re.compile("mono|courier|consol|menlo", re.I)
RULES = {"byTag": _BY_TAG, "openable": _OPENABLE, "openers": _OPENERS}  # for the browser
_MARK = re.compile(rf' {PREFIX}[a-z]+="[^"]*"')


def display_of(tag: str, node: LexborNode) -> str:
    """How an element is shown: "none", "block", "cell", "inline" or "formula"."""
    return node.attrs.get(DISPLAY) or _BY_TAG.get(tag, "inline")


def keeps_spaces(tag: str, node: LexborNode) -> bool:
    return tag in _VERBATIM or SPACES in node.attrs


def without_marks(html: str) -> str:
    return _MARK.sub("", html) if PREFIX in html else html


def compose(parser: LexborHTMLParser) -> LexborNode:
    """The root element, with each shadow root in its host, and what is hidden marked."""
    root = parser.root
    assert root is not None  # the parser supplies one
    pending = _shadow_templates(root)
    while pending:
        template = pending.pop()
        shadow = template.template_fragments()[0]
        pending += _shadow_templates(shadow)
        _attach(template, shadow)
    for stand_in in root.css(f"{TAG}[{TAG}]"):
        _restore(stand_in, parser.create_node(stand_in.attrs[TAG] or "div"))
    _mark_hidden(root)
    _mark_roles(root)
    _mark_lines(root)
    return root


def _restore(stand_in: LexborNode, element: LexborNode) -> None:
    for name, value in stand_in.attributes.items():
        if name != TAG:
            element.attrs[name] = value or ""
    for child in _children(stand_in):
        element.insert_child(child, move=True)
    stand_in.replace_with(element, move=True)


def _mark_hidden(root: LexborNode) -> None:
    """Mark what attributes hide, unless a browser has judged it or a reader can open it."""
    hidden = [
        node
        for node in root.css(f'body :is([hidden], [style*="none" i]):not([{DISPLAY}])')
        if "hidden" in node.attrs or _HIDDEN_BY_STYLE.search(node.attrs.get("style") or "")
    ]
    if not hidden:
        return
    openable = {node.mem_id for node in root.css(_OPENABLE)}
    ids = {
        word
        for name in _OPENERS
        for opener in root.css('[href^="#"]' if name == "href" else f"[{name}]")
        for word in (opener.attrs.get(name) or "").replace("#", " ").split()
    }
    for node in hidden:
        if node.mem_id not in openable and node.id not in ids:
            node.attrs[DISPLAY] = "none"


def _mark_roles(root: LexborNode) -> None:
    for node in root.css('[style*="line-through" i], span[style*="vertical-align" i]'):
        for role, declaration in _ROLE_BY_STYLE.items():
            if declaration.search(node.attrs.get("style") or ""):
                node.attrs[ROLE] = node.attrs.get(ROLE) or role


def _mark_lines(root: LexborNode) -> None:
    """Mark the blocks and line breaks that inline styles make, unless a browser has."""
    for node in root.css(f':is(span, a, code, label)[style*="block" i]:not([{DISPLAY}])'):
        if _BLOCK_BY_STYLE.search(node.attrs.get("style") or ""):
            node.attrs[DISPLAY] = "block"
    for node in root.css(f'[style*="white-space" i]:not([{SPACES}])'):
        style, tag = node.attrs.get("style") or "", node.tag or ""
        if _SPACES_BY_STYLE.search(style) and any(map(_has_line_break, _children(node))):
            is_fixed_width = tag == "code" or _FIXED_WIDTH.search(style)
            is_code = is_fixed_width and display_of(tag, node) == "block"
            node.attrs[SPACES] = "code" if is_code else "text"


def _has_line_break(node: LexborNode) -> bool:
    return node.is_text_node and "\n" in (node.text_content or "")


def _shadow_templates(root: LexborNode) -> list[LexborNode]:
    found = root.css('template:is([shadowrootmode="open" i], [shadowrootmode="closed" i])')
    return [template for template in found if template.template_fragments()]  # not those in SVG


def _attach(template: LexborNode, shadow: LexborNode) -> None:
    """Put a shadow tree in its template's place, and the host's children in their slots."""
    slots = {slot.attrs.get("name") or "": slot for slot in reversed(shadow.css("slot"))}
    assigned = collections.defaultdict(list)
    for child in _children(template.parent):
        if child.is_text_node:
            assigned[""].append(child)
        elif child.is_element_node and child.tag != "template":
            assigned[child.attrs.get("slot") or ""].append(child)
    for name in assigned.keys() - slots.keys():  # what no slot takes is not shown
        for child in assigned[name]:
            if child.is_text_node:
                child.decompose()
            else:
                child.attrs[DISPLAY] = "none"
    for name, slot in slots.items():
        if not all(child.is_empty_text_node for child in assigned[name]):
            for fallback in _children(slot):
                fallback.decompose(recursive=False)
            for child in assigned[name]:
                slot.insert_child(child, move=True)
    for child in _children(shadow):
        template.insert_before(child, move=True)
    template.decompose(recursive=False)


def _children(node: LexborNode | None) -> list[LexborNode]:
    return [] if node is None else list(node.iter(include_text=True))

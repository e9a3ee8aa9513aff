"""XPath 1.0, which lxml evaluates on a copy of the tree that CSS sees.

The copy is made node by node. lxml's own parser would build another tree from the same HTML.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from trawl._content import layout
from trawl._content.selectors import InvalidSelector

if TYPE_CHECKING:
    from lxml import etree
    from selectolax.lexbor import LexborNode

Variable = str | float | bool

_NAMESPACES = {"re": "http://exslt.org/regular-expressions", "set": "http://exslt.org/sets"}
_LITERAL = re.compile(r""""[^"]*"|'[^']*'""")
_NAME = r"[^\W\d][\w.-]*+"
_CALL_OR_BRACKET = re.compile(rf"(?P<name>{_NAME}(?::{_NAME})?)\s*+\(|[()\[\]]")
_OPERATORS = ("and", "or", "div", "mod")
_PREFIXED = re.compile(rf"(?<![\w.-]){_NAME}:(?:{_NAME}|\*)(?!\s*+\()")
_VARIABLE = re.compile(rf"\$({_NAME})")
_NOT_ELEMENTS = re.compile(r"(?:(?:@|attribute::)[\w.*-]++|(?:text|comment)\(\))[\s)]*+\Z")
_ONE_ABSOLUTE_PATH = re.compile(r"\(*+/(?:[\w/.:@*)-]|\(\))*+")
# What lxml refuses, though HTML allows it.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NOT_IN_A_NAME = re.compile("[&<>/\"'{}\x00-\x20\ufffe\uffff]")


class Attribute(str):
    """An attribute's value, which knows the attribute's name."""

    name: str


class _Copy(NamedTuple):
    copies: dict[int, etree._Element]  # by the mem_id of their originals
    originals: dict[etree._Element, LexborNode]


class XPathEngine:
    """Runs expressions on one tree, which it copies for the first of them."""

    def __init__(self, root: LexborNode) -> None:
        self._root = root
        self._copy: _Copy | None = None

    def evaluate(
        self, expression: str, context: LexborNode, variables: Mapping[str, Variable]
    ) -> list[LexborNode | Variable]:
        compiled = parse(expression, frozenset(variables))
        copy = self._copy = self._copy or _copy_of(self._root)
        found = _run(compiled, copy.copies[context.mem_id], variables, expression)
        return [_original(each, copy) for each in (found if isinstance(found, list) else [found])]


def _original(found: Any, copy: _Copy) -> LexborNode | Variable:
    if isinstance(found, float | bool):
        return found
    if isinstance(found, tuple):  # a namespace
        return str(found[1])
    if not isinstance(found, str):
        return copy.originals.get(found) or found.text or ""  # a comment gives its text
    if name := getattr(found, "attrname", None):
        value = Attribute(found)
        value.name = name
        return value
    return str(found)  # lxml's own string would keep the whole copy alive


@functools.lru_cache(maxsize=256)
def parse(expression: str, variables: frozenset[str] = frozenset()) -> etree.XPath:
    """Raises InvalidSelector, also for mistakes that lxml finds only once a page reaches them."""
    code = _without_literals(expression)
    if missing := set(_VARIABLE.findall(code)) - variables:
        raise _invalid(expression, f"Nothing gives ${min(missing)} a value.")
    if prefixed := _PREFIXED.search(code):
        remedy = f'HTML has no namespaces: write *[name()="{prefixed[0]}"] for {prefixed[0]}.'
        raise _invalid(expression, remedy)
    compiled, values = _compile(expression, expression), dict.fromkeys(variables, "")
    for start, end in _calls_and_predicates(code):
        part = expression[start:end].removeprefix("[").removesuffix("]")
        _run(_compile(f"/*[{part}]", expression), _new_root(), values, expression, part)
    _run(compiled, _new_root(), values, expression)
    return compiled


def check_selects_elements(expression: str) -> None:
    found = _run(parse(expression), _new_root(), {}, expression)
    if not isinstance(found, list) or _NOT_ELEMENTS.search(_without_predicates(expression)):
        remedy = "It must select elements here, and not text, attributes or a value."
        raise InvalidSelector(f"{expression!r} selects no elements.", remedy)


def extension_in(expression: str) -> str | None:
    """The first function in it that XPath 1.0 lacks."""
    names = (found["name"] for found in _CALL_OR_BRACKET.finditer(_without_literals(expression)))
    return next((name for name in names if name and (name == "has-class" or ":" in name)), None)


def is_absolute(expression: str) -> bool:
    """True only if it gives the same from every element."""
    return bool(_ONE_ABSOLUTE_PATH.fullmatch(_without_predicates(expression)))


def _without_literals(expression: str) -> str:
    """The same length, with nothing in quotes that could be taken for code."""
    return _LITERAL.sub(lambda literal: '"' * len(literal[0]), expression)


def _without_predicates(expression: str) -> str:
    code, count = _without_literals(expression), 1
    while count:
        code, count = re.subn(r"\[[^\[\]]*+\]", "", code)
    return code


def _calls_and_predicates(code: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends, inner ones first."""
    opened = []
    for found in _CALL_OR_BRACKET.finditer(code):
        if found[0] not in ")]":
            opened.append(found)
        elif opened and (first := opened.pop())[0] != "(" and first["name"] not in _OPERATORS:
            yield first.start(), found.end()


def _compile(code: str, expression: str) -> etree.XPath:
    from lxml import etree  # slow to import

    try:
        return etree.XPath(code, namespaces=_NAMESPACES, extensions=_EXTENSIONS)
    except (etree.XPathError, ValueError):
        raise _invalid(expression) from None


def _run(
    compiled: etree.XPath,
    context: etree._Element,
    variables: Mapping[str, Variable],
    expression: str,
    part: str = "",
) -> Any:
    from lxml import etree

    try:
        return compiled(context, **variables)
    except (etree.XPathError, re.error, TypeError) as error:
        why = f"{error} in {part}" if part else str(error)
        raise _invalid(expression, f"{why}; trawl takes XPath 1.0.") from None


def _invalid(expression: str, remedy: str = "") -> InvalidSelector:
    return InvalidSelector(f"{expression!r} is not valid XPath.", remedy)


def _has_class(context: Any, name: str, *others: str) -> bool:
    """As in Scrapy."""
    return {name, *others} <= set(context.context_node.get("class", "").split())


_EXTENSIONS: dict[tuple[str | None, str], Any] = {(None, "has-class"): _has_class}


def _new_root() -> etree._Element:
    from lxml import etree

    return etree.HTMLParser().makeelement("html")  # an XML tree would refuse names such as @click


def _copy_of(root: LexborNode) -> _Copy:
    copy = _Copy({}, {})
    # lxml keeps each name and id until the thread that began the tree has ended.
    with ThreadPoolExecutor(1) as thread:
        pending = [(root, thread.submit(_new_root).result())]
    while pending:
        node, element = pending.pop()
        copy.copies[node.mem_id], copy.originals[element] = element, node
        for name, value in node.attributes.items():
            if not name.startswith(layout.PREFIX):
                element.set(_xml_name(name), _xml_text(value or ""))
        pending += _copy_children(node, element)
    return copy


def _copy_children(
    node: LexborNode, parent: etree._Element
) -> list[tuple[LexborNode, etree._Element]]:
    """Returns the child elements with their copies, which are still empty."""
    from lxml import etree

    elements = []
    texts: list[list[str]] = [[]]  # before the first child, and after each
    for child in node.iter(include_text=True):
        if child.is_text_node:
            texts[-1].append(child.text_content or "")
            continue
        texts.append([])
        if child.is_element_node:
            elements.append((child, etree.SubElement(parent, _xml_name(child.tag or ""))))
        else:
            comment = etree.Comment()
            comment.text = _xml_text(child.comment_content or "")
            parent.append(comment)
    if texts[0]:
        parent.text = _xml_text("".join(texts[0]))
    for element, tail in zip(parent, texts[1:], strict=True):
        if tail:
            element.tail = _xml_text("".join(tail))
    return elements


def _xml_text(text: str) -> str:
    return _NOT_XML.sub(" ", text)


def _xml_name(name: str) -> str:
    return name if name.isalnum() else _NOT_IN_A_NAME.sub("_", name)

"""A part of a page, as plugins see it. The parser is imported only once there is one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from trawl._content import urls

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode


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
        from trawl._content.readable import text_of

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
        from trawl._content.document import select

        nodes = select(self._node, selector)
        return [Element(node, self._base) for node in nodes if node.mem_id != self._node.mem_id]

    def first(self, selector: str) -> "Element | None":
        return next(iter(self.css(selector)), None)

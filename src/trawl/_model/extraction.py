"""Items from a page with no code: `--extract name=CSS[@attr]` and `--each CSS`."""

import re
from collections.abc import Sequence
from typing import Self

import attrs

from trawl._content.document import Document, Element, is_selector
from trawl._model.errors import ConfigError
from trawl._model.page import Page, document_of

# An `@` in quotes is followed by the closing quote, and so never ends the text.
_ATTRIBUTE = re.compile(r"(?<!\\)@([\w:.-]+)\Z")
_NAME = re.compile(r"\w[\w .-]*")
_URL_ATTRIBUTE = re.compile(
    r"(?:[\w-]+[-:])?(?:href|src)|action|formaction|poster|cite|data|data-(?:url|original)"
)

Item = dict[str, str | None]


@attrs.frozen
class Field:
    """One `--extract` option. Its selector is valid."""

    name: str
    selector: str | None  # None stands for the `--each` element itself
    attribute: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """A ValueError finishes the sentence "--extract must be ..."."""
        name, _, selector = (part.strip() for part in text.partition("="))
        if not _NAME.fullmatch(name) or not selector:
            raise ValueError("NAME=CSS or NAME=CSS@ATTRIBUTE, such as price=.price or link=a@href")
        attribute = None
        if found := _ATTRIBUTE.search(selector):
            selector, attribute = selector[: found.start()].strip(), found[1]
        if selector and not is_selector(selector):
            raise ValueError("NAME=CSS or NAME=CSS@ATTRIBUTE, with a valid CSS selector")
        return cls(name, selector or None, attribute)

    def value_in(self, element: Element) -> str | None:
        if self.attribute is None:
            return element.text
        # HTML's attribute names are in lower case; some of SVG's are not.
        name = self.attribute if self.attribute in element.attrs else self.attribute.lower()
        return element.url(name) if _URL_ATTRIBUTE.fullmatch(name) else element.attrs.get(name)


class Extraction:
    """A crawl's `--extract` and `--each` options, checked once and applied to each page."""

    def __init__(self, fields: Sequence[str], each: str | None) -> None:
        self._fields = [Field.parse(text) for text in fields]
        self._each = each
        if each is not None and not fields:
            raise ConfigError("--each needs something to take from each match; add --extract.")
        if len({field.name for field in self._fields}) < len(fields):
            raise ConfigError("Two --extract fields have the same name; rename one.")
        named = [each, *(field.selector for field in self._fields)]
        self.selectors = [selector for selector in dict.fromkeys(named) if selector]

    def apply(self, page: Page) -> tuple[list[Item], set[str]]:
        """The page's items, and the selectors that matched."""
        if not self._fields or page.html is None:
            return [], set()
        return extract(document_of(page), self._fields, self._each)


def extract(
    document: Document, fields: Sequence[Field], each: str | None = None
) -> tuple[list[Item], set[str]]:
    """One item for the page, or for each match of `each`, and the selectors that matched."""
    scopes = [document.root] if each is None else document.css(each)
    matched = {each} if each is not None and scopes else set()
    items = []
    for scope in scopes:
        item: Item = {}
        for field in fields:
            element: Element | None = scope
            if field.selector is not None:
                element = (document if each is None else scope).first(field.selector)
                if element is not None:
                    matched.add(field.selector)
            item[field.name] = None if element is None else field.value_in(element)
        items.append(item)
    return items, matched

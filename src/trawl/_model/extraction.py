"""Items from a page with no code: `--extract name=SELECTOR[@attr]` and `--each SELECTOR`."""

import math
import re
from collections.abc import Sequence
from typing import Self

import attrs

from trawl._content import css, urls, xpath
from trawl._content.document import Document, Element
from trawl._content.selectors import InvalidSelector, is_xpath
from trawl._model.errors import ConfigError
from trawl._model.page import Page, document_of
from trawl._model.parsing import Expected

# An `@` in quotes is followed by the closing quote, and so never ends the text.
_ATTRIBUTE = re.compile(r"(?<!\\)@([\w:.-]+)\Z")
_XPATH_OPERAND = re.compile(r"(?:[/|=<>+]|::|\s(?:and|or))\s*\Z")  # an @name after it is XPath's
_NAME = re.compile(r"\w[\w .-]*")
_URL_ATTRIBUTE = re.compile(
    r"(?:[\w-]+[-:])?(?:href|src)|action|formaction|poster|cite|data|data-(?:url|original)"
)
_SRCSET_ATTRIBUTE = re.compile(r"(?:[\w-]+-|image)?srcset")

Value = str | float | bool | None
Item = dict[str, Value]
_Match = Element | str | float | bool


@attrs.frozen
class Field:
    """One `--extract` option. Its selector is valid."""

    name: str
    selector: str | None  # None stands for the `--each` element itself
    attribute: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """A ValueError finishes the sentence "--extract must be ..."."""
        expected = "NAME=CSS, NAME=CSS@ATTRIBUTE or NAME=XPATH"
        name, _, selector = (part.strip() for part in text.partition("="))
        if not _NAME.fullmatch(name) or not selector:
            raise ValueError(f"{expected}, such as price=.price or link=a@href")
        attribute = None
        if found := _ATTRIBUTE.search(selector):
            before = selector[: found.start()].strip()
            if not (is_xpath(before) and _XPATH_OPERAND.search(before)):
                selector, attribute = before, found[1]
        try:
            if is_xpath(selector):
                (xpath.check_selects_elements if attribute else xpath.parse)(selector)
            elif selector:
                css.parse(selector)
        except InvalidSelector as error:
            raise Expected(f"{expected}, with a valid selector", error.remedy) from None
        return cls(name, selector or None, attribute)

    @property
    def is_absolute(self) -> bool:
        """Whether it has the same value for every match of `--each`."""
        return self.selector is not None and xpath.is_absolute(self.selector)

    def match_in(self, scope: Document | Element) -> _Match | None:
        if self.selector is None:
            return scope.root if isinstance(scope, Document) else scope
        if not is_xpath(self.selector):
            return scope.first(self.selector)
        return next(filter(_is_something, scope.xpath(self.selector)), None)

    def value_of(self, match: _Match, base: urls.Base) -> Value:
        if isinstance(match, xpath.Attribute):
            return _attribute_value(match.name, str(match), base)
        if isinstance(match, str):
            return match.strip()
        if isinstance(match, float) and match.is_integer() and abs(match) < 2**53:
            return int(match)
        if not isinstance(match, Element):
            return match
        if self.attribute is None:
            return match.text
        # HTML's attribute names are in lower case; some of SVG's are not.
        name = self.attribute if self.attribute in match.attrs else self.attribute.lower()
        value = match.attrs.get(name)
        return None if value is None else _attribute_value(name, value, base)


def _is_something(match: _Match) -> bool:
    """XPath gives the spaces between tags as text, and "" or NaN where nothing matches."""
    if isinstance(match, float):
        return math.isfinite(match)
    return not isinstance(match, str) or isinstance(match, xpath.Attribute) or bool(match.strip())


def _attribute_value(name: str, value: str, base: urls.Base) -> str | None:
    if _SRCSET_ATTRIBUTE.fullmatch(name):
        return base.resolve_srcset(value)
    return base.resolve(value) if _URL_ATTRIBUTE.fullmatch(name) else value


class Extraction:
    """A crawl's `--extract` and `--each` options, checked once and applied to each page."""

    def __init__(self, fields: Sequence[str], each: str | None) -> None:
        self._fields = [Field.parse(text) for text in fields]
        self.each = each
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
        return extract(document_of(page), self._fields, self.each)

    def elements(self, page: Page) -> list[Element]:
        """Those that the items are taken from."""
        document = document_of(page)
        fields = [field for field in self._fields if self.each is None or field.is_absolute]
        matches = [field.match_in(document) for field in fields]
        scopes = document.outermost(self.each) if self.each else []
        return [*scopes, *(match for match in matches if isinstance(match, Element))]


def extract(
    document: Document, fields: Sequence[Field], each: str | None = None
) -> tuple[list[Item], set[str]]:
    """One item for the page, or for each match of `each`, and the selectors that matched."""
    scopes: Sequence[Document | Element] = [document] if each is None else document.select(each)
    matched = {each} if each is not None and scopes else set()

    def value_in(scope: Document | Element, field: Field) -> Value:
        match = field.match_in(scope)
        if match is not None and field.selector is not None:
            matched.add(field.selector)
        return None if match is None else field.value_of(match, document.base)

    shared = {field: value_in(document, field) for field in fields if field.is_absolute}
    return [
        {
            field.name: shared[field] if field in shared else value_in(scope, field)
            for field in fields
        }
        for scope in scopes
    ], matched

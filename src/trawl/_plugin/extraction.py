"""`--extract` and `--each`: a handler that needs no code."""

from collections.abc import Sequence

from trawl._content.extraction import Field, Item, extract
from trawl._model.errors import SetupError
from trawl._model.page import Page, document_of


class Extraction:
    def __init__(self, fields: Sequence[str], each: str | None) -> None:
        self._fields = [Field.parse(text) for text in fields]
        self._each = each
        if each is not None and not fields:
            raise SetupError("--each needs something to take from each match; add --extract.")
        if len({field.name for field in self._fields}) < len(fields):
            raise SetupError("Two --extract fields have the same name; rename one.")
        named = [each, *(field.selector for field in self._fields)]
        self.selectors = [selector for selector in dict.fromkeys(named) if selector]

    def apply(self, page: Page) -> tuple[list[Item], set[str]]:
        """The page's items, and the selectors that matched."""
        if not self._fields or page.html is None:
            return [], set()
        return extract(document_of(page), self._fields, self._each)

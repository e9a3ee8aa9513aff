"""What a crawl will read of a page."""

from collections.abc import Iterable, Iterator

import attrs

from trawl._content.document import Element
from trawl._model.extraction import Extraction
from trawl._model.page import Page, document_of

_TEXT_KEYS = frozenset({"text", "content_hash"})
_MAIN_CONTENT_KEYS = frozenset({"html", "links", "markdown"}) | _TEXT_KEYS


@attrs.frozen
class Narrowing:
    """The parts of a page that --select and --main-content leave."""

    select: str | None = None
    main_content: bool = False

    def parts(self, page: Page) -> list[Element]:
        if page.html is None:
            return []
        main = page.main_content if self.main_content else None
        if self.select is not None:
            return document_of(page).outermost(self.select, main)
        return [main or document_of(page).root]

    def text(self, page: Page) -> str | None:
        """What is no HTML cannot be narrowed."""
        if page.html is None or self.select is None:
            return ((self.main_content and page.main_content) or page).text
        return joined(part.text for part in self.parts(page))


def joined(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, (part.strip("\n") for part in parts)))


@attrs.frozen(kw_only=True)
class PageUse:
    """A backend that cuts corners must get these parts right. By default, that is all of a page."""

    is_whole: bool = True
    is_exact: bool = False  # its text is hashed or compared, so its line breaks count too
    keys: frozenset[str] = frozenset()  # of the records that are written
    select: str | None = None
    main_content: bool = False
    follows_links: bool = False
    extraction: Extraction | None = None

    def views(self, page: Page) -> Iterator[tuple[str, object]]:
        """Each thing that is read, by a name for messages."""
        keys, is_whole = self.keys, self.is_whole
        if self.extraction is not None:
            yield "extracted items", self.extraction.apply(page)[0]
        if is_whole or "title" in keys:
            yield "title", page.title
        if is_whole or "meta" in keys:
            yield "meta", page.meta
        if "description" in keys:
            yield "description", page.meta["description"]
        if is_whole or ("links" in keys and not self.main_content):
            yield "links", page.links
        if self.follows_links:
            yield "links", {(link.url, link.rel) for link in page.links}
            yield "robots tag", page.meta["robots"]
        if is_whole or "warnings" in keys:
            yield "warnings", {warning.kind for warning in page.warnings}
        # On most pages, a style sheet turns some spaces into line breaks.
        words = str if self.is_exact else str.split
        if is_whole:
            yield "text", words(page.text or "")
        if self._reads_content:
            form = "markdown" if keys & (_MAIN_CONTENT_KEYS - _TEXT_KEYS) else "text"
            yield form, [words(getattr(part, form)) for part in self._content(page)]

    def elements(self, page: Page) -> list[Element] | None:
        """Those whose text is read, or None if that may be anywhere on the page."""
        if self.is_whole or (self._reads_content and not self.select):
            return None
        parts = self._content(page) if self._reads_content else []
        return parts + (self.extraction.elements(page) if self.extraction else [])

    @property
    def _reads_content(self) -> bool:
        return bool(
            self.keys & (_MAIN_CONTENT_KEYS if self.main_content else {"markdown", *_TEXT_KEYS})
        )

    def _content(self, page: Page) -> list[Element]:
        return Narrowing(self.select, self.main_content).parts(page)


WHOLE_PAGE = PageUse()

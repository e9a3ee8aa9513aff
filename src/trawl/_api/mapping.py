"""Listing a site's URLs quickly: what its sitemaps name, and what its pages link to."""

import collections
import enum
import itertools
from collections.abc import Iterable
from contextlib import suppress

import attrs
import trio

from trawl._api.scopes import SiteScope
from trawl._api.scraper import Scraper
from trawl._content import sitemaps, urls
from trawl._engine.results import MAX_SITEMAP_SIZE
from trawl._model.errors import Reason, RenderError
from trawl._model.page import Page
from trawl._model.request import Request, normalized, on_behalf_of
from trawl._model.result import Outcome, Result

MOST_SITEMAPS = 200
# For a site with no sitemap, whose first page names only a part of it:
MOST_LINKED_PAGES = 50
LINKED_PAGES_TIME = 10.0
_AT_ONCE = 4


class SitemapUse(enum.StrEnum):
    INCLUDE = "include"
    SKIP = "skip"
    ONLY = "only"


@attrs.frozen
class MappedUrl:
    url: str
    title: str | None = None  # the page's own if it was fetched, or else the text of a link to it
    description: str | None = None


@attrs.frozen
class SiteMap:
    links: list[MappedUrl]
    warnings: list[str]  # why the list may be incomplete
    failure: Result | None  # of the first page, if nothing at all was found


async def map_site(
    scraper: Scraper,
    url: str,
    *,
    limit: int = 5000,
    sitemap: SitemapUse = SitemapUse.INCLUDE,
    subdomains: bool = True,
    ignore_query: bool = False,
    timeout: float = 60.0,
) -> SiteMap:
    """The URLs under `url` that robots.txt allows. At the timeout, those found so far.

    Raises RenderError if `url` is invalid, its address refused, or its host not found.
    """
    start = normalized(Request(url))
    mapper = _Mapper(scraper, start, SiteScope(subdomains=subdomains), limit, ignore_query)
    with trio.move_on_after(timeout) as timer:
        await scraper.check_address(start.url)
        await mapper.run(sitemap)
    if timer.cancelled_caught:
        if not mapper.found:
            raise RenderError(Reason.TIMEOUT, f"No URL was found in {timeout:g} s.")
        mapper.warnings.append(f"The search was stopped after {timeout:g} s.")
    links = list(mapper.found.values())
    return SiteMap(links, mapper.warnings, None if links else mapper.failure)


class _Mapper:
    """The state of one `map_site`. Only the first page is rendered."""

    def __init__(
        self, scraper: Scraper, start: Request, scope: SiteScope, limit: int, ignore_query: bool
    ) -> None:
        self.found: dict[str, MappedUrl] = {}
        self.warnings: list[str] = []
        self.failure: Result | None = None
        self._scraper = scraper
        self._start = start
        self._seed = start.url
        self._scope = scope
        self._limit = limit
        self._ignore_query = ignore_query
        self._sources: dict[str, str] = {}  # the page that led to each URL, for the address guard
        self._unknown_rules: set[str] = set()  # origins

    @property
    def _is_full(self) -> bool:
        return len(self.found) >= self._limit

    async def run(self, use: SitemapUse) -> None:
        first = None if use is SitemapUse.ONLY else await self._read_first_page()
        has_sitemap = use is not SitemapUse.SKIP and await self._read_sitemaps()
        if first is not None and not has_sitemap:
            await self._read_linked_pages(first)
        if use is SitemapUse.ONLY and not has_sitemap:
            self.warnings.append("No sitemap was found that names a URL here.")
        if self._is_full:
            self.warnings.append(f"The list ends at the limit of {self._limit:,} URLs.")

    async def _read_first_page(self) -> Page | None:
        result = await self._scraper.scrape(self._start)
        if result.outcome is not Outcome.OK or (page := result.page) is None:
            self.failure = result
            self.warnings.append(f"{result.url} was not read. {result.error}")
            return None
        if page.status >= 300:
            self.warnings.append(f"{result.url} answered with status {page.status}.")
            return None
        if self._scope.has_moved(self._seed, page.final_url):
            self._seed = page.final_url
        await self._add_page(page)
        return page

    async def _read_linked_pages(self, first: Page) -> None:
        read = {first.url, first.final_url}

        async def read_one(url: str) -> None:
            page = (result := await self._fetch(url, self._sources[url])).page
            if result.outcome is Outcome.OK and page and page.html and page.status < 300:
                await self._add_page(page)

        with trio.move_on_after(LINKED_PAGES_TIME) as timer:
            while unread := [url for url in self._sources if url not in read]:
                if self._is_full or len(read) >= MOST_LINKED_PAGES:
                    break
                async with trio.open_nursery() as nursery:
                    for url in unread[:_AT_ONCE]:
                        read.add(url)
                        nursery.start_soon(read_one, url)
        if (unread or timer.cancelled_caught) and not self._is_full:
            self.warnings.append(
                f"Only the links on {len(read)} pages were read. A crawl finds all the others."
            )

    async def _read_sitemaps(self) -> bool:
        """Whether they name any URL in scope."""
        robots = f"{urls.origin_of(self._seed)}/robots.txt"
        named = []
        with suppress(RenderError):  # the fetch of the guess then tells why
            for text in await self._scraper.sitemaps_for(self._seed):
                with suppress(urls.InvalidURL):
                    named.append(urls.normalize(text, robots))
        guess = None if named else urls.normalize("/sitemap.xml", robots)
        queue = collections.deque((url, robots) for url in ([guess] if guess else named))
        seen, has_entries = set[str](), False
        while queue and not self._is_full:
            url, source = queue.popleft()
            if url in seen:
                continue
            if len(seen) == MOST_SITEMAPS:
                self.warnings.append(f"Only the first {MOST_SITEMAPS} sitemaps were read.")
                break
            seen.add(url)
            result = await self._fetch(url, source)
            page = result.page if result.outcome is Outcome.OK else None
            if page and page.status < 300 and sitemaps.is_sitemap(page.body):
                has_entries |= await self._add_sitemap(page, queue)
            elif url != guess or page is None:
                self.failure = self.failure or (None if page else result)
                why = result.error or "The site answered with something that is no sitemap."
                self.warnings.append(f"The sitemap {url} was not read. {why}")
        return has_entries

    async def _add_sitemap(self, page: Page, queue: collections.deque[tuple[str, str]]) -> bool:
        entries = sitemaps.read_sitemap(page.body, page.final_url, MAX_SITEMAP_SIZE)
        has_entries = False

        def read_some() -> list[sitemaps.SitemapEntry]:
            some: list[sitemaps.SitemapEntry] = []
            try:
                some.extend(itertools.islice(entries, 1000))
            except (sitemaps.SitemapCutShort, sitemaps.SitemapTooLarge) as error:
                self.warnings.append(f"{page.url} was read in part. {error}")
            return some

        while not self._is_full and (some := await trio.to_thread.run_sync(read_some)):
            nested = [(e.url, page.final_url) for e in some if e.url and e.is_sitemap]
            queue += nested[: max(0, 2 * MOST_SITEMAPS - len(queue))]
            listed = [MappedUrl(entry.url) for entry in some if entry.url and not entry.is_sitemap]
            has_entries |= await self._add(listed, page.final_url)
        return has_entries

    async def _add_page(self, page: Page) -> None:
        links = await trio.to_thread.run_sync(lambda: page.links)
        own = MappedUrl(page.final_url, page.title, page.meta["description"])
        if own.url in self.found:
            self.found[own.url] = own
        await self._add([own, *(MappedUrl(to.url, to.text or None) for to in links)], own.url)

    async def _add(self, links: Iterable[MappedUrl], source: str) -> bool:
        """Whether any is in scope."""
        is_any_in_scope = False
        for link in links:
            url = urls.split_credentials(link.url)[0]
            url = urls.without_tracking(url, ["*"] if self._ignore_query else [])
            if not self._scope.contains(self._seed, self._seed, url):
                continue
            is_any_in_scope = True
            if url not in self.found and await self._is_allowed(url) and not self._is_full:
                self.found[url] = attrs.evolve(link, url=url)
                self._sources[url] = source
        return is_any_in_scope

    async def _is_allowed(self, url: str) -> bool:
        """Other origins are only listed, and so their robots.txt is not fetched."""
        origin = urls.origin_of(url)
        if origin != urls.origin_of(self._seed) or origin in self._unknown_rules:
            return True
        try:
            return await self._scraper.is_allowed(url)
        except RenderError:
            self._unknown_rules.add(origin)
            return True

    async def _fetch(self, url: str, source: str) -> Result:
        request = on_behalf_of(self._start, url, plain=True)
        return await self._scraper.scrape(attrs.evolve(request, via=(*request.via, source)))

"""Which of the URLs that a crawl comes across it takes on. No I/O."""

import collections
import logging
import re
from collections.abc import Iterable
from datetime import date

import attrs

from trawl._content import globs, scope, sitemaps, traps, urls
from trawl._engine.barren import Walks
from trawl._engine.intake import task_of
from trawl._model.errors import Reason, RenderError
from trawl._model.page import Page, count_invalid_links
from trawl._model.request import Request, is_meant_for
from trawl._model.settings import CrawlSettings
from trawl._model.task import Kind, Task
from trawl._plugin.visit import Visit

_NESTED_SITEMAPS = 5
_NAMED_LIKE_A_SITEMAP = re.compile(r"[^?]*//[^/]*/[^?]*sitemap[^?]*\.(xml|txt|gz)(\?.*)?", re.I)


logger = logging.getLogger("trawl")


def _any_matches(patterns: Iterable[str], url: str) -> bool:
    return any(globs.matches(pattern, url) for pattern in patterns)


@attrs.define
class Found:
    tasks: list[Task] = attrs.Factory(list)
    tally: collections.Counter[str] = attrs.Factory(collections.Counter)


def _note_source(found: Found, task: Task, page: Page | None) -> None:
    """A private URL can redirect to a public page, whose links the guard must not trust."""
    if page and urls.host_of(page.final_url) != task.host:
        found.tasks = [child.replace(via=(*child.via, page.final_url)) for child in found.tasks]


class Frontier:
    def __init__(self, settings: CrawlSettings) -> None:
        self._settings = settings
        self._walks = Walks(date.today().year)

    def is_named_sitemap(self, task: Task) -> bool:
        """By the user, by robots.txt or by an index. Such a file needs no browser."""
        listed = task.seed is None and task.method == "GET"
        return task.kind is Kind.SITEMAP or (
            listed and bool(_NAMED_LIKE_A_SITEMAP.fullmatch(task.url))
        )

    def may_be_a_sitemap(self, task: Task) -> bool:
        """Its bytes have the last word."""
        return self.is_named_sitemap(task) or (self._settings.sitemap and task.seed is None)

    def check_redirect(self, task: Task, url: str) -> None:
        """What the user listed, or a plugin sent out of scope, may lead anywhere."""
        discovered = task.seed is not None and task.kind is Kind.PAGE
        leaves = self.in_scope(task, task.url) and not self.in_scope(task, url)
        if discovered and (leaves or self._is_excluded(url)):
            raise RenderError(Reason.OUT_OF_SCOPE, f"It redirects out of scope, to {url}.")

    def from_page(self, task: Task, page: Page | None, visits: Iterable[Visit]) -> Found:
        found = Found()
        for followed in (followed for visit in visits for followed in visit._followed):
            self._add_link(found, task, followed.request, followed.handler)
        if page and self.in_scope(task, page.final_url):
            self._add_links_of(found, task, page)
        elif page and self._settings.follow and task.seed is None:
            logger.warning(
                "%s redirects out of its scope, so its links are not followed. List %s instead.",
                task.url,
                page.final_url,
            )
        _note_source(found, task, page)
        if self._settings.sitemap and task.seed is None and task.refusal is None:
            robots = Task(f"{urls.origin_of(task.url)}/robots.txt", kind=Kind.ROBOTS)
            found.tasks.append(self._descend(task, robots, seed=self._sitemap_seed(task)))
        return found

    def from_robots(self, task: Task, named: Iterable[str]) -> Found:
        found = Found()
        for text in named:
            try:
                self._add_sitemap(found, task, urls.normalize(text, task.url))
            except urls.InvalidURL:
                found.tally["invalid"] += 1
        if not found.tasks:
            self._add_sitemap(found, task, urls.normalize("/sitemap.xml", task.url))
        return found

    def from_sitemap(self, task: Task, page: Page, limit: int) -> Found:
        found = Found(tally=collections.Counter(sitemaps=1))
        seed = task.seed or f"{urls.origin_of(task.url)}/"
        for entry in sitemaps.read_sitemap(page.body, page.final_url, limit):
            if entry.url is None:
                found.tally["invalid"] += 1
            elif entry.is_sitemap:
                self._add_sitemap(found, task, entry.url)
            elif not scope.within(self._settings.follow or scope.Follow.SITE, seed, entry.url):
                found.tally["out_of_scope"] += 1
            else:
                self._add(found, self._descend(task, Task(entry.url, referrer=task.url), seed=seed))
        _note_source(found, task, page)
        return found

    def _add_links_of(self, found: Found, task: Task, page: Page) -> None:
        polite = not self._settings.ignore_robots
        nofollow = polite and "nofollow" in page.meta["robots"]
        wanted = {link.url for link in page.links if not (polite and "nofollow" in link.rel)}
        found.tally["invalid"] += count_invalid_links(page)
        is_bounded = bool(self._settings.depth)
        is_endless = self._walks.endless_links(page, task.depth, is_bounded=is_bounded)
        for url in dict.fromkeys(link.url for link in page.links):
            if not self.in_scope(task, url):
                found.tally["out_of_scope"] += 1
            elif nofollow or url not in wanted:
                found.tally["nofollow"] += 1
            elif is_endless(url := traps.without_session_id(url)):
                found.tally["endless"] += 1
            else:
                self._add_link(found, task, url)

    def _add_link(
        self, found: Found, task: Task, link: Request | str, handler: str | None = None
    ) -> None:
        child = Task(link) if isinstance(link, str) else task_of(link)
        if not child.url:
            found.tally["invalid"] += 1
        elif self._settings.depth is not None and task.depth >= self._settings.depth:
            found.tally["too_deep"] += 1
        else:
            changes = {"referrer": task.url, "depth": task.depth + 1, "handler": handler}
            self._add(found, self._descend(task, child, **changes))

    def _add_sitemap(self, found: Found, task: Task, url: str) -> None:
        if task.depth < _NESTED_SITEMAPS:
            child = Task(url, kind=Kind.SITEMAP, depth=task.depth + 1, referrer=task.url)
            seed = task.seed or f"{urls.origin_of(task.url)}/"
            found.tasks.append(self._descend(task, child, seed=seed))

    def _add(self, found: Found, task: Task) -> None:
        include = self._settings.include
        if len(task.url) > self._settings.max_url_length:
            found.tally["invalid"] += 1
        elif self._is_excluded(task.url) or (include and not _any_matches(include, task.url)):
            found.tally["out_of_scope"] += 1
        else:
            found.tasks.append(task)

    def _descend(self, parent: Task, child: Task, **changes: object) -> Task:
        url, _ = urls.split_credentials(child.url)
        seed = parent.seed or parent.url
        secrets = parent.secrets if is_meant_for(seed, url) else None
        return child.replace(**{"url": url, "seed": seed, "secrets": secrets, **changes})

    def _sitemap_seed(self, task: Task) -> str:
        by_prefix = self._settings.follow is scope.Follow.PREFIX
        return task.url if by_prefix else f"{urls.origin_of(task.url)}/"

    def in_scope(self, task: Task, url: str) -> bool:
        follow = self._settings.follow
        return follow is not None and scope.within(follow, task.seed or task.url, url)

    def _is_excluded(self, url: str) -> bool:
        return _any_matches(self._settings.exclude, url)

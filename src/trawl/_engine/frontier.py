"""Deciding which links and sitemap entries to queue. No I/O."""

import collections
import functools
import itertools
import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from typing import Protocol

import attrs

from trawl._config.settings import CrawlSettings
from trawl._content import consent, login, sitemaps, traps, urls
from trawl._model.errors import Reason, RenderError
from trawl._model.page import Page, count_invalid_links, had_credentials
from trawl._model.request import Request
from trawl._model.statistics import TOO_DEEP
from trawl._model.task import Task, TaskKind
from trawl._plugin.plugin import Visit

TRAP_MIN_DEPTH = 100  # sites are shallow, so only a long chain of links can be a trap
MOST_REPEATS = 100
MOST_FAR_REPEATS = 200  # pages with a far date, at any depth
FAR_DEPTH = 1000  # ends a calendar whose every page has new text
_MOST_REMEMBERED = 1000
_SITE_SECTION = re.compile(r"[^/]*/(?:[^/?]*/)?")
_NESTED_SITEMAPS = 5
_NAMED_LIKE_A_SITEMAP = re.compile(r"[^?]*//[^/]*/[^?]*sitemap[^?]*\.(xml|txt|gz)(\?.*)?", re.I)

logger = logging.getLogger("trawl")


def _any_matches(patterns: Iterable[str], url: str) -> bool:
    return any(urls.matches_glob(pattern, url) for pattern in patterns)


Tally = collections.Counter[str]


class Scope(Protocol):
    """Which URLs belong to a crawl, for a front end whose rules --follow cannot express."""

    def contains(self, seed: str, page: str, url: str) -> bool:
        """Whether `url`, which was found on `page`, belongs to the crawl that `seed` started."""

    def has_moved(self, seed: str, final_url: str) -> bool:
        """Whether a seed that ends at this URL has left its own scope."""

    def wants(self, url: str) -> bool:
        """Like --include and --exclude."""


@attrs.frozen
class Found:
    """The URLs that one page led to. As `tasks` is read, `tally` counts those left out."""

    tasks: Iterator[Task]
    tally: Tally


def _with_source(tasks: Iterator[Task], parent: Task, page: Page) -> Iterator[Task]:
    """A private URL can redirect to a public page, whose links the guard must not trust."""
    if urls.host_of(page.final_url) == parent.host:
        return tasks
    return (child.replace(via=(*child.via, page.final_url)) for child in tasks)


class Frontier:
    """Turns links and sitemap entries into tasks, within the crawl's scope and globs."""

    def __init__(
        self,
        settings: CrawlSettings,
        task_for_followed: Callable[[Task, Request], Task],
        scope: Scope | None = None,
    ) -> None:
        self._scope = scope
        self._settings = settings
        self._task_for_followed = task_for_followed
        self._traps = PaginationTrapDetector(date.today().year)

    def is_named_sitemap(self, task: Task) -> bool:
        """Whether the user, robots.txt or an index named it as one. It then needs no browser."""
        reads_lists = self._scope is None or self._settings.sitemap  # a server's batch does not
        listed = task.seed is None and task.method == "GET" and reads_lists
        return task.kind is TaskKind.SITEMAP or (
            listed and bool(_NAMED_LIKE_A_SITEMAP.fullmatch(task.url))
        )

    def may_be_a_sitemap(self, task: Task) -> bool:
        """If so, its body decides whether it is one."""
        return self.is_named_sitemap(task) or (self._settings.sitemap and task.seed is None)

    def check_redirect(self, task: Task, url: str) -> None:
        """Refuse a discovered page's redirect out of scope, or to an excluded URL.

        A listed URL may redirect anywhere. One that is out of scope already may stay out.
        """
        discovered = task.seed is not None and task.kind is TaskKind.PAGE
        leaves = self.in_scope(task, task.url) and not self.in_scope(task, url)
        if discovered and (leaves or self._is_excluded(url)):
            raise RenderError(Reason.OUT_OF_SCOPE, f"It redirects out of scope, to {url}.")

    def from_page(self, task: Task, page: Page | None, visits: Sequence[Visit]) -> Found:
        tally = Tally()
        tasks: Iterable[Task] = ()
        is_listed = task.seed is None
        if page and is_listed and self._scope and self._scope.has_moved(task.url, page.final_url):
            task = task.replace(seed=page.final_url)  # the crawl goes on where its start has moved
        if page and (visits or self._settings.follow):
            tasks = _with_source(self._links(task, page, visits, tally), task, page)
        robots = []
        if self._settings.sitemap and is_listed and task.refusal is None:
            start = task.seed or task.url
            file = Task(f"{urls.origin_of(start)}/robots.txt", kind=TaskKind.ROBOTS)
            if start != task.url:
                file = file.replace(referrer=task.url)  # for the address guard
            robots.append(self._descend(task, file, seed=self._sitemap_seed(start)))
        return Found(itertools.chain(tasks, robots), tally)

    def from_robots(self, task: Task, named: Iterable[str]) -> Found:
        tally, found = Tally(), []
        for text in named:
            try:
                found.append(urls.normalize(text, task.url))
            except urls.InvalidURL:
                tally["invalid"] += 1
        guess = self._sitemap(task, urls.normalize("/sitemap.xml", task.url)).replace(
            is_named=False
        )
        return Found(iter([self._sitemap(task, url) for url in found] or [guess]), tally)

    def from_sitemap(self, task: Task, page: Page, limit: int) -> Found:
        """Iterating over the tasks may raise `read_sitemap`'s errors."""
        tally = Tally(sitemaps=1)
        return Found(_with_source(self._entries(task, page, limit, tally), task, page), tally)

    def _entries(self, task: Task, page: Page, limit: int, tally: Tally) -> Iterator[Task]:
        seed = task.seed or f"{urls.origin_of(task.url)}/"
        has_login = self._settings.storage_state or self._settings.header or task.secrets
        ignored = self._settings.ignore_param
        for entry in sitemaps.read_sitemap(page.body, page.final_url, limit):
            if entry.url is None:
                tally["invalid"] += 1
            elif entry.is_sitemap and task.depth >= _NESTED_SITEMAPS:
                tally[TOO_DEEP] += 1
            elif entry.is_sitemap:
                yield self._sitemap(task, entry.url)
            elif not self._may_list(seed, entry.url):
                tally["out_of_scope"] += 1
            elif has_login and self._would_sign_out(entry.url):
                tally["sign_out"] += 1
            elif self._admits(url := urls.without_tracking(entry.url, ignored), tally):
                yield self._descend(task, Task(url, referrer=task.url), seed=seed)

    def _links(
        self, task: Task, page: Page, visits: Iterable[Visit], tally: Tally
    ) -> Iterator[Task]:
        changes = {"referrer": task.url, "depth": task.depth + 1}
        sign_outs = functools.cache(lambda: self._sign_out_links(page))
        for followed in (followed for visit in visits for followed in visit._followed):
            if followed.url in sign_outs():
                tally["sign_out"] += 1
            elif self._admits_link(followed.url, tally):
                child = self._task_for_followed(task, followed.request)
                yield self._descend(task, child, handler=followed.handler, **changes)
        if self.in_scope(task, page.final_url):
            for url in self._links_in_scope(task, page, sign_outs(), tally):
                if self._admits_link(url, tally):
                    yield self._descend(task, Task(url), **changes)
        elif self._settings.follow and task.seed is None:
            logger.warning(
                "%s redirects out of its scope, so its links are not followed. List %s instead.",
                task.url,
                page.final_url,
            )

    def _links_in_scope(
        self, task: Task, page: Page, sign_outs: set[str], tally: Tally
    ) -> Iterator[str]:
        polite = not self._settings.ignore_robots
        nofollow = polite and "nofollow" in page.meta["robots"]
        wanted = {link.url for link in page.links if not (polite and "nofollow" in link.rel)}
        consents = {link.url for link in page.links if consent.is_consent_link(link.url, link.text)}
        tally["invalid"] += count_invalid_links(page)
        is_bounded = bool(self._settings.depth)
        is_endless = self._traps.endless_links(page, task.depth, is_bounded=is_bounded)
        for url in dict.fromkeys(link.url for link in page.links):
            if not self.in_scope(task, url):
                tally["out_of_scope"] += 1
            elif url in sign_outs:
                tally["sign_out"] += 1
            elif url in consents:
                tally["consent"] += 1
            elif nofollow or url not in wanted:
                tally["nofollow"] += 1
            elif is_endless(url := traps.without_session_id(url)):
                tally["endless"] += 1
            else:
                yield url

    def _sign_out_links(self, page: Page) -> set[str]:
        links = page.links if had_credentials(page) else ()
        return {link.url for link in links if self._would_sign_out(link.url, link.text)}

    def _would_sign_out(self, url: str, text: str = "") -> bool:
        return login.is_sign_out_link(url, text) and not any(
            login.names_sign_out_link(glob, url) for glob in self._settings.include
        )

    def _admits_link(self, url: str, tally: Tally) -> bool:
        if not url:
            tally["invalid"] += 1
            return False
        return self._admits(urls.split_credentials(url)[0], tally)

    def _admits(self, url: str, tally: Tally) -> bool:
        include = self._settings.include
        if len(url) > self._settings.max_url_length:
            tally["invalid"] += 1
        elif self._is_excluded(url) or (include and not _any_matches(include, url)):
            tally["out_of_scope"] += 1
        else:
            return True
        return False

    def _sitemap(self, task: Task, url: str) -> Task:
        child = Task(
            url, kind=TaskKind.SITEMAP, is_named=True, depth=task.depth + 1, referrer=task.url
        )
        return self._descend(task, child, seed=task.seed or f"{urls.origin_of(task.url)}/")

    def _descend(self, parent: Task, child: Task, **changes: object) -> Task:
        url, _ = urls.split_credentials(child.url)
        seed = parent.seed or parent.url
        return child.replace(**{"url": url, "seed": seed, "secrets": parent.secrets, **changes})

    def _sitemap_seed(self, start: str) -> str:
        by_prefix = self._settings.follow is urls.Follow.PREFIX
        return start if by_prefix or self._scope else f"{urls.origin_of(start)}/"

    def _may_list(self, seed: str, url: str) -> bool:
        if self._scope is not None:
            return self._scope.contains(seed, seed, url)
        return urls.is_in_scope(self._settings.follow or urls.Follow.SITE, seed, url)

    def in_scope(self, task: Task, url: str) -> bool:
        if self._scope is not None:
            return self._scope.contains(task.seed or task.url, task.url, url)
        follow = self._settings.follow
        return follow is not None and urls.is_in_scope(follow, task.seed or task.url, url)

    def _is_excluded(self, url: str) -> bool:
        is_unwanted = self._scope is not None and not self._scope.wants(url)
        return is_unwanted or _any_matches(self._settings.exclude, url)


@attrs.define
class _Chain:
    seen: collections.deque[int] = attrs.Factory(lambda: collections.deque(maxlen=_MOST_REMEMBERED))
    repeats: int = 0


class PaginationTrapDetector:
    """Ends endless chains, such as a calendar or `?page=N` past the last result.

    For each URL pattern, it counts the pages in a row with no new content. It is thread-safe.
    """

    def __init__(self, year: int) -> None:
        self._year = year
        self._chains: dict[str, _Chain] = {}
        self._lock = threading.Lock()

    def endless_links(self, page: Page, depth: int, *, is_bounded: bool) -> Callable[[str], bool]:
        """Count a page. Returns a test of whether a link on it leads further into a trap.

        `is_bounded` says that the user has set a depth, and so may expect a long chain.
        """
        url = page.final_url
        is_growing = depth > 1 and traps.is_large(url)
        out = traps.years_out(url, self._year)
        is_too_far = bool(out) and (
            self._is_far_exhausted(page, out) or (depth >= FAR_DEPTH and not is_bounded)
        )
        is_exhausted = depth >= TRAP_MIN_DEPTH and not is_bounded and self._is_exhausted(page)
        own = traps.shape(page.url) if is_exhausted else None

        def is_endless(link: str) -> bool:
            return (
                (is_growing and traps.keeps_growing(url, link))
                or (is_too_far and traps.years_out(link, self._year) / out > 1)
                or (is_exhausted and traps.shape(link) == own)
            )

        return is_endless

    def _is_exhausted(self, page: Page) -> bool:
        """Whether many pages with this URL pattern in a row have had no new content."""
        own = traps.shape(page.url)
        content = _content(page, lambda link: traps.shape(link) != own)
        return self._count_repeats(own, content) >= MOST_REPEATS

    def _is_far_exhausted(self, page: Page, out: int) -> bool:
        """A calendar's views of days, weeks and months count together, in each direction."""
        section = _SITE_SECTION.findall(traps.shape(page.final_url))[0]
        if out > 0:  # no archive goes on into the future, whatever its pages say
            return self._count_repeats(f"future {section}", 0) >= MOST_FAR_REPEATS
        content = _content(page, lambda link: not traps.years_out(link, self._year))
        return self._count_repeats(f"past {section}", content) >= MOST_FAR_REPEATS

    def _count_repeats(self, kind: str, content: int) -> int:
        with self._lock:
            if kind not in self._chains and len(self._chains) >= _MOST_REMEMBERED:
                del self._chains[next(iter(self._chains))]
            chain = self._chains.setdefault(kind, _Chain())
            if content in chain.seen:
                chain.repeats += 1
            else:
                chain.seen.append(content)
                chain.repeats = 0
            return chain.repeats


def _content(page: Page, leads_elsewhere: Callable[[str], bool]) -> int:
    """A hash of the text without its numbers, and of the links that leave the chain."""
    others = frozenset(link.url for link in page.links if leads_elsewhere(link.url))
    return hash((re.sub(r"\d+", "", page.text or ""), others))

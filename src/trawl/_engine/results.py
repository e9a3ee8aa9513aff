"""Turning an attempt's verdict into what is committed: a record, and the URLs that were found."""

import functools
import itertools
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

import attrs
import trio

from trawl._config.settings import CrawlSettings
from trawl._content import sitemaps
from trawl._engine.changes import UNREAD_SITEMAPS, ChangeDetector
from trawl._engine.duplicates import CopyOrder, identify, item_keys
from trawl._engine.frontier import Found, Frontier
from trawl._engine.verdicts import (
    LARGE_PAGE,
    Verdict,
)
from trawl._model.errors import Reason, RenderError
from trawl._model.extraction import Extraction
from trawl._model.page import Page
from trawl._model.result import Outcome, Result
from trawl._model.statistics import SITEMAPS_FAILED
from trawl._model.task import (
    Claim,
    Finished,
    Task,
    TaskKind,
)
from trawl._plugin.plugin import Visit
from trawl._store.job import Job

MAX_SITEMAP_SIZE = 256 * 2**20  # inflated; the protocol allows 50 MB
FOUND_PER_COMMIT = 2500

_R = TypeVar("_R")

QueueFound = Callable[[Sequence[Task]], Awaitable[None]]
"""Queues tasks before the claim that found them ends. It waits for room in the next commit."""

logger = logging.getLogger("trawl")


class ResultBuilder:
    """Makes what is committed for a finished claim: its record, and the URLs that it found."""

    def __init__(
        self,
        frontier: Frontier,
        copies: CopyOrder,
        job: Job,
        changes: ChangeDetector | None,
        settings: CrawlSettings,
        queue_found: QueueFound,
    ) -> None:
        self._frontier = frontier
        self._copies = copies
        has_bodies_at_hand = job.is_a_kept_file and settings.bodies is None
        self._identify = functools.partial(
            identify, ignored=settings.ignore_param, reads_content=not has_bodies_at_hand
        )
        self._changes = changes
        self._queue_found = queue_found
        self._extraction = Extraction(settings.extract, settings.each)

    async def finish_sitemap(self, claim: Claim, verdict: Verdict) -> Finished | None:
        """None if the page is not a sitemap. Raises RenderError if a sitemap is unreadable."""
        task, page, status = claim.task, _good_page(verdict), verdict.status
        if (
            task.is_named
            and page is None
            and verdict.outcome is Outcome.OK
            and status not in (404, 410)
        ):
            raise RenderError(Reason.HTTP_STATUS, f"The site answered with status {status}.")
        if page is None or not self._frontier.may_be_a_sitemap(task):
            return None
        if not sitemaps.is_sitemap(page.body):
            # A site with no sitemap often answers with its home page.
            if task.is_named or (task.kind is TaskKind.SITEMAP and page.html is None):
                raise RenderError(
                    Reason.CONNECT, "The site answered with something that is no sitemap."
                )
            return None
        found = self._frontier.from_sitemap(task, page, MAX_SITEMAP_SIZE)
        try:
            return attrs.evolve(await self.finish_without_record(claim, found), is_a_sitemap=True)
        except sitemaps.SitemapTooLarge as error:
            raise RenderError(Reason.TOO_LARGE, str(error)) from None
        except sitemaps.SitemapCutShort as error:
            raise RenderError(Reason.CONNECT, str(error)) from None

    async def finish_without_record(self, claim: Claim, found: Found) -> Finished:
        tasks = await self._queue_all_but_the_last(found.tasks, in_thread=True)
        return Finished(claim, None, found=tasks, tally=found.tally, has_descendants=True)

    async def finish(self, claim: Claim, verdict: Verdict, *, elapsed: float = 0.0) -> Finished:
        task, page = claim.task, _good_page(verdict)
        failed = verdict.outcome in (Outcome.FAILED, Outcome.BLOCKED)
        retryable = (failed or verdict.reason is Reason.BUDGET) and not _is_refused_for_good(task)
        if task.kind is not TaskKind.PAGE and not retryable:
            return Finished(claim, None, tally=_missing_sitemap(task, verdict))
        if verdict.outcome is not Outcome.OK:
            logger.info(
                "%s ends %s (%s). %s", task.url, verdict.outcome, verdict.reason, verdict.error
            )
        is_large = page is not None and len(page.body) > LARGE_PAGE
        found = self._frontier.from_page(task, page, verdict.visits)
        items = await _call(lambda: self._extracted(page, found), in_thread=is_large)
        tasks = await self._queue_all_but_the_last(found.tasks, in_thread=is_large)
        result = Result(
            url=task.url,
            outcome=verdict.outcome,
            reason=verdict.reason,
            error=verdict.error,
            page=verdict.page,
            backend=verdict.page.backend if verdict.page else verdict.backend,
            attempts=claim.attempts,
            elapsed=round(elapsed, 3),
            fetched_at=datetime.now(UTC),
            items=(*items, *(item for visit in verdict.visits for item in visit.items)),
        )
        if task.kind is not TaskKind.PAGE:
            found.tally[SITEMAPS_FAILED] += 1
        elif self._changes is not None and self._frontier.is_named_sitemap(task):
            found.tally[UNREAD_SITEMAPS] += 1
        has_descendants = bool(tasks) or self._frontier.may_be_a_sitemap(task)
        finished = Finished(claim, result, retryable, tasks, found.tally, has_descendants)
        if self._changes is not None and task.kind is TaskKind.PAGE:
            finished = await self._changes.judge(finished)
        if page is None or verdict.outcome is not Outcome.OK:
            return finished
        return await self._identified(finished, page, items, verdict.visits)

    async def _identified(
        self, finished: Finished, page: Page, extracted: Sequence[object], visits: Sequence[Visit]
    ) -> Finished:
        """Add what the store needs to tell whether the page is a duplicate."""
        task, handlers = finished.claim.task, [visit._handler for visit in visits]
        identity = await _call(
            lambda: self._identify(task, page, extracted, handlers),
            in_thread=len(page.body) > LARGE_PAGE,
        )
        if identity is None:
            return finished
        await self._copies.wait_for_better_urls(task, identity)
        own_urls = (*identity.better_urls, task.url, page.final_url)
        keys = [""] * len(extracted) + [key for v in visits for key in item_keys(v, own_urls)]
        return attrs.evolve(finished, identity=identity, item_sources=keys)

    async def _queue_all_but_the_last(
        self, tasks: Iterator[Task], *, in_thread: bool
    ) -> list[Task]:
        """Keep each commit small. The last tasks are returned, to be committed with their page."""
        some: list[Task] = []

        def take_more() -> None:
            some.extend(itertools.islice(tasks, FOUND_PER_COMMIT + 1 - len(some)))

        while True:
            try:
                await _call(take_more, in_thread=in_thread)
            except (sitemaps.SitemapCutShort, sitemaps.SitemapTooLarge):
                await self._queue_found(some)  # what came before is good
                raise
            if len(some) <= FOUND_PER_COMMIT:
                return some
            await self._queue_found(some[:-1])
            del some[:-1]

    def _extracted(self, page: Page | None, found: Found) -> list[dict[str, Any]]:
        if page is None:
            return []
        items, matched = self._extraction.apply(page)
        found.tally.update(f"matched:{selector}" for selector in matched)
        return items


async def _call(function: Callable[[], _R], *, in_thread: bool) -> _R:
    if in_thread:
        return await trio.to_thread.run_sync(function, abandon_on_cancel=True)
    return function()


def _good_page(verdict: Verdict) -> Page | None:
    """A page on which a plugin failed counts too, so that its links are still followed."""
    usable = verdict.reason in (None, Reason.PLUGIN_ERROR) and 200 <= (verdict.status or 0) < 300
    return verdict.page if usable else None


def _is_refused_for_good(task: Task) -> bool:
    return task.refusal is not None and not task.is_over_a_cap


def _missing_sitemap(task: Task, verdict: Verdict) -> dict[str, int]:
    if verdict.reason is Reason.NOT_STORED:
        return {}
    why = verdict.error or f"It answered with status {verdict.status}, and is no sitemap."
    logger.warning("The sitemap %s was not read. %s", task.url, why)
    return {SITEMAPS_FAILED: 1}

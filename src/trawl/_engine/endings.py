"""What is committed for a claim that is done: its record, and the URLs that it found."""

import logging
from datetime import UTC, datetime
from typing import Any

import attrs
import trio

from trawl._content import sitemaps
from trawl._engine.changes import change_between
from trawl._engine.frontier import Found, Frontier
from trawl._engine.verdicts import Verdict, judge_error
from trawl._model.errors import Reason, too_large
from trawl._model.page import Page
from trawl._model.result import Outcome, Result
from trawl._model.settings import CrawlSettings
from trawl._model.task import Claim, Finished, Kind, Task
from trawl._plugin.extraction import Extraction
from trawl._store.job import Job

MAX_SITEMAP_SIZE = 256 * 2**20  # inflated; the protocol allows 50 MB

logger = logging.getLogger("trawl")


class Endings:
    def __init__(self, frontier: Frontier, earlier: Job | None, settings: CrawlSettings) -> None:
        self._frontier = frontier
        self._earlier = earlier
        self._settings = settings
        self._extraction = Extraction(settings.extract, settings.each)

    async def of(
        self, claim: Claim, verdict: Verdict, *, retryable: bool = False, elapsed: float = 0.0
    ) -> Finished:
        task, page = claim.task, _good_page(verdict)
        if page and self._frontier.may_be_a_sitemap(task) and sitemaps.is_sitemap(page.body):
            try:
                found = await trio.to_thread.run_sync(
                    self._frontier.from_sitemap, task, page, MAX_SITEMAP_SIZE
                )
                return Finished(claim, None, found=found.tasks, tally=found.tally)
            except sitemaps.SitemapTooLarge:
                verdict, page = judge_error(too_large(MAX_SITEMAP_SIZE)), None
        if task.kind is not Kind.PAGE:
            return Finished(claim, None, tally=_unread_sitemap(task, verdict))
        if verdict.outcome is not Outcome.OK:
            logger.info(
                "%s ends %s (%s). %s", task.url, verdict.outcome, verdict.reason, verdict.error
            )
        found = self._frontier.from_page(task, page, verdict.visits)
        items = self._extracted(page, found) + [i for visit in verdict.visits for i in visit.items]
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
            items=tuple(items),
        )
        if self._earlier is not None:
            before = await self._earlier.result_of(task)
            result = attrs.evolve(result, change=change_between(before, result))
            found.tally.update([f"change:{result.change}"] if result.change else [])
        failed = verdict.outcome in (Outcome.FAILED, Outcome.BLOCKED)
        retryable = retryable or failed or verdict.reason is Reason.BUDGET
        return Finished(
            claim, result, retryable and not _is_hopeless(task), found.tasks, found.tally
        )

    def _extracted(self, page: Page | None, found: Found) -> list[dict[str, Any]]:
        if page is None:
            return []
        items, matched = self._extraction.apply(page)
        found.tally.update(f"matched:{selector}" for selector in matched)
        return items


def _good_page(verdict: Verdict) -> Page | None:
    """A plugin's error costs its page, but not the rest of the site behind it."""
    usable = verdict.reason in (None, Reason.PLUGIN_ERROR) and 200 <= (verdict.status or 0) < 300
    return verdict.page if usable else None


def _is_hopeless(task: Task) -> bool:
    return task.refusal is not None and task.refusal[0] is not Reason.BUDGET


def _unread_sitemap(task: Task, verdict: Verdict) -> dict[str, int]:
    if verdict.reason is Reason.NOT_STORED:
        return {}
    why = verdict.error or f"It answered with status {verdict.status}, and is no sitemap."
    logger.warning("The sitemap %s was not read. %s", task.url, why)
    return {"sitemaps_failed": 1}

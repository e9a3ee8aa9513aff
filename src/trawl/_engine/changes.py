"""Comparing a crawl with an earlier one."""

from collections.abc import Awaitable, Callable

from trawl._model.errors import Reason
from trawl._model.page import Page
from trawl._model.result import Change, Outcome, Result
from trawl._model.statistics import SITEMAPS_FAILED
from trawl._model.task import Task
from trawl._store.job import Job

_REMOVED = (404, 410)
_LONGEST_CHAIN = 100


def _served_page(result: Result | None) -> Page | None:
    """The page, if the site served it. It counts even if a plugin failed on it."""
    if result is None or result.reason not in (None, Reason.PLUGIN_ERROR):
        return None
    return result.page if result.page and result.page.status < 300 else None


def _may_have_been_there(result: Result | None) -> bool:
    return result is not None and (result.reason is Reason.DAMAGED or bool(_served_page(result)))


def _is_absent(result: Result | None) -> bool:
    if result is None or result.reason is Reason.NOT_FOUND_AGAIN:
        return True
    return result.page is not None and result.page.status in _REMOVED


def change_between(before: Result | None, now: Result) -> Change | None:
    """None where either crawl could not tell, as after a timeout."""
    old, new = _served_page(before), _served_page(now)
    if old is not None and new is not None:
        same = old.body == new.body or (new.text is not None and old.text == new.text)
        return Change.SAME if same else Change.CHANGED
    if _is_absent(now):
        return Change.GONE if old is not None else None
    return Change.NEW if new is not None and _is_absent(before) else None


async def queue_missing(earlier: Job, job: Job, feed: Callable[..., Awaitable[None]]) -> None:
    """Queue a record for each earlier page that this crawl should have found, but did not."""
    tally = (await job.statistics()).tally
    after = 0
    while not tally.get("over_cap") and (some := await earlier.tasks(after)):
        after, gone = some[-1][0], []
        for _, task in some:
            if await job.has_seen(task) or not _may_have_been_there(await earlier.result_of(task)):
                continue
            if await _was_referrer_read(task, earlier, job, not tally.get(SITEMAPS_FAILED)):
                refusal = (
                    Reason.NOT_FOUND_AGAIN,
                    "The earlier crawl had it, and this one has not.",
                )
                gone.append(task.replace(refusal=refusal, secrets=None))
        await feed(gone, lazily=False)


async def _was_referrer_read(task: Task, earlier: Job, job: Job, sitemaps_read: bool) -> bool:
    """Whether this crawl read the page or sitemap that led to the task in the earlier one."""
    referrer = task.referrer
    for _ in range(_LONGEST_CHAIN):
        if referrer is None:
            return True
        now = await job.result_of(Task(referrer))
        if now is not None and now.reason is not Reason.NOT_FOUND_AGAIN:
            return now.outcome is Outcome.OK
        before = await earlier.result_of(Task(referrer))
        if before is None:
            return sitemaps_read
        referrer = before.referrer
    return False

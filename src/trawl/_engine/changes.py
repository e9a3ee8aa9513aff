"""Comparing a crawl with an earlier one: another job, or this job's earlier passes."""

import collections
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import Protocol

import attrs
import trio

from trawl._content.diff import item_key, unified_diff
from trawl._engine.coordination import CallBatcher
from trawl._engine.verdicts import LARGE_PAGE
from trawl._model.errors import Reason
from trawl._model.page import NOT_FOUND_STATUSES, Page, WarningKind, layout_of
from trawl._model.page_use import Narrowing
from trawl._model.request import Request
from trawl._model.result import Change, Outcome, Result, all_items_of, is_good
from trawl._model.statistics import OVER_CAP, SITEMAPS_FAILED
from trawl._model.task import Finished, Task
from trawl._store.job import Job
from trawl._store.passes import PassStage, PreviousVersions

_NOT_FOUND_AGAIN = (Reason.NOT_FOUND_AGAIN, "The earlier crawl had it, and this one has not.")
# A page that changes as it gets one of these may have lost links that the site still has.
_MAY_LACK_LINKS = (
    *(WarningKind.MISSING_SCRIPT, WarningKind.FAILED_CALL, WarningKind.OPEN_CALL),
    *(WarningKind.STILL_LOADING, WarningKind.LOGIN_PAGE),
)


class Baseline(Protocol):
    """What a crawl is compared with."""

    async def results_of(self, ids: Collection[str]) -> dict[str, Result]: ...

    async def tasks(self, after: int) -> Sequence[tuple[int, Task]]: ...


class ChangeDetector:
    """Gives each result its `change` and `diff`, by its items and by the text asked for."""

    def __init__(self, baseline: Baseline, narrowing: Narrowing) -> None:
        self._baseline = baseline
        self._narrowing = narrowing
        self._read: CallBatcher[None, dict[str, Result]] = CallBatcher(baseline.results_of)
        self._unmatched_select = narrowing.select
        self._began = trio.current_time()

    async def prepared(self, task: Task, request: Request, *, revalidates: bool) -> Request:
        """The request, such that only the site can say that the page is as it was."""
        stored = await self._page_to_revalidate(task) if revalidates else None
        return attrs.evolve(request, _stored=stored, _not_before=self._began)

    async def _page_to_revalidate(self, task: Task) -> Page | None:
        """The stored page, if it is as the site sent it. Another job may have asked differently."""
        if task.method != "GET" or not isinstance(self._baseline, PreviousVersions):
            return None
        before = await self._before(task)
        return before.page if before and is_good(before) and before.backend == "http" else None

    async def judge(self, finished: Finished) -> Finished:
        now = finished.result
        assert now is not None
        before = await self._before(finished.claim.task)
        if any(one and one.page and len(one.page.body) > LARGE_PAGE for one in (before, now)):
            return await trio.to_thread.run_sync(self._judged, finished, before, now)
        return self._judged(finished, before, now)

    async def _before(self, task: Task) -> Result | None:
        return (await self._read(task.id, None)).get(task.id)

    def _judged(self, finished: Finished, before: Result | None, now: Result) -> Finished:
        change, diff = self._change_between(before, now)
        tally, select = dict(finished.tally), self._unmatched_select
        # With a selector that matches nothing, every page would be `same` without a word.
        if select and now.page and is_good(now) and self._narrowing.parts(now.page):
            self._unmatched_select, tally[f"matched:{select}"] = None, 1
        return attrs.evolve(
            finished,
            result=attrs.evolve(now, change=change, diff=diff),
            tally=tally,
            replaces_previous=before is not None and (is_good(now) or _is_absent(now)),
        )

    def _change_between(
        self, before: Result | None, now: Result
    ) -> tuple[Change | None, str | None]:
        """No change where either crawl could not tell, as after a timeout."""
        if _is_absent(now):
            return (Change.GONE if _was_there(before) else None), None
        if not (now.page and is_good(now)):
            return None, None
        if not (before and before.page and is_good(before)):
            # A job's own version is missing only if it is damaged, and no later pass would tell.
            is_new = _is_absent(before) or isinstance(self._baseline, PreviousVersions)
            return (Change.NEW if is_new else None), None
        old_text, new_text = self._texts(before.page, now.page)
        old_items = all_items_of(before)
        has_same_items = [*map(item_key, old_items)] == [*map(item_key, now.items)]
        is_other_file = new_text is None and before.page.body != now.page.body
        if has_same_items and old_text == new_text and not is_other_file:
            return Change.SAME, None
        return Change.CHANGED, unified_diff(old_text or "", new_text or "", old_items, now.items)

    def _texts(self, old: Page, new: Page) -> tuple[str | None, str | None]:
        """Both are empty if the pages are known to say the same."""
        if old.body == new.body and (old.html is None or layout_of(old) == layout_of(new)):
            return "", ""
        old_text, new_text = self._narrowing.text(old), self._narrowing.text(new)
        # Only a browser knows where a style sheet breaks lines.
        is_alike = old.backend != new.backend and _squeezed(old_text) == _squeezed(new_text)
        return (new_text if is_alike else old_text), new_text


def _squeezed(text: str | None) -> str | None:
    return text and "".join(text.split())


def _was_there(result: Result | None) -> bool:
    """It counts even if a plugin failed on it, or its stored copy is damaged."""
    trouble = (Reason.DAMAGED, Reason.PLUGIN_ERROR)
    return result is not None and (result.reason in trouble or is_good(result))


def _is_absent(result: Result | None) -> bool:
    if result is None or result.reason is Reason.NOT_FOUND_AGAIN:
        return True
    page = result.page if result.outcome is Outcome.OK else None
    return page is not None and page.status in NOT_FOUND_STATUSES


def _tells_its_links(result: Result) -> bool:
    is_partial = any(warning.kind in _MAY_LACK_LINKS for warning in result.warnings)
    is_in_doubt = is_partial and result.change is Change.CHANGED
    return _is_absent(result) or (is_good(result) and not is_in_doubt)


async def queue_missing(baseline: Baseline, job: Job, feed: Callable[..., Awaitable[None]]) -> None:
    """Queue a record for each earlier page that this crawl should have found, but did not."""
    counts = await job.statistics()
    if OVER_CAP in counts.tally or counts.partial_lists or not counts.done:
        return
    if await job.get("stage") == PassStage.LISTING:
        return
    missing, unread = await _unseen(baseline, job), [*await job.not_ok()]
    referrers = _Referrers(baseline, job, has_read_sitemaps=SITEMAPS_FAILED not in counts.tally)
    too_deep = await job.deferred(missing)
    for id, task in list(missing.items()):
        if id in too_deep or not await referrers.was_read(task.referrer):
            del missing[id]
            unread.append(id)
    await _spare_linked(baseline, unread, missing)
    for id, task in missing.items():
        if _was_there((await baseline.results_of([id])).get(id)):
            await feed([task.replace(refusal=_NOT_FOUND_AGAIN, secrets=None)], lazily=False)


async def _unseen(baseline: Baseline, job: Job) -> dict[str, Task]:
    unseen: dict[str, Task] = {}
    after = 0
    while some := await baseline.tasks(after):
        after, tasks = some[-1][0], {task.id: task for _, task in some}
        seen = await job.seen(tasks)
        unseen |= {id: task for id, task in tasks.items() if id not in seen}
    return unseen


async def _spare_linked(
    baseline: Baseline, unread: Iterable[str], missing: dict[str, Task]
) -> None:
    """A page that could not be read may still link to all that it did before."""
    waiting = collections.deque(unread)
    while waiting and missing:
        for result in (await baseline.results_of([waiting.popleft()])).values():
            if result.page is not None and is_good(result):
                ids = (Task(link.url).id for link in result.page.links)
                waiting += (id for id in ids if missing.pop(id, None))


@attrs.define
class _Referrers:
    """Whether this crawl read the page or sitemap that led to a URL in the earlier one."""

    _baseline: Baseline
    _job: Job
    _has_read_sitemaps: bool
    _known: dict[str | None, bool] = attrs.Factory(lambda: {None: True})

    async def was_read(self, referrer: str | None) -> bool:
        """If that page was not found either, the one that led to it decides."""
        chain: dict[str, None] = {}  # pages of different passes can lead to each other
        while referrer is not None and referrer not in self._known and referrer not in chain:
            chain[referrer], id = None, Task(referrer).id
            if await self._job.seen([id]):
                now = (await self._job.results_of([id])).get(id)
                self._known[referrer] = now is not None and _tells_its_links(now)
            elif before := (await self._baseline.results_of([id])).get(id):
                referrer = before.referrer
            else:
                self._known[referrer] = self._has_read_sitemaps
        verdict = self._known.get(referrer, True)
        self._known.update((url, verdict) for url in chain)
        return verdict

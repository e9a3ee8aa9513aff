"""Which of the earlier pages that a crawl did not reach are gone.

A page is gone only if all that could have led to it has been read: the page or sitemap that did so
before, and every other page that linked to it.
"""

import collections
from collections.abc import Awaitable, Callable, Iterable, Sequence

from trawl._content.urls import host_of
from trawl._engine.changes import UNREAD_SITEMAPS, Baseline, was_there
from trawl._model.errors import Reason
from trawl._model.result import is_good
from trawl._model.statistics import NOT_REACHED, OVER_CAP, SITEMAPS_FAILED, JobStatistics
from trawl._model.task import Task, TaskKind, mark_of_sitemap
from trawl._store.job import Job
from trawl._store.passes import PassStage

_NOT_FOUND_AGAIN = (Reason.NOT_FOUND_AGAIN, "The earlier crawl had it, and this one has not.")
_READ_AT_ONCE = 20  # stored pages


async def queue_missing(baseline: Baseline, job: Job, feed: Callable[..., Awaitable[None]]) -> None:
    """Queue a record for each page that is gone, and count the others that were not reached."""
    counts = await job.statistics()
    if counts.partial_lists or await job.get("stage") == PassStage.LISTING:
        return
    missing = await _unseen(baseline, job)
    unreached = len(missing)
    if OVER_CAP in counts.tally or not counts.done:
        missing.clear()
    if missing:
        unread = await job.unread()
        in_doubt = await _in_doubt(job, counts, missing, unread)
        await _spare(baseline, [*unread, *map(missing.pop, in_doubt)], missing)
    await job.set_count(NOT_REACHED, unreached - len(missing))
    ids = list(missing)
    for start in range(0, len(ids), _READ_AT_ONCE):
        before = await baseline.results_of(ids[start : start + _READ_AT_ONCE])
        gone = (missing[id] for id, result in before.items() if was_there(result))
        await feed(
            [one.replace(refusal=_NOT_FOUND_AGAIN, secrets=None) for one in gone], lazily=False
        )


async def _unseen(baseline: Baseline, job: Job) -> dict[str, Task]:
    unseen: dict[str, Task] = {}
    after = 0
    while some := await baseline.tasks(after):
        after, tasks = some[-1][0], {task.id: task for _, task in some}
        seen = await job.seen(tasks)
        unseen |= {id: task for id, task in tasks.items() if id not in seen}
    return unseen


async def _in_doubt(
    job: Job, counts: JobStatistics, missing: dict[str, Task], unread: Sequence[Task]
) -> set[str]:
    """Those that are linked but too deep, or that a sitemap which was not read may name."""
    # A sitemap's entries have depth 0. It may be out of reach, behind an index that was not read.
    marks = {
        id: mark_of_sitemap(task.referrer)
        for id, task in missing.items()
        if task.referrer
        and not task.depth
        and counts.tally.keys() & {SITEMAPS_FAILED, UNREAD_SITEMAPS}
    }
    read = await job.seen({*marks.values()})
    failing_hosts = {host_of(task.url) for task in unread if task.kind is not TaskKind.PAGE}
    return {
        *await job.deferred(missing),
        *(id for id, mark in marks.items() if mark not in read),
        *(id for id, task in missing.items() if host_of(task.url) in failing_hosts),
    }


async def _spare(baseline: Baseline, unread: Iterable[Task], missing: dict[str, Task]) -> None:
    """Take out of `missing` all that the unread pages led or linked to before, however far away."""
    by_referrer = collections.defaultdict(list)
    for id, task in missing.items():
        by_referrer[task.referrer].append(id)
    by_referrers, by_links = list(unread), list[Task]()

    def spare(ids: Iterable[str]) -> None:
        by_referrers.extend(missing.pop(id) for id in ids if id in missing)

    # Referrers first: they need no page to be read, and after an outage they cover all.
    while missing and (by_referrers or by_links):
        if by_referrers:
            by_links.append(task := by_referrers.pop())
            spare(by_referrer.pop(task.url, ()))
            continue
        some, by_links[-_READ_AT_ONCE:] = by_links[-_READ_AT_ONCE:], []
        for result in (await baseline.results_of([task.id for task in some])).values():
            if result.page is not None and is_good(result):
                spare(Task(link.url).id for link in result.page.links)

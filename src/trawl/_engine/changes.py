"""Comparing a crawl with an earlier one: another job, or this job's earlier passes."""

from collections.abc import Collection, Sequence
from typing import Protocol

import attrs
import trio

from trawl._content.diff import item_key, unified_diff
from trawl._content.urls import Follow, is_in_scope
from trawl._engine.coordination import CallBatcher
from trawl._engine.verdicts import LARGE_PAGE
from trawl._model.errors import Reason
from trawl._model.page import NOT_FOUND_STATUSES, Page, WarningKind, layout_of
from trawl._model.page_use import Narrowing
from trawl._model.request import Request
from trawl._model.result import Change, Outcome, Result, all_items_of, is_good
from trawl._model.task import Finished, Task
from trawl._store.passes import PreviousVersions

UNREAD_SITEMAPS = "unread_sitemaps"  # in a job's tally: listed ones that gave something else

_MAY_HIDE_LINKS = {
    *(WarningKind.MISSING_SCRIPT, WarningKind.SCRIPT_ERROR, WarningKind.FAILED_CALL),
    *(WarningKind.OPEN_CALL, WarningKind.STILL_LOADING),
    *(WarningKind.LOGIN_PAGE, WarningKind.SOFT_404),
}
_MANY_LINKS = 5  # a page that loses all of these is more likely a notice of maintenance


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
            result=attrs.evolve(
                now, change=change, diff=diff, _may_hide_links=_may_hide_links(before, now)
            ),
            tally=tally,
            replaces_previous=before is not None and (is_good(now) or _is_absent(now)),
        )

    def _change_between(
        self, before: Result | None, now: Result
    ) -> tuple[Change | None, str | None]:
        """No change where either crawl could not tell, as after a timeout."""
        if _is_absent(now):
            return (Change.GONE if was_there(before) else None), None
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


def was_there(result: Result | None) -> bool:
    """It counts even if a plugin failed on it, or its stored copy is damaged."""
    trouble = (Reason.DAMAGED, Reason.PLUGIN_ERROR)
    return result is not None and (result.reason in trouble or is_good(result))


def _is_absent(result: Result | None) -> bool:
    if result is None or result.reason is Reason.NOT_FOUND_AGAIN:
        return True
    page = result.page if result.outcome is Outcome.OK else None
    return page is not None and page.status in NOT_FOUND_STATUSES


def _may_hide_links(before: Result | None, now: Result) -> bool:
    """Whether an `ok` page may lack links that the site still has, as in an outage.

    A sign counts from the crawl in which it appears, and for as long as it lasts.
    """
    if now.outcome is not Outcome.OK or now.page is None or _is_absent(now):
        return False
    if not is_good(now) or before is None or before.page is None:
        return not is_good(now)
    signs, old_signs = _signs_in(now.page), _signs_in(before.page)
    if signs - old_signs or (signs and before._may_hide_links):
        return True
    if before.page.body == now.page.body:
        return before._may_hide_links
    if _links_on_site(now.page):
        return False
    return before._may_hide_links or _links_on_site(before.page) >= _MANY_LINKS


def _signs_in(page: Page) -> set[str]:
    has_left = not is_in_scope(Follow.HOST, page.url, page.final_url)  # as for a status page
    warned: set[str] = {each.kind for each in page.warnings if each.kind in _MAY_HIDE_LINKS}
    return warned | {"redirect"} if has_left else warned


def _links_on_site(page: Page) -> int:
    others = {link.url for link in page.links} - {page.url, page.final_url}
    return sum(is_in_scope(Follow.HOST, page.url, url) for url in others)

"""Telling that two URLs give one page. The store then marks the later one, as it commits it."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
import trio

from trawl._content import fingerprint, urls
from trawl._content.traps import without_session_id
from trawl._model.page import Page, canonical_of
from trawl._model.page_options import StoredOptions
from trawl._model.task import PageIdentity, Task
from trawl._plugin.plugin import Visit
from trawl._store.duplicates import content_key
from trawl._store.job import Job

LONGEST_WAIT = 5.0  # for another URL of the same page
_PERMANENT = (301, 308)


def identify(
    task: Task,
    page: Page,
    extracted: Sequence[object],
    handlers: Sequence[str],
    ignored: Sequence[str],
    *,
    reads_content: bool,
) -> PageIdentity | None:
    """None for what is no page to GET, or is only the start of one."""
    if task.method != "GET" or task.truncate is not None:
        return None
    final_url, canonical = page.final_url, canonical_of(page)
    plain_url = _plain(final_url, ignored)
    loose_url = urls.loose_form(_plain(canonical, ignored) if canonical else plain_url)
    has_pictures = bool(page.screenshot), bool(page.pdf)
    address, keys = _key(loose_url, extracted, has_pictures), []
    if _is_permanently_at_final_url(page):
        # The site says that this is one page, even if it has a clock or an advert that changes.
        options = [getattr(task, name) for name in StoredOptions.__struct_fields__]
        asked = task.secrets, task.plain, options, handlers
        title = fingerprint.title_in(page.html or "")
        keys.append(_key(final_url, title, extracted, asked, bool(page.warnings)))
    best_first = [canonical or plain_url, plain_url, final_url, task.url]
    better_urls = tuple(best_first[: best_first.index(task.url)])
    content = content_key(address, page) if reads_content else None
    return PageIdentity(address, content, tuple(keys), better_urls)


def item_keys(visit: Visit, own_urls: Sequence[str]) -> list[str]:
    """For each of a handler's items, what a copy's must have in common with it to be left out.

    A handler can read what the comparison of pages does not, such as a script's variables. So its
    items must be equal too, but for the page's own URLs.
    """
    items = msgspec.json.encode(visit.items)
    for url in own_urls:
        items = items.replace(msgspec.json.encode(url), b"")
    return [_key(visit._handler, items)] * len(visit.items)


def _plain(url: str, ignored: Sequence[str]) -> str:
    url = without_session_id(urls.without_tracking(url, ignored))
    return urls.without_index(urls.without_route_query(url))


def _is_permanently_at_final_url(page: Page) -> bool:
    if not page.redirects:
        return page.final_url == page.url  # or else a script or a managed API moved it
    return all(hop.status in _PERMANENT for hop in page.redirects)


def _key(*parts: object) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()[:32]


class CopyOrder:
    """Of the copies of a page that a worker loads at once, lets the best URL finish first.

    That is the page's own URL or, in a replay, the one that came first in the replayed job.
    """

    def __init__(self, replayed: Job | None) -> None:
        self._replayed = replayed
        self._loading: dict[str, trio.Event] = {}

    @contextmanager
    def loading(self, task: Task) -> Iterator[None]:
        id = task.id
        ended = self._loading.setdefault(id, trio.Event())
        try:
            yield
        finally:
            self._loading.pop(id, None)
            ended.set()

    async def wait_for_better_urls(self, task: Task, identity: PageIdentity) -> None:
        better = identity.better_urls
        if self._replayed is not None:
            original = await self._replayed.original_of(task)
            better = (original,) if original else ()
        for url in better:
            if (ended := self._loading.get(Task(url).id)) is not None:
                with trio.move_on_after(LONGEST_WAIT):
                    await ended.wait()
                return

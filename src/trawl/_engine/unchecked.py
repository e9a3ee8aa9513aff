"""Pages that are fetched, and held back until a sample shows that their method is still right."""

import collections
import itertools
import math
from collections.abc import Callable

import attrs
import trio

from trawl._engine.politeness import Host
from trawl._model.shortcuts import PendingCheck

LONGEST_HOLD = 60.0
MOST_PAGES, MOST_BYTES = 2000, 2**26
STALL = 1.0  # seconds without another page, beyond what the hosts' delays explain


@attrs.frozen(eq=False)
class _HeldPage:
    check: PendingCheck
    host: Host
    size: int
    since: float


class UncheckedPages:
    """A held page keeps its claim, and takes no slot: neither the renderer's nor its host's.

    No plugin's handler, output or job sees it, so a site's change leaves no wrong record.
    """

    def __init__(self, on_held: Callable[[Host], None]) -> None:
        self._on_held = on_held
        self._pages: dict[_HeldPage, None] = {}  # the oldest first
        self._by_host: collections.Counter[Host] = collections.Counter()
        self._size = 0
        self._last_held = -math.inf

    def __len__(self) -> int:
        return len(self._pages)

    @property
    def by_host(self) -> dict[str, int]:
        return {host.name: count for host, count in self._by_host.items()}

    @property
    def is_full(self) -> bool:
        return len(self._pages) >= MOST_PAGES or self._size >= MOST_BYTES

    async def hold(self, check: PendingCheck, host: Host, size: int) -> bool:
        """Returns whether the page passed its check."""
        page = _HeldPage(check, host, size, trio.current_time())
        self._pages[page], self._last_held = None, page.since
        self._by_host[host] += 1
        self._size += size
        self._on_held(host)
        try:
            await check.wait()
        finally:
            del self._pages[page]
            self._size -= size
            self._by_host[host] -= 1
            if not self._by_host[host]:
                del self._by_host[host]
        return await check.passes()

    def hurry_those_due(self, *, is_idle: bool, expects_more: bool) -> float:
        """Ask for samples where waiting does not pay. Returns the seconds until more may be due.

        The crawl `is_idle` if it has only held pages in flight.
        """
        if not self._pages:
            return math.inf
        now = trio.current_time()
        stalls_at = math.inf
        if is_idle:
            gap = max(host.pacer.gap for host in self._by_host)
            stalls_at = self._last_held + STALL + 2 * gap if expects_more else now
        due = list(itertools.takewhile(lambda page: page.since + LONGEST_HOLD <= now, self._pages))
        if now >= stalls_at:
            due = list(self._pages)
        elif self.is_full:
            due += itertools.islice(self._pages, math.ceil(len(self._pages) / 4))
        for page in due:
            page.check.hurry()
        return STALL

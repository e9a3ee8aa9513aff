"""The queue in which the pages of all callers wait for a session and for their host."""

import collections
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager

import attrs
import trio

from trawl._engine.coordination import LAG
from trawl._engine.politeness import Hosts

URGENT_IN_A_ROW = 8  # then a crawl gets one page, so that it does not starve
MOST_PASSED_OVER = 16  # times, for pages that can reuse the tab that was freed
_POLL = LAG / 4  # a host's pause ends, and a pool grows, without notice


@attrs.define(eq=False)
class _WaitingPage:
    host: str
    affinity: Hashable
    is_urgent: bool
    is_slow: bool
    passed_over: int = 0
    admitted: trio.Event = attrs.Factory(trio.Event)


class AdmissionQueue:
    """Admits a page once a session is free and its host's turn is near, urgent pages first.

    So a page that waits for a slow host holds no session. The host's gate keeps the exact pace.
    """

    def __init__(self, sessions: Callable[[], int], hosts: Hosts, per_host: int) -> None:
        self._sessions = sessions
        self._hosts = hosts
        self._per_host = per_host
        self._waiting: list[_WaitingPage] = []
        self._admitted = collections.Counter[str]()
        self._urgent_in_a_row = 0
        self._has_waiters = trio.Event()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def in_flight(self) -> int:
        return self._admitted.total()

    @asynccontextmanager
    async def turn(
        self, host: str, affinity: Hashable, *, is_urgent: bool, is_slow: bool
    ) -> AsyncIterator[None]:
        """A page that `is_slow` leaves the last session, and its host's last slot, to others."""
        self._waiting.append(page := _WaitingPage(host, affinity, is_urgent, is_slow))
        try:
            self._admit(None)
            if not page.admitted.is_set():
                self._has_waiters.set()
                await page.admitted.wait()
            yield
        finally:
            if page.admitted.is_set():
                self._admitted -= collections.Counter([host])
                self._admit(affinity)
            else:
                self._waiting.remove(page)

    async def keep_admitting(self) -> None:
        while True:
            await self._has_waiters.wait()
            await trio.sleep(_POLL)
            self._admit(None)
            if not self._waiting:
                self._has_waiters = trio.Event()

    def _admit(self, freed: Hashable) -> None:
        while self._waiting and self.in_flight < self._sessions():
            hosts = set(filter(self._has_room, {page.host for page in self._waiting}))
            ready = [
                page
                for page in self._waiting
                if page.host in hosts and not (page.is_slow and self._is_last_place(page.host))
            ]
            if not ready:
                return
            page = self._choose(ready, freed)
            self._waiting.remove(page)
            self._admitted[page.host] += 1
            page.admitted.set()
            freed = None

    def _is_last_place(self, host: str) -> bool:
        taken = (self.in_flight, self._sessions()), (self._admitted[host], self._per_host)
        return any(0 < count == most - 1 for count, most in taken)

    def _has_room(self, name: str) -> bool:
        host, admitted = self._hosts[name], self._admitted[name]
        is_near = host.pacer.free_at <= trio.current_time() + LAG
        is_promised = admitted > self._per_host - host.slots.value  # to a page yet to take it
        return admitted < self._per_host and is_near and not (host.pacer.gap and is_promised)

    def _choose(self, ready: list[_WaitingPage], freed: Hashable) -> _WaitingPage:
        urgent = [page for page in ready if page.is_urgent]
        others = [page for page in ready if not page.is_urgent]
        if urgent and not (others and self._urgent_in_a_row >= URGENT_IN_A_ROW):
            ready, self._urgent_in_a_row = urgent, self._urgent_in_a_row + 1 if others else 0
        else:
            ready, self._urgent_in_a_row = others, 0
        first = ready[0]
        if first.passed_over >= MOST_PASSED_OVER:
            return first
        first.passed_over += 1
        return next((page for page in ready if page.affinity == freed), first)

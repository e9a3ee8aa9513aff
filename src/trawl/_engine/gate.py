"""The gate of one attempt."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext

import trio

from trawl._content.urls import host_of
from trawl._engine.hosts import Host, Hosts
from trawl._engine.outages import HostDown
from trawl._engine.verdicts import Verdict
from trawl._model.budget import Bill, Budget
from trawl._model.errors import RenderError
from trawl._model.renderer import DEFAULT_TIMEOUT, deadline
from trawl._model.result import Outcome


class CrawlGate:
    def __init__(
        self,
        hosts: Hosts,
        budget: Budget,
        timeout: float | None,
        permit: Callable[[str], Awaitable[None]] | None = None,
        on_turn: Callable[[], object] = lambda: None,
    ) -> None:
        self._hosts = hosts
        self._budget = budget
        self._timeout = timeout
        self._permit = permit
        self._on_turn = on_turn
        self._lock = trio.Lock()
        self._deadline: trio.CancelScope | None = None
        self._holds_turn = False
        self.last_turn: tuple[Host, float] | None = None  # where the fetch ended, and since when
        self.last_url = ""
        self.has_begun = False
        self.hops = 0
        self.outage: HostDown | None = None  # of a host that a redirect led to
        self.elapsed = 0.0  # spent fetching, not waiting

    @asynccontextmanager
    async def fetch(
        self, url: str, *, billed: bool = False, timeout: float = DEFAULT_TIMEOUT
    ) -> AsyncIterator[Bill]:
        self.last_turn = None  # if the budget refuses, no host has had a say
        async with self._budget.reserve() if billed else nullcontext(Bill()) as bill:
            bill.free = True  # if it is cancelled before its turn
            await self._take_turn(url)
            bill.free = False
            try:
                with deadline(self._timeout or timeout) as self._deadline:
                    yield bill
            finally:
                self._deadline = None
                self._end_turn()

    async def check(self, url: str) -> None:
        async with self._lock:
            scope, self.hops = self._deadline, self.hops + 1
            if scope is not None:
                # A redirect is a new request to its host. Waiting for that stops the clock.
                left, scope.deadline = scope.deadline - trio.current_time(), math.inf
                self._end_turn()
                self._credit_redirect(url)
            try:
                if self._permit is not None:
                    await self._permit(url)
                if scope is not None:
                    self._hosts[host_of(url)].raise_if_parked()
                    await self._take_turn(url)
            except RenderError as error:
                self.outage = error if isinstance(error, HostDown) else None
                self.last_turn = None  # the host that redirected is not to blame
                raise
            finally:
                if scope is not None:
                    scope.deadline = trio.current_time() + left

    def _credit_redirect(self, url: str) -> None:
        # Only the last host hears the verdict, so one that always redirects would never recover.
        if self.last_turn is not None and self.last_turn[0].name != host_of(url):
            host, began = self.last_turn
            host.pacer.learn(Verdict(Outcome.OK, status=302), began, trio.current_time())
            host.availability.offer_probe_url(self.last_url, is_page=False)
            self._hosts.note_answer(host, began)

    async def _take_turn(self, url: str) -> None:
        host = self._hosts[host_of(url)]
        self.last_turn = (host, await host.begin())
        self.last_url, self._holds_turn, self.has_begun = url, True, True
        self._on_turn()
        if host.pacer.gap:
            self._hosts.report(host)

    def _end_turn(self) -> None:
        if self._holds_turn and self.last_turn is not None:
            host, began = self.last_turn
            host.end(began)
            self.elapsed += trio.current_time() - began
            self._holds_turn = False

"""The pool. Every session is an async context manager, held open by a task of its own."""

import collections
import inspect
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Generic, TypeVar

import attrs
import trio

from trawl._model import parsing
from trawl._model.nurseries import open_background, require_trio
from trawl._model.parsing import convert
from trawl._model.statistics import PoolStatistics

_T = TypeVar("_T")

CLOSE_GRACE = 10.0
HEALTH_GRACE = 10.0

logger = logging.getLogger("trawl")


@attrs.define(eq=False)
class _PooledSession(Generic[_T]):
    session: _T = attrs.field(init=False)
    error: Exception | None = None
    born: float = 0.0
    uses: int = 0
    affinity: Hashable = None
    # Only the pool ends a session, so that it can close in good order whatever is cancelled.
    scope: trio.CancelScope = attrs.Factory(lambda: trio.CancelScope(shield=True))
    opened: trio.Event = attrs.Factory(trio.Event)
    closing: trio.Event = attrs.Factory(trio.Event)
    closed: trio.Event = attrs.Factory(trio.Event)


class Pool(Generic[_T]):
    """A bounded pool of sessions, made by `open_pool`.

    Waiters are served in order. A session counts against the size until it has closed.
    """

    def __init__(
        self,
        nursery: trio.Nursery,
        factory: Callable[[], AbstractAsyncContextManager[_T]],
        size: int,
        max_age: float,
        max_uses: float,
        healthy: Callable[[_T], Awaitable[bool] | bool] | None,
    ) -> None:
        self._nursery = nursery
        self._factory = factory
        self._max_age = max_age
        self._max_uses = max_uses
        self._healthy = healthy
        self._slots = trio.CapacityLimiter(size)
        self._idle: list[_PooledSession[_T]] = []  # the least recently used first
        self._live: set[_PooledSession[_T]] = set()
        self._closed = False
        self._in_use = self._peak = self._created = 0
        self._recycled: collections.Counter[str] = collections.Counter()
        self._counted_until = trio.current_time()
        self._leased_seconds = self._offered_seconds = self._wait_seconds = 0.0

    def __repr__(self) -> str:
        waiting = self._slots.statistics().tasks_waiting
        return f"<Pool: {self._in_use} in use, {len(self._idle)} idle, {waiting} waiting>"

    @asynccontextmanager
    async def lease(self, *, affinity: Hashable = None) -> AsyncIterator[_T]:
        """Wait for a session. One whose last lease had the same `affinity` is preferred."""
        slot, asked = object(), trio.current_time()
        await self._slots.acquire_on_behalf_of(slot)
        self._wait_seconds += trio.current_time() - asked
        try:
            member = await self._reuse(affinity) or await self._create()
            member.affinity = affinity
            self._count_use(+1)
            try:
                yield member.session
            finally:
                self._count_use(-1)
                member.uses += 1
                if reason := self._reason_to_recycle(member):
                    await self._recycle(member, reason)  # noqa: ASYNC102  (shielded inside)
                else:
                    self._idle.append(member)
        finally:
            self._slots.release_on_behalf_of(slot)

    async def resize(self, size: int) -> None:
        """Move the ceiling. Sessions above it are closed, once they are not leased."""
        self._count_use(0)
        self._slots.total_tokens = convert(parsing.whole(1), size, "size")
        while self._idle and self._has_surplus():
            await self._recycle(self._idle.pop(0), "surplus")

    def statistics(self) -> PoolStatistics:
        return PoolStatistics(
            ceiling=int(self._slots.total_tokens),
            live=len(self._live),
            in_use=self._in_use,
            waiting=self._slots.statistics().tasks_waiting,
            peak_in_use=self._peak,
            created=self._created,
            recycled=dict(self._recycled),
            utilization=self._utilization(),
            wait_seconds=self._wait_seconds,
        )

    async def _reuse(self, affinity: Hashable) -> _PooledSession[_T] | None:
        while self._idle:
            matching = (member for member in reversed(self._idle) if member.affinity == affinity)
            member = next(matching, self._idle[0])
            self._idle.remove(member)
            try:
                reason = self._reason_to_recycle(member) or await self._check_health(member)
            except BaseException:
                self._idle.append(member)
                raise
            if reason is None:
                return member
            await self._recycle(member, reason)
        return None

    def _reason_to_recycle(self, member: _PooledSession[_T]) -> str | None:
        if member.closed.is_set():
            return "unhealthy"
        if member.uses >= self._max_uses:
            return "uses"
        if trio.current_time() - member.born >= self._max_age:
            return "age"
        return "surplus" if self._has_surplus() else None

    def _has_surplus(self) -> bool:
        """Sessions that are already closing do not count, or too many would be closed."""
        excess = len(self._live) - self._slots.total_tokens
        return excess > 0 and excess > sum(member.closing.is_set() for member in self._live)

    async def _check_health(self, member: _PooledSession[_T]) -> str | None:
        with trio.move_on_after(HEALTH_GRACE):
            try:
                verdict = self._healthy is None or self._healthy(member.session)
                if await verdict if inspect.isawaitable(verdict) else verdict:
                    return None
            except Exception as error:
                logger.debug("A health check failed: %r", error)
        return "unhealthy"

    async def _create(self) -> _PooledSession[_T]:
        if self._closed:
            raise trio.ClosedResourceError("This pool is closed: lease inside its `async with`.")
        member: _PooledSession[_T] = _PooledSession()
        self._live.add(member)
        self._nursery.start_soon(self._keep_open, member)
        try:
            await member.opened.wait()
        except BaseException:
            await self._end(member)  # noqa: ASYNC102  (shielded inside)
            raise
        if member.closed.is_set():
            raise member.error or trio.ClosedResourceError("This pool is closed.")
        return member

    async def _keep_open(self, member: _PooledSession[_T]) -> None:
        try:
            with member.scope:
                async with self._factory() as member.session:
                    self._created += 1
                    member.born = trio.current_time()
                    member.opened.set()
                    await member.closing.wait()
        except Exception as error:
            member.error = error
            if member.opened.is_set():
                logger.warning("A session ended with an error: %r", error)
        finally:
            self._live.discard(member)
            member.closed.set()
            member.opened.set()

    async def _recycle(self, member: _PooledSession[_T], reason: str) -> None:
        self._recycled[reason] += 1
        await self._end(member)

    async def _end(self, member: _PooledSession[_T]) -> None:
        self._begin_closing(member)
        # The slot is kept until the session is gone, or its successor would break the ceiling.
        with trio.CancelScope(shield=True):
            await member.closed.wait()

    def _begin_closing(self, member: _PooledSession[_T]) -> None:
        grace = CLOSE_GRACE if member.opened.is_set() else 0
        member.scope.deadline = min(member.scope.deadline, trio.current_time() + grace)
        member.closing.set()

    def _close(self) -> None:
        self._count_use(0)
        self._closed = True
        self._idle.clear()
        for member in self._live:
            self._begin_closing(member)

    def _count_use(self, change: int) -> None:
        now = trio.current_time()
        self._leased_seconds += self._in_use * (now - self._counted_until)
        self._offered_seconds += self._slots.total_tokens * (now - self._counted_until)
        self._counted_until = now
        self._in_use += change
        self._peak = max(self._peak, self._in_use)

    def _utilization(self) -> float:
        if not self._closed:
            self._count_use(0)
        return (
            min(1.0, self._leased_seconds / self._offered_seconds) if self._offered_seconds else 0.0
        )


@asynccontextmanager
async def open_pool(
    factory: Callable[[], AbstractAsyncContextManager[_T]],
    *,
    size: int,
    max_age: float | None = None,
    max_uses: int | None = None,
    healthy: Callable[[_T], Awaitable[bool] | bool] | None = None,
) -> AsyncIterator[Pool[_T]]:
    """A pool of at most `size` sessions, each made on demand by `async with factory()`.

    A session is replaced after `max_age` seconds, after `max_uses` leases, or when `healthy`,
    which is asked before each reuse, says no, raises or hangs.
    """
    require_trio("open_pool")
    size = convert(parsing.whole(1), size, "size")
    age = math.inf if max_age is None else convert(parsing.seconds, max_age, "max_age")
    uses = math.inf if max_uses is None else convert(parsing.whole(1), max_uses, "max_uses")
    async with open_background() as nursery:
        pool = Pool(nursery, factory, size, age, uses, healthy)
        try:
            yield pool
        finally:
            pool._close()

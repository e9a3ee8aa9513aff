"""What a worker does differently when it shares its job with others."""

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Generic, TypeVar

import attrs
import trio

from trawl._engine.politeness import LAG
from trawl._model.errors import SetupError
from trawl._model.nurseries import open_background
from trawl._model.renderer import Bill, Budget
from trawl._store import locks
from trawl._store.job import Job

# SECTION: Many small questions to the store, asked as one.

_V = TypeVar("_V")
_R = TypeVar("_R")


@attrs.define
class _Round(Generic[_V, _R]):
    given: dict[str, _V] = attrs.Factory(dict)
    answer: list[_R] = attrs.Factory(list)


class CallBatcher(Generic[_V, _R]):
    """Calls that come while one is under way go together in the next, and share its answer."""

    def __init__(self, ask: Callable[[dict[str, _V]], Awaitable[_R]]) -> None:
        self._ask = ask
        self._lock = trio.StrictFIFOLock()
        self._next: _Round[_V, _R] = _Round()

    async def __call__(self, key: str, value: _V) -> _R:
        ours = self._next
        ours.given[key] = value
        async with self._lock:
            if ours is self._next:
                self._next = _Round()
            if not ours.answer:
                ours.answer.append(await self._ask(ours.given))
        return ours.answer[0]


# SECTION: Keeping a hold in a shared job. A file has one writer, who needs none.

POLL = 0.5  # nobody tells a worker what the others have done
RENEWALS = 4  # within one claim timeout


async def _renew(job: Job, name: str, if_lost: trio.CancelScope | None) -> None:
    while True:
        await trio.sleep(job.claim_timeout / RENEWALS)
        if not await job.hold([name], anew=if_lost is None) and if_lost is not None:
            if_lost.cancel()


@asynccontextmanager
async def dropping(drop: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Drop a hold however the block ends. If that fails, it lapses."""
    try:
        yield
    finally:
        with trio.move_on_after(1, shield=True), suppress(SetupError):
            await drop()


@asynccontextmanager
async def foretelling(job: Job, kind: str) -> AsyncIterator[None]:
    """Announce ahead what a task within the block will soon take over, and may end early."""
    if not job.is_shared:
        yield
        return
    names = [job.hold_of_ours(kind)]
    async with dropping(lambda: job.drop(names)):
        await job.hold(names)
        yield


@asynccontextmanager
async def announcing(job: Job, kind: str) -> AsyncIterator[None]:
    """Let the others know of a run or a feed, for the length of the block."""
    async with foretelling(job, kind), open_background() as nursery:
        if job.is_shared:
            nursery.start_soon(_renew, job, job.hold_of_ours(kind), None)
        yield


async def finish_once(
    job: Job, finish: Callable[[], Awaitable[None]], is_stopping: Callable[[], bool]
) -> bool:
    """Have one worker run `finish`, while the others wait. False if stopped before it is done."""

    async def finish_if_needed() -> None:
        last = await job.unfinished()
        if last is not None or not job.is_shared:
            await finish()
        if last is not None:
            await job.mark_finished(last)

    if not job.is_shared:
        await finish_if_needed()
        return True
    while await job.unfinished() is not None:
        if await job.hold([locks.FINISH]):
            async with dropping(lambda: job.drop([locks.FINISH])), open_background() as nursery:
                nursery.start_soon(_renew, job, locks.FINISH, nursery.cancel_scope)
                await finish_if_needed()
        elif is_stopping():
            return False
        else:
            await trio.sleep(POLL)
    return True


# SECTION: Taking a host's turn in a shared job, so that its delay holds among all workers.

_LEAST_SLACK = 0.1
_MOST_SLACK = 5.0


class Turns:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._slack = _LEAST_SLACK  # how long after it was asked for a turn may still be used
        self._ask = CallBatcher(self._ask_for_all)

    async def take(self, host: str, delay: float) -> None:
        """Returns when a fetch may start, which it must do at once."""
        while True:
            waits, good_until = await self._ask(host, delay)
            if host in waits:
                await trio.sleep(max(0.0, waits[host]))
            elif trio.current_time() <= good_until:
                return

    async def _ask_for_all(self, delays: dict[str, float]) -> tuple[dict[str, float], float]:
        slack = self._slack
        gaps = {host: slack + LAG + delay for host, delay in delays.items()}
        waits, asked_at = await self._job.take_turns(gaps)
        took = trio.current_time() - asked_at
        self._slack = min(_MOST_SLACK, max(_LEAST_SLACK, 3 * took, slack / 2))
        return waits, asked_at + slack


# SECTION: The cap on billed calls, counted in the job, so that it outlasts the process.


class JobBudget(Budget):
    def __init__(self, job: Job, cap: int | None, used: int) -> None:
        super().__init__(cap, used)
        self._job = job
        self._worker = uuid.uuid4().hex

    async def _take(self, bill: Bill) -> tuple[bool, bool]:
        return await self._job.reserve_call(self._name(bill), self.cap)

    async def _settle(self, bill: Bill) -> None:
        await self._job.settle_call(self._name(bill), free=bill.free)

    def _name(self, bill: Bill) -> str:
        return f"{self._worker}:{id(bill)}"

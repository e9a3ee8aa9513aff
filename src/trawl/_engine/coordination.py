"""All that differs between a job with one writer and a job that workers share."""

import math
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import Generic, Protocol, TypeVar

import attrs
import trio

from trawl._model.errors import SetupError
from trawl._model.nurseries import open_background
from trawl._model.renderer import Bill, Budget
from trawl._store import locks
from trawl._store.job import Job

POLL = 0.5  # seconds; a worker is not notified of the others' commits
RENEWALS = 4  # within one claim timeout
STOP_GRACE = 5.0
FULL_BATCH = 50
# The time allowed for a request to reach the server. While it is in flight, the host's delay counts
# from its start plus this, so that the server never sees two requests too close together.
LAG = 0.3

_LEAST_SLACK = 0.1
_MOST_SLACK = 5.0

_V = TypeVar("_V")
_R = TypeVar("_R")

FinishHooks = Callable[[], Awaitable[None]]


class Coordinator(Protocol):
    """Keeps a run in step with the job's other workers, so the engine need not know of them."""

    stop_grace: float  # how long pages in flight may go on after a stop
    poll_interval: float  # the longest that a run may go without contacting the job

    def announce(self, kind: str, *, renew: bool = True) -> AbstractAsyncContextManager[None]:
        """Hold a lock that tells other workers of this run or feed, until the block ends.

        Pass `renew=False` if a nested `announce` will renew the lock, and may release it early.
        """

    def try_lock(self, name: str) -> AbstractAsyncContextManager[bool]:
        """Yields whether this worker has the lock."""

    async def take_turn(self, host: str, delay: float) -> None:
        """Wait until `delay` has passed since any other worker's fetch. Then fetch at once."""

    async def wait_for_others_turn(self, seconds: float) -> None:
        """Wait out a delay that another worker did not know of when it took its turn."""

    def commit_wait(self, next_due: float) -> float:
        """The longest wait before the next commit, when a claim is due in `next_due` seconds."""

    def is_worth_a_commit(self, ended: int, in_flight: int) -> bool: ...

    def billed_calls(self, in_job: int, own: int) -> int:
        """The more current of two counts: the job's at the last commit, and this run's."""

    async def finish_once(self, finish: FinishHooks, is_stopping: Callable[[], bool]) -> bool:
        """Have one worker run `finish` while the others wait. False if stopped before its end."""


def coordinator_for(job: Job) -> Coordinator:
    return SharedCoordinator(job) if job.path is None else LocalCoordinator(job)


class LocalCoordinator:
    """For a job file. It has one writer, so there is nobody to wait for."""

    stop_grace = STOP_GRACE
    poll_interval = math.inf

    def __init__(self, job: Job) -> None:
        self._job = job

    def announce(self, kind: str, *, renew: bool = True) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    def try_lock(self, name: str) -> AbstractAsyncContextManager[bool]:
        return nullcontext(True)

    async def take_turn(self, host: str, delay: float) -> None:
        pass

    async def wait_for_others_turn(self, seconds: float) -> None:
        pass

    def commit_wait(self, next_due: float) -> float:
        return next_due

    def is_worth_a_commit(self, ended: int, in_flight: int) -> bool:
        return True

    def billed_calls(self, in_job: int, own: int) -> int:
        return own

    async def finish_once(self, finish: FinishHooks, is_stopping: Callable[[], bool]) -> bool:
        last = await self._job.unfinished()
        await finish()
        if last is not None:
            await self._job.mark_finished(last)
        return True


class SharedCoordinator:
    """For a job in PostgreSQL. Its locks expire as claims do, so a dead worker blocks nobody."""

    stop_grace = 20.0  # well within the 30 s that Kubernetes allows
    poll_interval = POLL

    def __init__(self, job: Job) -> None:
        self._job = job
        self._acquire: CallBatcher[None, Collection[str]] = CallBatcher(job.acquire_locks)
        self._release: CallBatcher[None, None] = CallBatcher(job.release_locks)
        self._ask_for_turn = CallBatcher(self._ask_for_turns)
        self._slack = _LEAST_SLACK  # how long a turn stays valid after it is requested

    @asynccontextmanager
    async def announce(self, kind: str, *, renew: bool = True) -> AsyncIterator[None]:
        name = self._job.own_lock_name(kind)
        async with self.try_lock(name), open_background() as nursery:
            if renew:
                nursery.start_soon(self._keep_renewing, name, None)
            yield

    @asynccontextmanager
    async def try_lock(self, name: str) -> AsyncIterator[bool]:
        is_ours = True  # a call that is cancelled may still take the lock
        try:
            is_ours = name in await self._acquire(name, None)
            yield is_ours
        finally:
            # If this fails, the lock expires.
            with trio.move_on_after(1, shield=True), suppress(SetupError):
                if is_ours:
                    await self._release(name, None)

    async def take_turn(self, host: str, delay: float) -> None:
        while delay:
            waits, good_until = await self._ask_for_turn(host, delay)
            if host in waits:
                await trio.sleep(max(0.0, waits[host]))
            elif trio.current_time() <= good_until:
                break
        # If this worker was frozen and its claim expired, cancel it here, before the fetch.
        await trio.lowlevel.checkpoint()

    async def wait_for_others_turn(self, seconds: float) -> None:
        await trio.sleep(max(0.0, seconds))

    def commit_wait(self, next_due: float) -> float:
        return min(max(next_due, POLL / 10), POLL)

    def is_worth_a_commit(self, ended: int, in_flight: int) -> bool:
        """A commit for each page would be slow, so wait for a tenth of the pages in flight."""
        return ended >= min(FULL_BATCH, (ended + in_flight) / 10)

    def billed_calls(self, in_job: int, own: int) -> int:
        return in_job

    async def finish_once(self, finish: FinishHooks, is_stopping: Callable[[], bool]) -> bool:
        while await self._job.unfinished() is not None:
            async with self.try_lock(locks.FINISH) as is_ours, open_background() as nursery:
                if is_ours:
                    nursery.start_soon(self._keep_renewing, locks.FINISH, nursery.cancel_scope)
                    if (last := await self._job.unfinished()) is not None:
                        await finish()
                        await self._job.mark_finished(last)
                elif is_stopping():
                    return False
                else:
                    await trio.sleep(POLL)
        return True

    async def _keep_renewing(self, name: str, if_lost: trio.CancelScope | None) -> None:
        while True:
            await trio.sleep(self._job.claim_timeout / RENEWALS)
            is_ours = await self._job.acquire_locks([name], renew_only=if_lost is not None)
            if not is_ours and if_lost is not None:
                if_lost.cancel()

    async def _ask_for_turns(self, delays: dict[str, float]) -> tuple[dict[str, float], float]:
        slack = self._slack
        gaps = {host: slack + LAG + delay for host, delay in delays.items()}
        waits, asked_at = await self._job.take_turns(gaps)
        took = trio.current_time() - asked_at
        self._slack = min(_MOST_SLACK, max(_LEAST_SLACK, 3 * took, slack / 2))
        return waits, asked_at + slack


class JobBudget(Budget):
    """The cap on billed calls, counted in the job, so that it holds across runs and workers."""

    def __init__(self, job: Job, cap: int | None, used: int) -> None:
        super().__init__(cap, used)
        self._job = job
        self._worker = uuid.uuid4().hex

    async def _take(self, bill: Bill) -> tuple[bool, bool]:
        return await self._job.reserve_call(f"{self._worker}:{id(bill)}", self.cap)

    async def _settle(self, bill: Bill) -> None:
        await self._job.settle_call(f"{self._worker}:{id(bill)}", free=bill.free)


@attrs.define
class _PendingCall(Generic[_V, _R]):
    arguments: dict[str, _V] = attrs.Factory(dict)
    answer: list[_R] = attrs.Factory(list)  # empty until it has come


class CallBatcher(Generic[_V, _R]):
    """Batches calls to the store: those made while one is running are sent together next."""

    def __init__(self, call: Callable[[dict[str, _V]], Awaitable[_R]]) -> None:
        self._call = call
        self._lock = trio.StrictFIFOLock()
        self._next: _PendingCall[_V, _R] = _PendingCall()

    async def __call__(self, key: str, value: _V) -> _R:
        ours = self._next
        ours.arguments[key] = value
        async with self._lock:
            if ours is self._next:
                self._next = _PendingCall()
            if not ours.answer:
                ours.answer.append(await self._call(ours.arguments))
        return ours.answer[0]

"""The crawl loop: commit what has ended, claim what fits, and start it."""

import collections
import functools
import logging
import math
from collections.abc import Callable, Collection, Iterable, Sequence

import attrs
import trio

from trawl._engine.attempt import AttemptRunner, EngineResources
from trawl._engine.coordination import FULL_BATCH, RENEWALS, STOP_GRACE, JobBudget
from trawl._engine.politeness import Host, Hosts
from trawl._engine.unchecked import UncheckedPages
from trawl._model.errors import ConfigError
from trawl._model.nurseries import open_background
from trawl._model.result import Result, is_news
from trawl._model.statistics import BILLED, CrawlStatistics, JobStatistics, describe_partial_lists
from trawl._model.task import (
    Batch,
    Claim,
    ClaimRequest,
    ClaimResponse,
    Cursor,
    Finished,
    Postponed,
    Task,
)
from trawl._store.job import Job

MAX_BATCH = 5000
READ_AHEAD = 1000
STREAM = "stream"  # the reader that standard output and `async for` share
# A free session's last host gets the next claim, until it has had this many in a row.
MAX_HOST_STREAK = 25
# After this long, a claim that waits for robots.txt or a probe stops counting as in flight.
LONG_WAIT = 0.25
CONCURRENCY_POLL = 0.25
# A commit waits for a moment in which no page ends or runs. Its length, and how often to try:
LULL, LULL_TRIES = 0.001, 10
# A fetch is cancelled at this share of the claim timeout, so that no two workers overlap on a page.
_USABLE_SHARE = 0.9

logger = logging.getLogger("trawl")


class Engine:
    """Runs a crawl: commits the claims that have ended, claims what fits, and starts each one.

    It alone commits to the queue, one transaction at a time. A claim that it has taken is either
    committed as ended or handed back, so a stop loses nothing.
    """

    def __init__(self, resources: EngineResources, before: JobStatistics) -> None:
        self._job = resources.job
        self._renderer = resources.renderer
        self._settings = settings = resources.settings
        self.coordinator = resources.coordinator
        shared_hosts = resources.shared.hosts if resources.shared else None
        self._hosts = Hosts(settings.per_host, settings.delay, resources.coordinator, shared_hosts)
        self.task_factory = resources.task_factory
        cap = resources.renderer.statistics().max_billed_calls
        self._budget = JobBudget(resources.job, cap, before.tally.get(BILLED, 0))
        self._unchecked = UncheckedPages(self._note_free_slot)
        self._attempts = AttemptRunner(
            resources, self._hosts, self._budget, self._unchecked, self._queue_found, self._wake
        )
        self.counters = self._attempts.counters
        self._batch = Batch()
        self._in_flight = ActiveClaims(resources.job.claim_timeout)
        self._freed_hosts: list[str] = []  # of the pages that gave up a slot since the last commit
        self._streaks: collections.Counter[str] = collections.Counter()
        self._scope = trio.CancelScope()
        self._has_changes = False
        self._feeding = True
        self._began = trio.current_time()
        self._before = self._latest = before
        self._queued = self._duplicates = self._delivered = 0
        self._is_idle = False
        self.listed = self.committed = 0
        self.changed = Signal()
        self.stopping = self.has_reader = self.is_complete = False
        self.ended_at: float | None = None

    async def feed(self, tasks: Sequence[Task], *, lazily: bool) -> None:
        """Queue tasks, then wait until there is room for more."""
        self._batch.added += tasks
        self.listed += len(tasks)
        self._wake()
        ahead = max(READ_AHEAD, 10 * self._renderer.concurrency) if lazily else math.inf

        def has_room() -> bool:
            waiting = len(self._batch.added)
            return (
                waiting < MAX_BATCH
                and waiting + self._latest.pending - self._before.pending < ahead
            )

        await self.changed.until(has_room)

    async def until_queued(self) -> None:
        await self.changed.until(lambda: self._queued >= self.listed)

    async def until_idle(self) -> None:
        """Wait until every task fed so far is done, with all the URLs that it led to."""
        self._wake()
        await self.changed.until(lambda: self._is_idle)

    def end_feed(self) -> None:
        self._feeding = False
        self._wake()

    def confirm(self, reader: str, cursor: Cursor, count: int) -> None:
        """Note that `count` more results have been delivered. It is stored with the next batch."""
        was_waiting = self._is_waiting_for_reader()
        self._batch.cursors[reader] = cursor
        self._delivered = min(self.committed, self._delivered + count)
        if was_waiting or not self._in_flight:
            self._wake()

    def pass_over(self, count: int) -> None:
        """Note that the reader does not want `count` of the results."""
        was_waiting = self._is_waiting_for_reader()
        self._delivered = min(self.committed, self._delivered + count)
        if count and was_waiting:
            self._wake()

    def stop(self) -> None:
        """Claim no more, and give the pages in flight a few seconds."""
        if not self.stopping:
            self.stopping = True
            self._scope.deadline = trio.current_time() + self.coordinator.stop_grace
            self._job.transactions.reconnect_timeout = STOP_GRACE
            self._wake()

    def raise_if_logged_out(self) -> None:
        """Say why the crawl stopped itself. It is called last, once the results are delivered."""
        if (error := self._attempts.logouts.error) is not None and not self.is_complete:
            raise error

    @property
    def concurrency(self) -> int:
        return self._renderer.concurrency

    @property
    def done(self) -> int:
        return self._latest.done

    def statistics(self) -> CrawlStatistics:
        job = self._latest
        billed = self.coordinator.billed_calls(job.tally.get(BILLED, 0), self._budget.used)
        return CrawlStatistics(
            pending=job.pending,
            tally=dict(job.tally) | ({BILLED: billed} if billed else {}),
            endings=dict(job.endings),
            partial_lists=job.partial_lists,
            warnings=job.warnings,
            not_found=job.not_found,
            handled=job.handled,
            copies=job.copies,
            pass_number=job.pass_number,
            elapsed=(self.ended_at or trio.current_time()) - self._began,
            done_before=job.done - self.committed,
            in_flight=self._busy,
            held=len(self._unchecked),
            retries=self.counters.retries,
            duplicates=self._duplicates,
            renderer=self._renderer.statistics(),
        )

    async def run(self) -> None:
        with self._scope:
            async with open_background() as nursery:
                if self._settings.max_time is not None:
                    nursery.start_soon(self._stop_after, self._settings.max_time)
                await self._loop(nursery)
        claimed = await self.flush()
        is_drained = not (self._feeding or self._batch.added or claimed.job.pending)
        if claimed.job.pending and claimed.next_due is None and not self.stopping:
            logger.warning(
                "Some URLs need a password, headers or a Fill's text, which a job does not store. "
                "List them again as they were first listed."
            )
        if is_drained and claimed.next_due is None:
            if claimed.job.partial_lists:
                raise ConfigError(describe_partial_lists(claimed.job))
            finish = functools.partial(self._attempts.plugins.finish, self._job)
            self.is_complete = await self.coordinator.finish_once(finish, lambda: self.stopping)
        self.ended_at = trio.current_time()
        self.changed.send()

    async def flush(self) -> ClaimResponse:
        """Commit what has ended, and hand back what has not."""
        self._batch.postponed += map(Postponed, self._in_flight.take_all())
        return await self._commit_and_claim(0)

    async def _loop(self, nursery: trio.Nursery) -> None:
        while True:
            self._has_changes = False
            long_waits = self._count_long_waits()
            wanted, concurrency = self._free_slots(long_waits), self._renderer.concurrency
            claimed = await self._commit_and_claim(wanted)
            for claim in claimed.claims:
                nursery.start_soon(self._work, claim)
            self._is_idle = (
                not self._in_flight and claimed.next_due is None and not self._has_changes
            )
            if (self._is_idle and not self._feeding) or (self.stopping and not self._in_flight):
                return
            pause = self._unchecked.hurry_those_due(
                is_idle=self.stopping or not (self._busy or self._has_changes),
                expects_more=not self.stopping and claimed.next_due is not None,
            )
            if len(claimed.claims) < wanted and claimed.next_due is not None:
                pause = min(pause, max(claimed.next_due, 0.001))
            will_wait_long = len(self._attempts.waiting) > long_waits
            if claimed.claims or will_wait_long or self._batch.cursors:
                pause = min(pause, LONG_WAIT)
            with trio.move_on_after(self.coordinator.commit_wait(pause)):
                await self._until_worth_a_commit(concurrency)
            await self._until_a_lull()

    async def _until_worth_a_commit(self, concurrency: int) -> None:
        # A renderer's concurrency can grow without notice, so it is polled.
        is_full = self._busy >= concurrency
        while self._renderer.concurrency <= concurrency:
            with trio.move_on_after(CONCURRENCY_POLL if is_full else math.inf):
                await self.changed.until(self._has_a_batch)
                return

    async def _until_a_lull(self) -> None:
        """A commit costs more CPU than a plain page, so pages that end together share one."""
        for _ in range(LULL_TRIES):
            ended = len(self._freed_hosts)
            if not (self._busy and 0 < ended < FULL_BATCH) or self._hosts.is_urgent:
                return
            with trio.move_on_after(LULL):
                await self.changed.until(lambda: not self._busy)
            is_working = trio.lowlevel.current_statistics().tasks_runnable > 0
            if ended == len(self._freed_hosts) and not is_working:
                return

    def _has_a_batch(self) -> bool:
        batch = self._batch
        ended = len(self._freed_hosts) + len(batch.postponed)
        is_urgent = bool(batch.found) or len(batch.added) >= FULL_BATCH or self._hosts.is_urgent
        is_full = self.coordinator.is_worth_a_commit(ended, self._busy)
        return self._has_changes and (is_urgent or is_full)

    async def _commit_and_claim(self, wanted: int) -> ClaimResponse:
        await trio.lowlevel.checkpoint_if_cancelled()
        batch, self._batch = self._batch, Batch()
        batch.hosts = self._hosts.take_reports()
        batch.caps = self._settings.caps
        batch.bodies = self._settings.bodies
        batch.renewed = self._in_flight.to_renew(asked_at := trio.current_time())
        limits = ClaimRequest(
            wanted,
            self._settings.per_host,
            self._settings.delay,
            self._preferred_hosts(),
            self._unchecked.by_host,
        )
        # Nothing else holds this batch, so it must reach the store.
        with trio.CancelScope(shield=True):
            claimed = await self._job.commit_and_claim(batch, limits)
        self._in_flight.note_renewals(batch.renewed, claimed.committed.renewed, asked_at)
        for claim in claimed.claims:
            self._in_flight.add(claim, asked_at)
        self._queued += len(batch.added)
        self._duplicates += len(batch.added) - claimed.committed.added
        self._latest = claimed.job
        results = [finished.result for finished in claimed.committed.finished if finished.result]
        self.committed += len(results)
        self.counters.note_results(results)
        self.changed.send()
        return claimed

    async def _work(self, claim: Claim) -> None:
        ending: Finished | Postponed = Postponed(claim)  # stands if the claim expires
        with self._in_flight.scope_of(claim):
            ending = await self._attempts.run(claim)
        self._in_flight.remove(claim)
        if isinstance(ending, Finished):
            self._batch.finished.append(ending)
            self._freed_hosts.append(claim.task.host)
            self.task_factory.forget(ending)
        else:
            self._batch.postponed.append(ending)
        if self._attempts.logouts.error is not None:
            self.stop()
        self._wake()

    def _note_free_slot(self, host: Host) -> None:
        self._freed_hosts.append(host.name)
        self._wake()

    async def _queue_found(self, tasks: Sequence[Task]) -> None:
        await self.changed.until(lambda: len(self._batch.found) < MAX_BATCH)
        self._batch.found += tasks
        self._wake()

    async def _stop_after(self, seconds: float) -> None:
        await trio.sleep(seconds)
        self.stop()

    def _count_long_waits(self) -> int:
        long_ago = trio.current_time() - LONG_WAIT
        return sum(since <= long_ago for since in self._attempts.waiting.values())

    @property
    def _busy(self) -> int:
        return max(0, len(self._in_flight) - len(self._unchecked))

    def _free_slots(self, long_waits: int) -> int:
        if self.stopping or self._is_waiting_for_reader() or self._unchecked.is_full:
            return 0
        concurrency = self._renderer.concurrency
        return max(0, concurrency + min(long_waits, 3 * concurrency + 32) - self._busy)

    def _is_waiting_for_reader(self) -> bool:
        unread = self.committed - self._delivered
        return self.has_reader and unread >= 2 * self._renderer.concurrency + 8

    def _preferred_hosts(self) -> tuple[str, ...]:
        hosts, self._freed_hosts = self._freed_hosts, []
        if len(self._streaks) > 10_000:
            self._streaks.clear()
        preferred = []
        for host in hosts:
            self._streaks[host] = (self._streaks[host] + 1) % MAX_HOST_STREAK
            if self._streaks[host]:
                preferred.append(host)
        return tuple(preferred)

    def _wake(self) -> None:
        self._has_changes, self._is_idle = True, False
        self.changed.send()


class Delivery:
    """Reads a running crawl's results from the store, in order and at least once each."""

    def __init__(self, job: Job, engine: Engine, reader: str, start: int, *, keep: bool) -> None:
        self._job = job
        self._engine = engine
        self._reader = reader
        self._keep = keep
        self._taken = self._dropped = start
        self.changed_only = self.has_ended = False
        engine.has_reader = True
        self._recent = job.keep_recent_results()

    async def take(self) -> list[tuple[int, Result]]:
        """Wait for the next results, each with its seq. An empty list means the crawl is over."""
        engine = self._engine
        # A temporary job need not keep delivered bodies, which would fill the disk.
        if not self._keep and self._taken - self._dropped >= 100:
            await self._job.drop_bodies(self._dropped, self._taken)
            self._dropped = self._taken
        while True:
            ended, done = engine.ended_at is not None, engine.done
            if results := await self._read():
                self._taken = results[-1][0]
                wanted = [each for each in results if is_news(each[1]) or not self.changed_only]
                engine.pass_over(len(results) - len(wanted))
                if wanted:
                    return wanted
            elif ended:
                self.has_ended = True
                return []
            else:
                await self._until_done_changes(done)

    def confirm(self, cursor: Cursor, count: int) -> None:
        self._engine.confirm(self._reader, cursor, count)

    async def _read(self) -> list[tuple[int, Result]]:
        await trio.lowlevel.checkpoint()
        if self._taken == self._recent.last_seq:
            return []
        return self._recent.take(self._taken) or await self._job.results(self._taken)

    async def _until_done_changes(self, done: int) -> None:
        engine = self._engine
        await engine.changed.until(lambda: engine.done != done or engine.ended_at is not None)


@attrs.define
class _ActiveClaim:
    claim: Claim
    since: float
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)


class ActiveClaims:
    """The claims that this worker holds. Each is renewed before it expires, or is cancelled."""

    def __init__(self, claim_timeout: float = math.inf) -> None:
        self._timeout = claim_timeout
        self._claims: dict[tuple[int, int], _ActiveClaim] = {}

    def __len__(self) -> int:
        return len(self._claims)

    def add(self, claim: Claim, asked_at: float) -> None:
        active = self._claims[claim.key] = _ActiveClaim(claim, asked_at)
        active.scope.deadline = asked_at + _USABLE_SHARE * self._timeout

    def scope_of(self, claim: Claim) -> trio.CancelScope:
        return self._claims[claim.key].scope

    def remove(self, claim: Claim) -> None:
        del self._claims[claim.key]

    def take_all(self) -> list[Claim]:
        claims, self._claims = self._claims, {}
        return [active.claim for active in claims.values()]

    def to_renew(self, now: float) -> list[Claim]:
        due, long_ago = [], now - self._timeout / RENEWALS
        for active in self._claims.values():  # in order of last renewal
            if active.since > long_ago:
                break
            due.append(active.claim)
        return due

    def note_renewals(
        self, asked: Iterable[Claim], renewed: Collection[tuple[int, int]], asked_at: float
    ) -> None:
        for claim in asked:
            if active := self._claims.pop(claim.key, None):
                self._claims[claim.key], active.since = active, asked_at
                is_ours = claim.key in renewed
                active.scope.deadline = (
                    asked_at + _USABLE_SHARE * self._timeout if is_ours else -math.inf
                )


class Signal:
    """Wakes the tasks that wait for a condition on shared state."""

    def __init__(self) -> None:
        self._lot = trio.lowlevel.ParkingLot()

    def send(self) -> None:
        self._lot.unpark_all()

    async def wait(self) -> None:
        await self._lot.park()

    async def until(self, condition: Callable[[], object]) -> None:
        await trio.lowlevel.checkpoint()
        while not condition():
            await self._lot.park()

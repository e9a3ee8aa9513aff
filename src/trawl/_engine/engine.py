"""The crawl loop: commit what has ended, claim what fits, and start it."""

import collections
import math
from collections.abc import Sequence

import trio

from trawl._engine.attempts import Attempts
from trawl._engine.budget import JobBudget
from trawl._engine.hosts import Hosts
from trawl._engine.intake import Intake
from trawl._engine.parts import Parts
from trawl._engine.signal import Signal
from trawl._model.scopes import open_background
from trawl._model.statistics import BILLED, CrawlStatistics, JobStatistics
from trawl._model.task import Batch, Caps, Claim, Cursor, Demand, Finished, Postponed, Supply, Task

STOP_GRACE = 5.0
MAX_BATCH = 5000
READ_AHEAD = 1000
# A free session's last host gets the next claim, until it has had this many in a row.
STREAK = 25
# After this long, a claim that waits for robots.txt leaves its place to another.
ROBOTS_PATIENCE = 0.25


class Engine:
    def __init__(self, parts: Parts, before: JobStatistics) -> None:
        self._job = parts.job
        self._renderer = parts.renderer
        self._settings = settings = parts.settings
        self._hosts = Hosts(settings.per_host, settings.delay)
        self.intake = Intake(settings, archive=parts.archive)
        cap = parts.renderer.statistics().max_billed_calls
        self._budget = JobBudget(parts.job, cap, before.tally.get(BILLED, 0))
        self._attempts = Attempts(parts, self._hosts, self._budget, self.intake)
        self.ledger = self._attempts.ledger
        self._batch = Batch()
        self._in_flight: dict[int, Claim] = {}
        self._just_left: list[str] = []
        self._streaks: collections.Counter[str] = collections.Counter()
        self._workers = trio.CancelScope()
        self._news = False
        self._feeding = True
        self._began = trio.current_time()
        self._before = before
        self._endings = collections.Counter(before.endings)
        self._tally = collections.Counter(before.tally)
        self._pending = before.pending
        self._duplicates = self._delivered = 0
        self._is_idle = False
        self.listed = self.committed = 0
        self.changed = Signal()
        self.stopping = False
        self.ended_at: float | None = None

    async def feed(self, tasks: Sequence[Task], *, lazily: bool) -> None:
        """Queue tasks, then wait until there is room for more."""
        self._batch.added += tasks
        self.listed += len(tasks)
        self._wake()
        ahead = max(READ_AHEAD, 10 * self._renderer.concurrency) if lazily else math.inf

        def has_room() -> bool:
            waiting = len(self._batch.added)
            return waiting < MAX_BATCH and waiting + self._pending - self._before.pending < ahead

        await self.changed.until(has_room)

    async def until_idle(self) -> None:
        """Wait until all that has been fed, and all that it led to, is done."""
        self._wake()
        await self.changed.until(lambda: self._is_idle)

    def end_feed(self) -> None:
        self._feeding = False
        self._wake()

    def confirm(self, reader: str, cursor: Cursor, count: int) -> None:
        """Note that `count` more results have been delivered. It is stored with the next batch."""
        was_held = self._is_held_by_reader()
        self._batch.cursors[reader] = cursor
        self._delivered = min(self.committed, self._delivered + count)
        if was_held or not self._in_flight:
            self._wake()

    def stop(self) -> None:
        """Claim no more, and give the pages in flight a few seconds."""
        if not self.stopping:
            self.stopping = True
            self._workers.deadline = trio.current_time() + STOP_GRACE
            self._wake()

    @property
    def concurrency(self) -> int:
        return self._renderer.concurrency

    @property
    def is_complete(self) -> bool:
        return not self._feeding and not self._batch.added and not self._pending

    def statistics(self) -> CrawlStatistics:
        return CrawlStatistics(
            pending=self._pending,
            tally=dict(self._tally) | ({BILLED: self._budget.used} if self._budget.used else {}),
            endings=dict(self._endings),
            elapsed=(self.ended_at or trio.current_time()) - self._began,
            done_before=self._before.done,
            in_flight=len(self._in_flight),
            retries=self.ledger.retries,
            duplicates=self._duplicates,
            renderer=self._renderer.statistics(),
        )

    async def run(self) -> None:
        with self._workers:
            async with open_background() as nursery:
                if self._settings.max_time is not None:
                    nursery.start_soon(self._stop_after, self._settings.max_time)
                await self._loop(nursery)
        await self.flush()
        if self.is_complete:
            await self._attempts.visits.finish(self._job)
        self.ended_at = trio.current_time()
        self.changed.send()

    async def flush(self) -> None:
        """Commit what has ended, and hand back what has not."""
        self._batch.postponed += map(Postponed, self._in_flight.values())
        self._in_flight.clear()
        await self._exchange(0)

    async def _loop(self, nursery: trio.Nursery) -> None:
        while True:
            self._news = False
            aside = self._aside()
            wanted = self._room(aside)
            supply = await self._exchange(wanted)
            for claim in supply.claims:
                nursery.start_soon(self._work, claim)
            self._is_idle = not self._in_flight and supply.next_due is None and not self._news
            if (self._is_idle and not self._feeding) or (self.stopping and not self._in_flight):
                return
            pause = math.inf
            if len(supply.claims) < wanted and supply.next_due is not None:
                pause = max(supply.next_due, 0.001)
            about_to_step_aside = len(self._attempts.awaiting_robots) > aside
            if supply.claims or about_to_step_aside or self._batch.cursors:
                pause = min(pause, ROBOTS_PATIENCE)
            with trio.move_on_after(pause):
                await self.changed.until(lambda: self._news)

    async def _exchange(self, wanted: int) -> Supply:
        await trio.lowlevel.checkpoint_if_cancelled()
        batch, self._batch = self._batch, Batch()
        batch.paces = self._hosts.take_paces()
        batch.caps = Caps(self._settings.max_pages, self._settings.max_pages_per_host)
        demand = Demand(wanted, self._settings.per_host, self._settings.delay, self._preferred())
        # The batch has left our hands, so it must reach the store.
        with trio.CancelScope(shield=True):
            supply = await self._job.exchange(batch, demand)
        self._in_flight |= {claim.seq: claim for claim in supply.claims}
        self._duplicates += len(batch.added) - supply.added
        self._pending += supply.added + supply.found - len(batch.finished)
        self._tally += supply.tally
        results = [finished.result for finished in batch.finished if finished.result]
        self.committed += len(results)
        self.ledger.note_results(results)
        self._endings.update((result.outcome, result.reason) for result in results)
        self.changed.send()
        return supply

    async def _work(self, claim: Claim) -> None:
        ending = await self._attempts.make(claim)
        del self._in_flight[claim.seq]
        if isinstance(ending, Finished):
            self._batch.finished.append(ending)
            self._just_left.append(claim.task.host)
            self.intake.forget(ending)
        else:
            self._batch.postponed.append(ending)
        self._wake()

    async def _stop_after(self, seconds: float) -> None:
        await trio.sleep(seconds)
        self.stop()

    def _aside(self) -> int:
        long_ago = trio.current_time() - ROBOTS_PATIENCE
        return sum(since <= long_ago for since in self._attempts.awaiting_robots.values())

    def _room(self, aside: int) -> int:
        if self.stopping or self._is_held_by_reader():
            return 0
        concurrency = self._renderer.concurrency
        return max(0, concurrency + min(aside, 3 * concurrency + 32) - len(self._in_flight))

    def _is_held_by_reader(self) -> bool:
        return self.committed - self._delivered >= 2 * self._renderer.concurrency + 8

    def _preferred(self) -> tuple[str, ...]:
        hosts, self._just_left = self._just_left, []
        if len(self._streaks) > 10_000:
            self._streaks.clear()
        preferred = []
        for host in hosts:
            self._streaks[host] = (self._streaks[host] + 1) % STREAK
            if self._streaks[host]:
                preferred.append(host)
        return tuple(preferred)

    def _wake(self) -> None:
        self._news, self._is_idle = True, False
        self.changed.send()

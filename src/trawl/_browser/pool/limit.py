"""How many sessions the machine can take."""

import collections
import logging
import math
import statistics

import attrs
import psutil
import trio

from trawl._browser.pool.session import BrowserSession
from trawl._browser.process import resources
from trawl._browser.process.contexts import BrowserGroup
from trawl._pool import Pool

_NEW_SESSION = 250 * 2**20  # what one is expected to take, until it is there to be measured
_LEAN_SESSION = 100 * 2**20
_FIRST_PER_CORE = 2  # fast pages fill the CPU with these, and a new session has a cold cache
_MOST_PER_CORE = 100
_IDLE, _SATURATED = 0.85, 0.97  # of the CPU
_SATURATED_FOR = 30.0  # longer than it takes to open many sessions, which fills the CPU too
_RECENT, _REMEMBERED = 2.0, 60.0  # seconds of latencies
MOST_SESSIONS = 10**6
# Open files. A browser takes about 60 and 10 more a session, and the relay two a connection.
FEWEST_FILES = 128
_FILES_PER_SESSION = 24

MEMORY_INTERVAL = 2.0  # it is expensive to measure
HIGH_WATER = 0.85  # of the memory budget
LOW_WATER = 0.65

logger = logging.getLogger("trawl")


@attrs.frozen(kw_only=True)
class LoadSample:
    """The state of the pool and of the machine at one moment."""

    at: float
    ceiling: int
    live: int
    in_use: int
    cpu: float  # the share that was busy since the last sample
    memory: int
    free_memory: int  # of the machine, which others use too


class FixedLimit:
    """The number of sessions that the user chose, or fewer while memory is short. No I/O."""

    interval = 2.0

    def __init__(self, sessions: int, budget: int) -> None:
        self.first = sessions
        self._budget = budget

    def note_page(self, at: float, seconds: float) -> None:
        pass

    def next(self, now: LoadSample) -> int:
        if now.memory > self._budget * HIGH_WATER:
            return _shed(now)
        has_room = now.memory < self._budget * LOW_WATER
        return min(self.first, now.ceiling + has_room)


class AdaptiveLimit:
    """As many sessions as keep the CPU busy, while memory lasts and pages get no slower. No I/O."""

    interval = 0.5

    def __init__(
        self, cores: float, budget: int, timeout: float, most: int = MOST_SESSIONS
    ) -> None:
        self.first = max(1, min(math.ceil(cores * _FIRST_PER_CORE), budget // _NEW_SESSION, most))
        self._most = max(1, min(math.ceil(cores * _MOST_PER_CORE), budget // _LEAN_SESSION, most))
        self._budget = budget
        self._timeout = timeout
        self._pages: collections.deque[tuple[float, float]] = collections.deque()
        self._latencies: collections.deque[tuple[float, float, int]] = collections.deque()
        self._saturated_since = math.inf
        self._last_memory = 0

    def note_page(self, at: float, seconds: float) -> None:
        self._pages.append((at, seconds))

    def next(self, now: LoadSample) -> int:
        is_congested = self._is_congested(now.at, now.ceiling)
        is_fresh, self._last_memory = now.memory != self._last_memory, now.memory
        if now.memory > self._budget * HIGH_WATER:
            # Memory is measured less often than the rest, so act on each measurement only once.
            return _shed(now) if is_fresh else now.ceiling
        if now.cpu > _SATURATED:
            self._saturated_since = min(self._saturated_since, now.at)
            if now.at - self._saturated_since < _SATURATED_FOR:
                return now.ceiling
            self._saturated_since = now.at
            return min(now.ceiling, max(self.first, now.ceiling * 3 // 4))
        self._saturated_since = math.inf
        if now.in_use < now.ceiling or now.cpu > _IDLE or is_congested:
            return now.ceiling
        room = min(self._budget * LOW_WATER - now.memory, now.free_memory / 2) // _NEW_SESSION
        more = math.ceil(now.ceiling * (1 - now.cpu))
        return min(self._most, now.ceiling + max(0, min(more, int(room))))

    def _is_congested(self, at: float, ceiling: int) -> bool:
        """With CPU to spare, pages that slow down are queueing for a link, a proxy or a site."""
        for series, span in ((self._pages, _RECENT), (self._latencies, _REMEMBERED)):
            while series and series[0][0] < at - span:
                series.popleft()
        if self._pages:
            median = statistics.median(took for _, took in self._pages)
            self._latencies.append((at, median, ceiling))
        if not self._latencies:
            return False
        _, latency, _ = self._latencies[-1]
        # A queue grows in step with the sessions. A steeper rise means that the work has changed.
        return latency > self._timeout / 2 or any(
            2 * earlier < latency <= 1.5 * earlier * ceiling / sessions
            for _, earlier, sessions in self._latencies
        )


async def adjust_pool_size(
    pool: Pool[BrowserSession],
    limit: FixedLimit | AdaptiveLimit,
    budget: int,
    *groups: BrowserGroup,
) -> None:
    """Measure the machine at intervals, and resize the pool to what `limit` allows."""
    cores, busy, at = resources.cores(), resources.busy_seconds(), trio.current_time()
    memory, measured_at = 0, -math.inf
    while True:
        await trio.sleep(limit.interval)
        if trio.current_time() - measured_at >= MEMORY_INTERVAL:
            measured_at = trio.current_time()
            processes = [one for group in groups for one in group.processes()]
            memory = sum(await trio.to_thread.run_sync(resources.memory_used, processes))
        was_busy, before, busy, at = busy, at, resources.busy_seconds(), trio.current_time()
        now = pool.statistics()
        sample = LoadSample(
            at=at,
            ceiling=now.ceiling,
            live=now.live,
            in_use=now.in_use,
            cpu=(busy - was_busy) / (at - before) / cores,
            memory=memory,
            free_memory=psutil.virtual_memory().available,
        )
        ceiling = limit.next(sample)
        if ceiling < now.ceiling and memory > budget * HIGH_WATER:
            message = "Memory is short (%d of %d MB): going on with %d sessions."
            logger.warning(message, memory >> 20, budget >> 20, ceiling)
        await pool.resize(ceiling)


def sessions_within(file_limit: float) -> int:
    return 1 + int(min(file_limit - FEWEST_FILES, MOST_SESSIONS) // _FILES_PER_SESSION)


def _shed(now: LoadSample) -> int:
    return max(1, min(now.ceiling, now.live * 3 // 4))

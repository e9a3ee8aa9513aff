"""Each host's pace and availability, and the gate that holds a fetch to them."""

import collections
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext

import attrs
import trio

from trawl._content.urls import host_of
from trawl._engine.coordination import LAG, Coordinator
from trawl._engine.verdicts import Verdict
from trawl._model.errors import Reason, RenderError
from trawl._model.nurseries import acquire
from trawl._model.page import had_credentials
from trawl._model.renderer import DEFAULT_TIMEOUT, Bill, Budget, deadline
from trawl._model.result import Outcome
from trawl._model.task import LONGEST_HOST, LONGEST_PAUSE, LONGEST_PROBE_URL, HostReport

FIRST_PENALTY = 0.25
LONGEST_PENALTY = 10.0
# A Retry-After for one account may be about its quota, so it holds other callers only this long.
LONGEST_SHARED_QUOTA_PAUSE = 10.0
RECOVERY = 0.8
FIRST_PROBE_INTERVAL = 1.0
LONGEST_PROBE_INTERVAL = 30.0
# A host is unproven until its first good answer. It is given up after either of these:
UNPROVEN_REFUSALS = 5  # refused connections, which take about 4 s
UNPROVEN_WAIT = 7.0  # seconds of silence, or of at least UNPROVEN_FAILURES gateway errors in a row
UNPROVEN_FAILURES = 4

_MOST_HOSTS = 10_000
_MOST_FAILED_URLS = 20_000  # remembered for one host

logger = logging.getLogger("trawl")


@attrs.define
class Pacer:
    """When a host's next request may start: after its delay, or later if it throttles."""

    delay: float
    penalty: float = 0.0
    asked_until: float = -math.inf  # by a Retry-After
    _started: float = -math.inf
    _arrived_by: float = -math.inf
    _paused_until: float = -math.inf
    _slowed_at: float = -math.inf
    _given_up: tuple[Verdict, float] | None = None

    @property
    def gap(self) -> float:
        return max(self.delay, self.penalty)

    @property
    def free_at(self) -> float:
        polite = self._arrived_by + self.delay if self.delay else -math.inf
        return max(polite, self._started + self.penalty, self._paused_until)

    def start(self, now: float) -> None:
        self._started, self._arrived_by = now, now + LAG

    def end(self, started: float, now: float) -> None:
        if started == self._started:
            self._arrived_by = min(self._arrived_by, now)

    def given_up(self, now: float) -> Verdict | None:
        """If the host has been given up, the verdict that its URLs get without a fetch."""
        return self._given_up[0] if self._given_up and now < self._given_up[1] else None

    def learn(self, verdict: Verdict, started: float, now: float) -> None:
        # Pages that were in flight together met the same trouble, so it counts once.
        is_new = started >= self._slowed_at
        if verdict.throttled or verdict.unreachable:
            if is_new:
                self.penalty = min(LONGEST_PENALTY, max(FIRST_PENALTY, self.penalty * 2))
                self._slowed_at = now
            self._pause(verdict, now)
        elif verdict.status is not None and is_new:
            self.penalty = self.penalty * RECOVERY if self.penalty > FIRST_PENALTY / 5 else 0.0

    def pause_until(self, time: float) -> None:
        self._paused_until = max(self._paused_until, time)

    def give_up(self, verdict: Verdict, error: str, until: float) -> None:
        self._given_up = (attrs.evolve(verdict, error=error, page=None), until)

    def _pause(self, verdict: Verdict, now: float) -> None:
        pause = verdict.retry_after or 0.0
        if pause > LONGEST_PAUSE:
            self.give_up(verdict, f"The host asked for a pause of {pause:,.0f} s.", now + pause)
        else:
            self.pause_until(now + max(pause, self.penalty))
            self.asked_until = max(self.asked_until, now + pause)


class HostDown(RenderError):
    """The host is down, so the URL is put back for `seconds` and uses up no attempt."""

    def __init__(self, seconds: float) -> None:
        super().__init__(Reason.CONNECT, "The host is down.", unreachable=True)
        self.seconds = seconds


@attrs.define
class Availability:
    """What one worker knows of whether a host answers. Times are when requests began."""

    probe_url: str | None = None
    has_robots: bool = False
    allows_home_page: bool = True  # by its robots.txt
    down_since: float | None = None
    interval: float = 0.0  # between two probes, while it is down
    next_probe: float = -math.inf
    answered_at: float = -math.inf
    _failing_since: float = math.inf
    _failures: int = 0
    _refusals: int = 0
    _refused_at: float = -math.inf
    _silent_until: float = -math.inf
    _failing_urls: set[int] = attrs.Factory(
        set
    )  # URLs with gateway errors since the last good page
    _failing_urls_since: float = 0.0
    _failed_before: set[int] = attrs.Factory(set)  # URLs that failed earlier, or were excused

    @property
    def is_down(self) -> bool:
        return self.down_since is not None

    def note_answer(self, began: float) -> None:
        self.answered_at = max(self.answered_at, began)
        if self.down_since is None or began >= self.down_since:
            self.down_since, self.interval, self.next_probe = None, 0.0, -math.inf
            self._failing_since, self._failures, self._refusals = math.inf, 0, 0

    def note_good_answer(self, url: str, *, is_page: bool) -> None:
        """A page is the best probe: a web server can send files and 404s while its app is down."""
        if (is_page or self.probe_url is None) and len(url) <= LONGEST_PROBE_URL:
            self.probe_url = url
        if is_page and self._failing_urls:
            is_full = len(self._failed_before) > _MOST_FAILED_URLS
            self._failed_before, self._failing_urls = (
                self._failing_urls | (set() if is_full else self._failed_before),
                set(),
            )

    def note_gateway_error(self, url: str, now: float) -> tuple[int, float]:
        """How many different URLs have had one since the last good page, and since when.

        A URL that has failed both before and after a good page is at fault itself, and gives 0.
        """
        if hash(url) in self._failed_before:
            return 0, now
        if not self._failing_urls:
            self._failing_urls_since = now
        if len(self._failing_urls) < _MOST_FAILED_URLS:
            self._failing_urls.add(hash(url))
        return len(self._failing_urls), self._failing_urls_since

    def excuses_timeout(self, url: str, began: float, now: float, *, is_alone: bool) -> bool:
        """Whether the whole host was silent during this fetch. Each URL is excused only once."""
        if self.answered_at <= began and not is_alone:
            self._silent_until = now
        if began >= self._silent_until or hash(url) in self._failed_before:
            return False
        self._failed_before.add(hash(url))
        return True

    def note_failed_probe(self, down_since: float, now: float, max_outage: float) -> bool:
        """Schedule the next probe. False if the outage has lasted too long for that."""
        self.down_since = down_since
        self.interval = min(LONGEST_PROBE_INTERVAL, max(FIRST_PROBE_INTERVAL, 2 * self.interval))
        self.next_probe = min(now + self.interval, down_since + max_outage)
        return self.next_probe > now

    def note_unproven_failure(self, verdict: Verdict, began: float, now: float) -> bool:
        """Count a failure of a host with no probe URL. Returns whether to give the host up."""
        self._failing_since = min(self._failing_since, began)
        self._failures += 1
        # Pages that were in flight together count as one refusal.
        if verdict.unreachable and began >= self._refused_at:
            self._refusals, self._refused_at = self._refusals + 1, now
        are_enough = verdict.silent or self._failures >= UNPROVEN_FAILURES
        has_lasted = are_enough and now - self._failing_since >= UNPROVEN_WAIT
        return has_lasted or self._refusals >= UNPROVEN_REFUSALS


@attrs.define(eq=False)
class Host:
    """One host's turns in a run. At most --per-host fetches hold one at a time.

    If the process has several runs, a turn also needs one of the `shared` host.
    """

    name: str
    pacer: Pacer
    slots: trio.Semaphore
    coordinator: Coordinator | None
    shared: "Host | None" = None
    waiters: trio.StrictFIFOLock = attrs.Factory(trio.StrictFIFOLock)
    expected: int = 0  # claims that are about to take a turn
    active: int = 0  # claims being fetched or judged, the expected ones included
    availability: Availability = attrs.Factory(Availability)
    probe_lock: trio.Lock = attrs.Factory(trio.Lock)
    redirects_to_an_outage: int = 0  # of its latest URLs, in a row
    _ended: trio.Event = attrs.Factory(trio.Event)

    def learn(self, verdict: Verdict, began: float) -> None:
        self.pacer.learn(verdict, began, trio.current_time())
        if self.shared is not None:
            if verdict.retry_after and verdict.page and had_credentials(verdict.page):
                pause = min(verdict.retry_after, LONGEST_SHARED_QUOTA_PAUSE)
                verdict = attrs.evolve(verdict, retry_after=pause)
            self.shared.learn(verdict, began)

    def is_ready(self) -> bool:
        """Whether one more claim would get its turn without holding a session idle."""
        now = trio.current_time()
        soon = self.pacer.free_at <= now + LAG and not self.pacer.given_up(now)
        is_being_tried = self.availability.is_down and self.active
        return soon and not (self.pacer.gap and self.expected) and not is_being_tried

    def raise_if_parked(self) -> None:
        if (left := self.availability.next_probe - trio.current_time()) > 0:
            raise HostDown(left)

    @contextmanager
    def working(self) -> Iterator[None]:
        self.active += 1
        try:
            yield
        finally:
            self.active -= 1

    @contextmanager
    def expecting(self) -> Iterator[None]:
        self.expected += 1
        try:
            yield
        finally:
            self.expected -= 1

    async def begin(self) -> float:
        """Wait for a turn, and return when it began."""
        await trio.lowlevel.checkpoint_if_cancelled()
        await acquire(self.waiters)
        try:
            await acquire(self.slots)
            try:
                await self._wait_until_free()
                began = await self.shared.begin() if self.shared else trio.current_time()
            except BaseException:
                self.slots.release()
                raise
            self.pacer.start(began)
            return began
        finally:
            self.waiters.release()

    async def _wait_until_free(self) -> None:
        while True:
            # A Retry-After can delay the turn while we wait, and the end of a page can advance it.
            while trio.current_time() < self.pacer.free_at:
                self._ended = trio.Event()
                with trio.move_on_at(self.pacer.free_at):
                    await self._ended.wait()
            if self.coordinator is not None:
                await self.coordinator.take_turn(self.name, self.pacer.delay)
            if trio.current_time() >= self.pacer.free_at:
                return

    def end(self, began: float) -> None:
        self.pacer.end(began, trio.current_time())
        self.slots.release()
        self._ended.set()
        if self.shared is not None:
            self.shared.end(began)


class Hosts:
    """The hosts that this run has used lately, and their changes since the last commit."""

    def __init__(
        self,
        per_host: int,
        delay: float,
        coordinator: Coordinator | None = None,
        shared: "Hosts | None" = None,
    ) -> None:
        self._shared = shared
        self._coordinator = coordinator
        self._per_host = per_host
        self._delay = delay
        self._hosts: collections.OrderedDict[str, Host] = collections.OrderedDict()
        self._changed: set[Host] = set()
        self._answered: set[Host] = set()
        self._found_down: set[Host] = set()
        self.is_urgent = False  # other workers should learn of a pause or an outage at once

    def __getitem__(self, name: str) -> Host:
        name = name[:LONGEST_HOST]
        if name not in self._hosts:
            self._forget_one()
            slots = trio.Semaphore(self._per_host)
            self._hosts[name] = Host(name, Pacer(self._delay), slots, self._coordinator)
        self._hosts.move_to_end(name)
        host = self._hosts[name]
        if self._shared is not None:
            host.shared = self._shared[name]  # each time, since an idle one may be forgotten
        return host

    def obey_crawl_delay(self, name: str, delay: float) -> None:
        self[name].pacer.delay = max(self._delay, delay)
        if self._shared is not None:
            self._shared.obey_crawl_delay(name, delay)

    def report(self, host: Host) -> None:
        """Send this host's state to the store with the next commit."""
        self._changed.add(host)
        self.is_urgent |= host.pacer.asked_until > trio.current_time()

    def note_answer(self, host: Host, began: float) -> None:
        was_down = host.availability.is_down
        host.availability.note_answer(began)
        if not host.availability.is_down:
            self._answered.add(host)
            self._changed.add(host)
            if was_down:
                self.is_urgent = True
                logger.warning("%s is back.", host.name)

    def note_outage(self, host: Host) -> None:
        host.pacer.pause_until(host.availability.next_probe)
        self._found_down.add(host)
        self._changed.add(host)
        self.is_urgent = True

    def take_reports(self) -> dict[str, HostReport]:
        reports = {host.name: self._report_of(host) for host in self._changed}
        self._changed, self._answered, self._found_down = set(), set(), set()
        self.is_urgent = False
        return reports

    def _report_of(self, host: Host) -> HostReport:
        now, pacer, availability = trio.current_time(), host.pacer, host.availability
        probe_url = availability.probe_url if host in self._answered else None
        since = availability.down_since if host in self._found_down else None
        down_for = None if since is None else now - since
        if pacer.given_up(now):
            return HostReport(0, 0, 0, probe_url, down_for)
        # Claim a little early, to lease a session in time, but not so early that `is_ready` fails.
        pause = max(pacer.free_at - now - LAG / 2, pacer.gap * host.expected, 0)
        if availability.is_down and host.active:
            pause = max(pause, availability.interval)
        gap, asked = max(pacer.gap, availability.interval), max(pacer.asked_until - now, 0)
        return HostReport(gap, pause, asked, probe_url, down_for)

    def _forget_one(self) -> None:
        if len(self._hosts) >= _MOST_HOSTS:
            idle = (
                h
                for h in self._hosts.values()
                if h.slots.value == self._per_host and not (h.expected or h.active)
            )
            if host := next(idle, None):
                del self._hosts[host.name]


class CrawlGate:
    """Makes an attempt's request and redirects wait for their hosts' turns, timeout paused."""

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
        self.timeout = timeout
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
        self.last_turn = None  # if the budget refuses, no host is to blame
        async with self._budget.reserve() if billed else nullcontext(Bill()) as bill:
            bill.free = True  # if it is cancelled before its turn
            await self._take_turn(url)
            bill.free = False
            try:
                is_fixed = self.timeout is not None
                with deadline(self.timeout or timeout, is_fixed=is_fixed) as self._deadline:
                    yield bill
            finally:
                self._deadline = None
                self._end_turn()

    async def check(self, url: str) -> None:
        async with self._lock:
            scope, self.hops = self._deadline, self.hops + 1
            if scope is not None:
                # A redirect is a new request to its host. Pause the timeout while it waits.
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
        # The verdict goes to the last host only, so one that always redirects would never recover.
        if self.last_turn is not None and self.last_turn[0].name != host_of(url):
            host, began = self.last_turn
            host.learn(Verdict(Outcome.OK, status=302), began)
            if self.hops == 1:  # a later URL may hold what an action typed
                host.availability.note_good_answer(self.last_url, is_page=False)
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

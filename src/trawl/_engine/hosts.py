"""Each host's turns, as this process sees them."""

import collections
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import attrs
import trio

from trawl._engine.outages import Availability, HostDown
from trawl._engine.pacer import LAG, Pacer
from trawl._model.task import LONGEST_HOST, HostReport

_REMEMBERED = 10_000

TakeTurn = Callable[[str, float], Awaitable[None]]

logger = logging.getLogger("trawl")


@attrs.define(eq=False)
class Host:
    name: str
    pacer: Pacer
    slots: trio.Semaphore
    take_shared_turn: TakeTurn | None = None
    line: trio.StrictFIFOLock = attrs.Factory(trio.StrictFIFOLock)
    expected: int = 0  # claims on their way to a turn
    active: int = 0  # claims from there to their verdict
    availability: Availability = attrs.Factory(Availability)
    probe_lock: trio.Lock = attrs.Factory(trio.Lock)
    redirects_to_an_outage: int = 0  # of its latest URLs, in a row
    _ended: trio.Event = attrs.Factory(trio.Event)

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
        async with self.line:
            await self.slots.acquire()
            try:
                await self._wait_until_free()
            except BaseException:
                self.slots.release()
                raise
            self.pacer.start(began := trio.current_time())
            return began

    async def _wait_until_free(self) -> None:
        while True:
            # A Retry-After can put the turn off while we wait, and a page's end can hasten it.
            while trio.current_time() < self.pacer.free_at:
                self._ended = trio.Event()
                with trio.move_on_at(self.pacer.free_at):
                    await self._ended.wait()
            if self.take_shared_turn is None:
                return
            if self.pacer.delay:
                await self.take_shared_turn(self.name, self.pacer.delay)
            # A worker that was frozen learns here, and not after the fetch, that its claim lapsed.
            await trio.lowlevel.checkpoint()
            if trio.current_time() >= self.pacer.free_at:
                return

    def end(self, began: float) -> None:
        self.pacer.end(began, trio.current_time())
        self.slots.release()
        self._ended.set()


class Hosts:
    def __init__(self, per_host: int, delay: float, take_turn: TakeTurn | None = None) -> None:
        self._take_turn = take_turn
        self._per_host = per_host
        self._delay = delay
        self._hosts: collections.OrderedDict[str, Host] = collections.OrderedDict()
        self._changed: set[Host] = set()
        self._answered: set[Host] = set()  # these two also since the last report
        self._found_down: set[Host] = set()
        self.is_urgent = False  # a host has asked for a pause, and other workers do not know yet

    def __getitem__(self, name: str) -> Host:
        name = name[:LONGEST_HOST]
        if name not in self._hosts:
            self._forget_one()
            slots = trio.Semaphore(self._per_host)
            self._hosts[name] = Host(name, Pacer(self._delay), slots, self._take_turn)
        self._hosts.move_to_end(name)
        return self._hosts[name]

    def report(self, host: Host) -> None:
        """Have the store told of this host's pace."""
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
        # A little early, to get a session in time; but well within what `is_ready` accepts.
        pause = max(pacer.free_at - now - LAG / 2, pacer.gap * host.expected, 0)
        if availability.is_down and host.active:
            pause = max(pause, availability.interval)
        gap, asked = max(pacer.gap, availability.interval), max(pacer.asked_until - now, 0)
        return HostReport(gap, pause, asked, probe_url, down_for)

    def _forget_one(self) -> None:
        if len(self._hosts) >= _REMEMBERED:
            idle = (
                h
                for h in self._hosts.values()
                if h.slots.value == self._per_host and not (h.expected or h.active)
            )
            if host := next(idle, None):
                del self._hosts[host.name]

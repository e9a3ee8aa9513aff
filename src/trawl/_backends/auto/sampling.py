"""Waiting for samples: for those that are running, and for the next one of a page's group."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import attrs
import trio

from trawl._backends.auto.comparison import Trait


class RunningSamples:
    """A template's samples that are being loaded in full, with the traits of each."""

    def __init__(self) -> None:
        self._ends: dict[trio.Event, frozenset[Trait]] = {}

    @property
    def count(self) -> int:
        return len(self._ends)

    def have(self, traits: set[Trait]) -> bool:
        return bool(self._ends) and not traits.difference(*self._ends.values())

    @contextmanager
    def one(self, traits: frozenset[Trait]) -> Iterator[None]:
        end = trio.Event()
        self._ends[end] = traits
        try:
            yield
        finally:
            del self._ends[end]
            end.set()

    async def wait(self) -> None:
        """For those that are running now."""
        for end in list(self._ends):
            await end.wait()


class SampleBatch:
    """Pages that one sample can vouch for, numbered as they come.

    A sample that agrees passes the pages up to itself, since the site had not changed by then. One
    that differs fails all that have come.
    """

    def __init__(self) -> None:
        self._count = self._passed = self._failed = 0
        self._waiting: dict[int, trio.Event] = {}
        self._sample: int | None = None  # the waiting page that was made the sample

    def next_number(self) -> int:
        self._count += 1
        return self._count

    def verdict(self, number: int) -> bool | None:
        return False if number <= self._failed else True if number <= self._passed else None

    def pass_up_to(self, number: int) -> None:
        self._passed = max(self._passed, number)
        self._wake_judged()

    def fail_all(self) -> None:
        self._failed = self._count
        self._wake_judged()

    def hurry(self) -> None:
        if self._sample is None and self._waiting:
            self._sample = max(self._waiting)
            self._waiting.pop(self._sample).set()

    async def wait(self, number: int) -> None:
        """Until that page is judged, or is to be the sample."""
        if self.verdict(number) is None:
            woken = self._waiting[number] = trio.Event()
            try:
                await woken.wait()
            finally:
                self._waiting.pop(number, None)  # a wait that was woken is never cancelled

    async def passes(self, number: int, sample: Callable[[], Awaitable[object]]) -> bool:
        try:
            if self.verdict(number) is None:
                await sample()
        finally:
            self._sample = None if self._sample == number else self._sample
            if self.verdict(number) is None:  # the full load failed, and so vouches for nothing
                self.fail_all()
        return bool(self.verdict(number))

    def _wake_judged(self) -> None:
        for number in [number for number in self._waiting if self.verdict(number) is not None]:
            self._waiting.pop(number).set()


@attrs.frozen
class BatchCheck:
    """A page's PendingCheck. `sample` loads that page in full, and judges the batch by it."""

    _batch: SampleBatch
    _number: int
    _sample: Callable[[], Awaitable[object]]
    _on_pass: Callable[[], None]

    def hurry(self) -> None:
        self._batch.hurry()

    async def wait(self) -> None:
        await self._batch.wait(self._number)

    async def passes(self) -> bool:
        if passed := await self._batch.passes(self._number, self._sample):
            self._on_pass()
        return passed

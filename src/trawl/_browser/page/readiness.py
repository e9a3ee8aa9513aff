"""How long to wait for a page, by what it shows and what earlier pages taught. No I/O."""

import enum
import math
import re
from collections.abc import Iterator

import attrs

from trawl._browser.page.appearance import Activity, Look, Stage
from trawl._browser.page.traffic import Call, Traffic
from trawl._content.urls import origin_of

_GROWTH = 8  # characters; a clock or a counter changes by less
_AFTER_A_FAILURE = 4.0  # for the page to try again by itself
_LONGEST_GROWTH = (math.inf, 12.0, 5.0, 5.0)  # by Stage, since a live feed never stops growing
_MOST_LESSONS = 10_000
_ENOUGH_IN_VAIN = 2  # pages
_TRUST = 3  # that many more, for what has paid off before
_MOST_SKIPS = 100
_IDS = re.compile(r"\b[\da-f-]*\d[\da-f-]*\b")


class ContentSource(enum.Enum):
    """Where more content may come from. The value is the seconds to wait for it at each Stage."""

    OWN_CALL = (math.inf, math.inf, math.inf, 6.0)
    OTHER_SITE = (math.inf, math.inf, 6.0, 3.0)  # also a socket or worker that has yet to answer
    BACKGROUND_CALL = (math.inf, 10.0, 6.0, 1.0)  # a long poll or a stream, by the look of it
    SOCKET = (math.inf, 10.0, 3.0, 3.0)  # that has answered
    WORKER = (math.inf, 10.0, 3.0, 0.5)  # that has answered
    CONTENT_CHANNEL = (math.inf, math.inf, 3.0, 3.0)  # it may pause between a page's parts
    CHANGES = (15.0, 10.0, 5.0, 5.0)
    FRAME = (10.0, 10.0, 1.0, 0.6)
    TIMER = (15.0, 10.0, 0.0, 0.0)  # also calls that repeat, and a hidden frame
    UNKNOWN = (1.0, 1.0, 0.0, 0.0)  # such as IndexedDB or WebAssembly


_RETRIES = (ContentSource.TIMER, ContentSource.FRAME, ContentSource.SOCKET, ContentSource.WORKER)
_ONCE_IN_VAIN = (math.inf, 3.0, 0.5, 0.2)  # the most to wait for what earlier pages never got


@attrs.define
class _Lesson:
    in_vain: int = 0  # pages in a row; below zero once the wait has paid off
    skips: int = 0


class Lessons:
    """What earlier pages waited for in vain. A renderer's sessions share it."""

    def __init__(self) -> None:
        self._lessons: dict[str, _Lesson] = {}

    def is_futile(self, key: str) -> bool:
        """Ask once for a page. Now and then it is False, in case the site has changed."""
        lesson = self._lessons.get(key)
        if lesson is None or lesson.in_vain < _ENOUGH_IN_VAIN:
            return False
        lesson.skips = (lesson.skips + 1) % min(4**lesson.in_vain, _MOST_SKIPS)
        return lesson.skips > 0

    def was_in_vain(self, key: str) -> None:
        lesson = self._lesson(key)
        lesson.in_vain = min(lesson.in_vain + 1, 4)

    def paid_off(self, key: str) -> None:
        self._lesson(key).in_vain = -_TRUST

    def _lesson(self, key: str) -> _Lesson:
        lesson = self._lessons[key] = self._lessons.pop(key, _Lesson())
        if len(self._lessons) > _MOST_LESSONS:
            del self._lessons[next(iter(self._lessons))]
        return lesson


@attrs.frozen
class Pending:
    """Something that may still bring content."""

    source: ContentSource
    name: str
    since: float
    key: str  # the same on the site's other pages
    call: Call | None = None


class Readiness:
    """Decides how long one document is waited for, through all of its actions."""

    def __init__(self, traffic: Traffic, lessons: Lessons, *, succeeded: bool) -> None:
        self._traffic = traffic
        self._lessons = lessons
        self._succeeded = succeeded
        self._origin = origin_of(traffic.url)
        self.look: Look | None = None  # None unless the page was waited for
        self.activity = Activity()
        self._began = self._looked = -math.inf  # when the latest wait began, and its latest look
        self._grew = self._advanced = -math.inf  # when `_largest` and `_furthest` last rose
        self._largest = -math.inf
        self._furthest = Stage.EMPTY
        self._futile: dict[str, bool] = {}  # by key
        self._awaited: dict[str, float] = {}  # by key, the page's size when the wait for it began
        self._given_up: set[str] = set()

    @property
    def stage(self) -> Stage:
        return self.look.stage if self.look and self._succeeded else Stage.FINISHED

    @property
    def _progressed(self) -> float:
        latest = max(self._began, self._advanced) + _LONGEST_GROWTH[self.stage]
        return min(max(self._began, self._traffic.progressed), latest)

    def begin(self, now: float) -> None:
        self._began = now
        self._awaited.clear()

    def see(self, look: Look, activity: Activity, now: float) -> None:
        self.look, self.activity, self._looked = look, activity, now
        if self.stage > self._furthest:
            self._furthest, self._advanced = self.stage, now
        if look.size > self._largest + _GROWTH:
            self._largest = look.size
            self._grew = self._traffic.progressed = now

    def calls_hold_until(self) -> float:
        """Until when the open calls hold the page, whatever it shows."""
        counted = (self._pending_call(call) for call in self._traffic.open if call.counts)
        return max((self._end_of(one, Stage.FINISHED) for one in counted), default=-math.inf)

    def hold(self, now: float) -> Pending | None:
        """What to go on waiting for, after the latest look."""
        ends = {one: self._end_of(one, self.stage) for one in self._pending(now)}
        holding = [one for one, end in ends.items() if end > now]
        for one in holding:
            self._awaited.setdefault(one.key, self._largest)
            if one.call is not None:
                one.call.counts = True
        return max(holding, key=ends.__getitem__, default=None)

    def finish(self, now: float) -> None:
        """Note what the wait was good for, for later actions and for the site's other pages."""
        for call in self._traffic.calls:
            if call.ended is not None and not call.is_long_poll:
                self._lessons.paid_off(self._key_of(call))
        in_vain = {self._key_of(call) for call in self._traffic.calls if call.is_long_poll}
        for one in self._pending(now):
            if one.call is not None:
                in_vain |= {one.key} if one.call.counts else set()
            elif self._awaited.get(one.key) == self._largest:
                in_vain.add(one.key)
        for key in self._awaited.keys() - in_vain:
            self._lessons.paid_off(key)
        for key in in_vain - self._given_up:
            if not self._is_futile(key):
                self._lessons.was_in_vain(key)
        self._given_up |= in_vain

    def _is_futile(self, key: str) -> bool:
        if key not in self._futile:
            self._futile[key] = self._lessons.is_futile(key)
        return self._futile[key]

    def _end_of(self, pending: Pending, stage: Stage) -> float:
        seconds = pending.source.value[stage]
        is_needed = pending.source is ContentSource.CONTENT_CHANNEL and stage >= Stage.GAP
        if seconds and not is_needed and self._is_futile(pending.key):
            seconds = min(seconds, _ONCE_IN_VAIN[stage])
        if pending.call is None and pending.key in self._given_up:
            seconds = 0
        elif seconds and pending.source in _RETRIES and self._has_lost_a_call():
            seconds = min(seconds, _AFTER_A_FAILURE)
        return pending.since + seconds

    def _has_lost_a_call(self) -> bool:
        return any(call.is_own and call.is_lost for call in self._traffic.failed)

    def _pending(self, now: float) -> Iterator[Pending]:
        look, activity, traffic = self.look or Look(), self.activity, self._traffic
        progressed = self._progressed

        def pending(source: ContentSource, name: str, since: float = progressed) -> Pending:
            key = f"{self._origin} {source.name} {_IDS.sub('', name)} {look.placeholder}"
            return Pending(source, name, since, key)

        yield from (self._pending_call(call) for call in traffic.open if self._is_needed(call))
        if any(call.is_repeat and call.is_background and not call.is_ping for call in traffic.open):
            yield pending(ContentSource.BACKGROUND_CALL, "the next answer to a long poll")
        for channel in activity.channels:
            if channel.has_failed:
                continue
            if channel.has_brought_text:
                yield pending(ContentSource.CONTENT_CHANNEL, f"the {channel.name}")
            if channel.silence is None:
                source = ContentSource.WORKER if channel.kind == "worker" else ContentSource.SOCKET
                yield pending(source, f"the {channel.name}")
            else:
                since = self._looked - channel.silence
                yield pending(ContentSource.OTHER_SITE, f"the {channel.name}", since)
        if not activity.is_quiet:
            ends = (call.ended for call in traffic.calls if call.ended and not call.ordinal)
            since = min(progressed, max(self._began, *ends, -math.inf))
            yield pending(ContentSource.CHANGES, "the page to stop changing", since)
        if look.has_scripted_frames:
            yield pending(ContentSource.FRAME, "the scripts of a frame")
        if activity.has_timers:
            yield pending(ContentSource.TIMER, "a timer")
        if activity.has_frames:
            yield pending(ContentSource.TIMER, "a message from a frame")
        if any(call.is_repeat and now - (call.ended or now) < 1 for call in traffic.latest):
            yield pending(ContentSource.TIMER, "calls that repeat")
        has_thrown = not all(error.was_handled for error in activity.errors)
        if look.has_scripts and not (has_thrown or traffic.failed):
            yield pending(ContentSource.UNKNOWN, "the page's scripts")

    def _is_needed(self, call: Call) -> bool:
        if call.counts:
            return True
        if not call.is_repeat:
            return self.stage <= Stage.PLACEHOLDER
        # A list that loads page after page, or one query after another.
        is_growing = self._grew > call.previous_started
        return is_growing and call.is_own and not (call.is_background or call.is_long_poll)

    def _pending_call(self, call: Call) -> Pending:
        since = call.started
        source = ContentSource.OWN_CALL if call.is_own else ContentSource.OTHER_SITE
        if call.is_background:
            source = ContentSource.BACKGROUND_CALL
        elif call.answered is not None and call.is_stream:
            source, since = ContentSource.BACKGROUND_CALL, max(call.answered, self._progressed)
        return Pending(source, f"{call.method} {call.name}", since, self._key_of(call), call)

    def _key_of(self, call: Call) -> str:
        # A long poll's first answer often comes at once.
        return f"{self._origin} {call.method} {_IDS.sub('', call.name)} {min(call.ordinal, 3)}"

"""When a host may next be asked. No I/O."""

import math

import attrs

from trawl._engine.verdicts import Verdict
from trawl._model.task import LONGEST_PAUSE

# A request reaches the server some time after its start. Until it has ended, the gap is
# counted from this much later, so that the server never sees two starts too close together.
LAG = 0.3
FIRST_PENALTY = 0.25
LONGEST_PENALTY = 10.0
RECOVERY = 0.8


@attrs.define
class Pacer:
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
        """How this host's URLs end, unasked, if it has been given up."""
        return self._given_up[0] if self._given_up and now < self._given_up[1] else None

    def learn(self, verdict: Verdict, started: float, now: float) -> None:
        # Pages that were in flight together tell of one event, and count once.
        news = started >= self._slowed_at
        if verdict.throttled or verdict.unreachable:
            if news:
                self.penalty = min(LONGEST_PENALTY, max(FIRST_PENALTY, self.penalty * 2))
                self._slowed_at = now
            self._pause(verdict, now)
        elif verdict.status is not None and news:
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

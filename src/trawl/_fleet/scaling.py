"""How many workers a job should have. No I/O."""

import math
import re
from fractions import Fraction

import attrs

# A node takes minutes to start, so some workers are asked for before the queue can use them.
WARM_UP_MARGIN = Fraction(1, 5)
# For the same reason, none is let go during a lull shorter than this.
PATIENCE = 60.0


@attrs.frozen
class Bounds:
    fewest: int
    most: int


def bounds(value: object) -> Bounds:
    if isinstance(value, Bounds):
        return value
    if found := re.fullmatch(r"(?:([0-9]{1,6}):)?([0-9]{1,6})", str(value).strip()):
        fewest, most = int(found[1] or found[2]), int(found[2])
        if most >= max(fewest, 1):
            return Bounds(fewest, most)
    raise ValueError("MIN:MAX, such as 1:20, or one number above 0")


@attrs.define
class Scaler:
    bounds: Bounds
    sessions_each: int
    _last_needed: dict[int, float] = attrs.field(factory=dict, init=False)

    def decide(self, usable_sessions: int, now: float) -> int:
        """The number of workers. It is never 0, since only a worker can end a job."""
        needed = math.ceil(usable_sessions * (1 + WARM_UP_MARGIN) / self.sessions_each)
        self._last_needed[min(max(needed, self.bounds.fewest, 1), self.bounds.most)] = now
        return max(count for count, at in self._last_needed.items() if now - at < PATIENCE)

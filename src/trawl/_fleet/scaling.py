"""A fleet's settings, how many workers it should have, and how large each is. No I/O."""

import math
import re
from fractions import Fraction

import attrs

from trawl._config.option import option
from trawl._model import parsing
from trawl.capacity import Inputs

# A node takes minutes to start, so some workers are asked for before the queue can use them.
WARM_UP_MARGIN = Fraction(1, 5)
# For the same reason, none is stopped until it has been spare for this long.
SCALE_DOWN_DELAY = 60.0
# The planner's inputs that size a worker.
PAGE_FIGURES = ("seconds_per_page", "cpu_seconds_per_page", "session_ram_mb")
SESSIONS_PER_CORE = 4  # if a page's CPU time is unknown
# The actor, the worker and a browser with no page.
FIXED_RAM_MB = 400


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
    """Decides the number of workers: it grows at once, and shrinks after a delay."""

    bounds: Bounds
    sessions_each: int
    _last_needed: dict[int, float] = attrs.field(factory=dict, init=False)

    def decide(self, usable_sessions: int, now: float) -> int:
        """The number of workers. It is never 0, since only a worker can end a job."""
        needed = math.ceil(usable_sessions * (1 + WARM_UP_MARGIN) / self.sessions_each)
        self._last_needed[min(max(needed, self.bounds.fewest, 1), self.bounds.most)] = now
        return max(count for count, at in self._last_needed.items() if now - at < SCALE_DOWN_DELAY)


# fmt: off


@attrs.frozen(kw_only=True)
class FleetSettings:
    workers: Bounds | None = option(  # noqa: RUF009
        None, bounds, "Fleet", metavar="MIN:MAX",
        help="The fewest and the most workers.")
    concurrency: int = option(
        8, parsing.whole(1), "Fleet", metavar="N", short="-c",
        help="Sessions for each worker. Default: 8.")
    address: str | None = option(
        None, parsing.text, "Fleet", metavar="HOST:PORT",
        help="The Ray cluster's head node. Default: RAY_ADDRESS, else this machine's cluster.")


# fmt: on
@attrs.frozen
class WorkerSize:
    cores: float
    memory: int  # bytes


def size_of(sessions: int, pages: Inputs) -> WorkerSize:
    """The smallest node on which the planner would put so many sessions."""
    cores = sessions / SESSIONS_PER_CORE
    if pages.cpu_seconds_per_page is not None:
        cores = sessions * pages.cpu_seconds_per_page / pages.seconds_per_page
    return WorkerSize(
        cores=math.ceil(round(cores * 100, 6)) / 100,
        memory=math.ceil(FIXED_RAM_MB + sessions * pages.session_ram_mb) * 2**20,
    )

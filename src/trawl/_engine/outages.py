"""Whether a host is down, and for how long to wait for it. No I/O.

A failure alone does not tell a host that is down from a URL that always fails. So the host is then
probed with a URL that it has answered before, and it is down only if that fails too.
"""

import math

import attrs

from trawl._model.errors import Reason, RenderError
from trawl._model.task import LONGEST_PROBE_URL

FIRST_INTERVAL = 1.0
LONGEST_INTERVAL = 30.0

# A host that has never given a good answer cannot be probed. It is given up after so many
# refusals, which take about 4 s, or once its pages have done nothing but fail for this long.
REFUSALS = 5
UNPROVEN_WAIT = 20.0
UNPROVEN_FAILURES = 4  # twice as many if robots.txt has come, as a few URLs may always hang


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
    down_since: float | None = None
    interval: float = 0.0  # between two probes, while it is down
    next_probe: float = -math.inf
    answered_at: float = -math.inf
    _failing_since: float = math.inf
    _failures: int = 0
    _refusals: int = 0
    _refused_at: float = -math.inf

    @property
    def is_down(self) -> bool:
        return self.down_since is not None

    def note_answer(self, began: float) -> None:
        self.answered_at = max(self.answered_at, began)
        if self.down_since is None or began >= self.down_since:
            self.down_since, self.interval, self.next_probe = None, 0.0, -math.inf
            self._failing_since, self._failures, self._refusals = math.inf, 0, 0

    def offer_probe_url(self, url: str, *, is_page: bool) -> None:
        """A page is the best probe: a web server can send files and 404s while its app is down."""
        if (is_page or self.probe_url is None) and len(url) <= LONGEST_PROBE_URL:
            self.probe_url = url

    def note_failed_probe(self, down_since: float, now: float, max_outage: float) -> bool:
        """Schedule the next probe. False if the outage has lasted too long for that."""
        self.down_since = down_since
        self.interval = min(LONGEST_INTERVAL, max(FIRST_INTERVAL, 2 * self.interval))
        self.next_probe = min(now + self.interval, down_since + max_outage)
        return self.next_probe > now

    def note_unproven_failure(self, began: float, now: float, *, refused: bool) -> bool:
        """For a host with no probe URL. Returns whether to give it up."""
        self._failing_since = min(self._failing_since, began)
        self._failures += 1
        # Pages that were in flight together tell of one refusal.
        if refused and began >= self._refused_at:
            self._refusals, self._refused_at = self._refusals + 1, now
        enough = UNPROVEN_FAILURES * (2 if self.has_robots else 1)
        has_lasted = self._failures >= enough and now - self._failing_since >= UNPROVEN_WAIT
        return has_lasted or self._refusals >= REFUSALS

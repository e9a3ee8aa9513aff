"""Taking a host's turn in a shared job, so that its delay holds among all workers."""

import trio

from trawl._engine.gathering import Gathered
from trawl._engine.pacer import LAG
from trawl._store.job import Job

_LEAST_SLACK = 0.1
_MOST_SLACK = 5.0


class Turns:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._slack = _LEAST_SLACK  # how long after it was asked for a turn may still be used
        self._ask = Gathered(self._ask_for_all)

    async def take(self, host: str, delay: float) -> None:
        """Returns when a fetch may start, which it must do at once."""
        while True:
            waits, good_until = await self._ask(host, delay)
            if host in waits:
                await trio.sleep(max(0.0, waits[host]))
            elif trio.current_time() <= good_until:
                return

    async def _ask_for_all(self, delays: dict[str, float]) -> tuple[dict[str, float], float]:
        slack = self._slack
        gaps = {host: slack + LAG + delay for host, delay in delays.items()}
        waits, asked_at = await self._job.take_turns(gaps)
        took = trio.current_time() - asked_at
        self._slack = min(_MOST_SLACK, max(_LEAST_SLACK, 3 * took, slack / 2))
        return waits, asked_at + slack

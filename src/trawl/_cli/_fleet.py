"""Seeing a fleet through: signals, a line for each change, and the exit status."""

import signal
from collections.abc import AsyncIterator, Mapping

import trio

from trawl._cli import INTERRUPTED
from trawl._cli._summary import count, job_rows
from trawl._cli._terminal import say, showing_the_log
from trawl._content.text import printable
from trawl._fleet.fleet import Fleet, Roll, open_fleet
from trawl._model.nurseries import open_background


async def see_through(job: str, trial: str | None, options: Mapping[str, object]) -> int:
    async with open_fleet(job, trial, options) as fleet:
        size = fleet.size
        say(f"Each worker asks Ray for {size.cores:g} CPU and {size.memory / 2**30:.1f} GB.")
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals, showing_the_log():
            async with open_background() as nursery:
                nursery.start_soon(_obey, signals, fleet, nursery.cancel_scope)
                await fleet.run(_show)
        if not fleet.is_complete:
            say("The job is kept. To go on with it, run the same command again.")
            return INTERRUPTED
        say(f"{printable(fleet.job.name)} is done.")
        for row in job_rows(await fleet.job.statistics()):
            say(row)
        return 0


def _show(roll: Roll) -> None:
    waiting = f", {roll.waiting:,} waiting for a node" if roll.waiting else ""
    usable = count(roll.usable_sessions, "session")
    say(f"{count(roll.working, 'worker')} running{waiting}. The queue can use {usable}.")


async def _obey(signals: AsyncIterator[int], fleet: Fleet, scope: trio.CancelScope) -> None:
    await anext(signals)
    say("Stopping once the pages in flight are done. Interrupt again to stop at once.")
    fleet.stop()
    await anext(signals)
    scope.cancel()

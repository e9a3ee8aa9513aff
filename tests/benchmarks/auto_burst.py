"""What overflow does for a burst: `python -m tests.benchmarks.auto_burst`.

The real AutoRenderer and budget, on trio's virtual clock, between backends that only take time.
"""

import random
from contextlib import nullcontext

import attrs
import click
import trio
import trio.testing

import trawl
from trawl._backends.auto.renderer import AutoRenderer, ManagedFallback
from trawl._config.settings import RendererSettings
from trawl._model.renderer import Budget

SESSIONS, LOCAL_SECONDS = 10, 2.0  # 5 pages a second
CALLS, MANAGED_SECONDS = 60, 4.0
AVERAGE = 4.0  # pages a second
LOAD = ((120, AVERAGE), (60, 3 * AVERAGE), (240, AVERAGE))  # for so many seconds, this rate
OVERFLOW_AFTER = 2.0


class Simulated:
    capabilities = frozenset(trawl.Capability)

    def __init__(self, name, concurrency, seconds, started, budget=None):
        self.concurrency = concurrency
        self._name, self._seconds, self._started, self._budget = name, seconds, started, budget
        self._slots = trio.Semaphore(concurrency)

    async def render(self, request, gate):
        async with self._slots, self._budget.reserve() if self._budget else nullcontext():
            self._started[request.url] = trio.current_time()
            await trio.sleep(self._seconds)
        return trawl.Page(url=request.url, backend=self._name)

    def statistics(self):
        return trawl.RendererStatistics()


@attrs.frozen
class Figures:
    waits: list  # in order of length
    billed: int

    def wait(self, share):
        return self.waits[round(share * (len(self.waits) - 1))]


async def simulate(cap):
    """With no `cap`, nothing overflows."""
    arrived, started, chance = {}, {}, random.Random(0)
    budget = Budget(cap)
    local = Simulated("local", SESSIONS, LOCAL_SECONDS, started)
    managed = Simulated("managed", CALLS, MANAGED_SECONDS, started, budget)
    paid = None if cap is None else ManagedFallback(managed, lambda _: True, is_remote=False)
    auto = AutoRenderer(RendererSettings(overflow_after=OVERFLOW_AFTER), None, local, paid)
    async with trio.open_nursery() as nursery:
        for seconds, rate in LOAD:
            until = trio.current_time() + seconds
            while trio.current_time() < until:
                await trio.sleep(chance.expovariate(rate))
                url = f"http://shop.invalid/#/{len(arrived)}"  # a route, which needs a browser
                arrived[url] = trio.current_time()
                nursery.start_soon(auto.render, trawl.Request(url))
    return Figures(sorted(started[url] - arrived[url] for url in arrived), budget.used)


def figures_for(cap):
    return trio.run(simulate, cap, clock=trio.testing.MockClock(autojump_threshold=0))


@click.command()
def main():
    """Exits with 1 if overflow passes its cap, or an ample one fails to hold the wait down."""
    click.echo("| --max-managed | Pages | Billed | Median wait | 95th percentile | Longest |")
    click.echo("|--:|--:|--:|--:|--:|--:|")
    for cap in (None, 200, 1000):
        run = figures_for(cap)
        waits = " | ".join(f"{run.wait(share):.1f} s" for share in (0.5, 0.95, 1))
        click.echo(f"| {cap or 'none'} | {len(run.waits):,} | {run.billed} | {waits} |")
        if run.billed > (cap or 0):
            raise click.ClickException("The cap was passed.")
    if run.wait(1) > OVERFLOW_AFTER + 0.01:
        raise click.ClickException("A page waited longer than --overflow-after.")


if __name__ == "__main__":
    main()

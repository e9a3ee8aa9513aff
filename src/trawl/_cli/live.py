"""The live display, for a terminal."""

import collections
import sys
from collections.abc import Callable

import trio
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from trawl._cli.terminal import COLOURS, SCREEN_LOCK
from trawl._model.statistics import CrawlStatistics
from trawl._report.formatting import duration

_INTERVAL = 0.25
_RATE_WINDOW = 20.0


def _frame(crawl: CrawlStatistics, rate: float) -> RenderableType:
    total = crawl.done + crawl.pending
    left = f"{duration(crawl.pending / rate)} left" if rate else "starting"
    progress = Table.grid(padding=(0, 2))
    progress.add_row(
        ProgressBar(total=total or None, completed=crawl.done, width=24),
        Text(f"{crawl.done:,}/{total:,}  {rate:,.1f} a second  {left}"),
    )
    counts = [
        Text(f"{name} {n:,}", COLOURS[name] if n else "dim") for name, n in crawl.outcomes.items()
    ]
    if pool := crawl.renderer.pool:
        counts.append(Text(f"sessions {pool.in_use}/{pool.ceiling}"))
    return Group(progress, Text("  ").join(counts))


async def display(statistics: Callable[[], CrawlStatistics | None]) -> None:
    history: collections.deque[tuple[float, int]] = collections.deque(
        maxlen=int(_RATE_WINDOW / _INTERVAL)
    )
    with Live(
        console=Console(file=sys.stderr),
        auto_refresh=False,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as live:
        while True:
            if crawl := statistics():
                history.append((crawl.elapsed, crawl.done))
                seconds, pages = crawl.elapsed - history[0][0], crawl.done - history[0][1]
                with SCREEN_LOCK:
                    live.update(_frame(crawl, pages / seconds if seconds else 0.0), refresh=True)
            await trio.sleep(_INTERVAL)

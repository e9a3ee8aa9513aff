"""Watching the machine, and moving a pool's ceiling to suit it."""

import logging
import math

import psutil
import trio

from trawl._browser import health, machine
from trawl._browser.browsers import Browsers
from trawl._browser.ceiling import HIGH_WATER, Fitted, Fixed, Reading
from trawl._browser.session import Session
from trawl._pool import Pool

MEMORY_INTERVAL = 2.0  # it is dear to measure

logger = logging.getLogger("trawl")


async def govern(pool: Pool[Session], rule: Fixed | Fitted, budget: int, *sets: Browsers) -> None:
    cores, busy, at = machine.cores(), machine.busy_seconds(), trio.current_time()
    memory, measured_at = 0, -math.inf
    while True:
        await trio.sleep(rule.interval)
        if trio.current_time() - measured_at >= MEMORY_INTERVAL:
            measured_at = trio.current_time()
            processes = [psutil.Process(), *(one for each in sets for one in each.processes())]
            memory = await trio.to_thread.run_sync(health.memory_used, processes, budget)
        was_busy, before, busy, at = busy, at, machine.busy_seconds(), trio.current_time()
        now = pool.statistics()
        reading = Reading(
            at=at,
            ceiling=now.ceiling,
            live=now.live,
            in_use=now.in_use,
            cpu=(busy - was_busy) / (at - before) / cores,
            memory=memory,
            free_memory=psutil.virtual_memory().available,
        )
        ceiling = rule.next(reading)
        if ceiling < now.ceiling and memory > budget * HIGH_WATER:
            message = "Memory is short (%d of %d MB): going on with %d sessions."
            logger.warning(message, memory >> 20, budget >> 20, ceiling)
        await pool.resize(ceiling)

"""What a worker asks Ray for. No I/O."""

import math

import attrs

from trawl.capacity import Inputs

SESSIONS_PER_CORE = 4  # with no CPU time to go by
# The actor, the worker and a browser with no page.
FIXED_RAM_MB = 400


@attrs.frozen
class Size:
    cores: float
    memory: int  # bytes


def size_of(sessions: int, pages: Inputs) -> Size:
    """The smallest node on which the planner would put so many sessions."""
    cores = sessions / SESSIONS_PER_CORE
    if pages.cpu_seconds_per_page is not None:
        cores = sessions * pages.cpu_seconds_per_page / pages.seconds_per_page
    return Size(
        cores=math.ceil(round(cores * 100, 6)) / 100,
        memory=math.ceil(FIXED_RAM_MB + sessions * pages.session_ram_mb) * 2**20,
    )

"""The flags of `trawl fleet`."""

import attrs

from trawl._config.option import option
from trawl._fleet.scaling import Bounds, bounds
from trawl._model import parsing

# Those of the planner's inputs that size a worker.
PAGE_FIGURES = ("seconds_per_page", "cpu_seconds_per_page", "session_ram_mb")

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

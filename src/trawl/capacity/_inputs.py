"""What a plan is made from. Each field is also a flag of `trawl plan`."""

import attrs

from trawl._config.option import option
from trawl._model.errors import SetupError
from trawl.capacity import _numbers

# fmt: off


@attrs.frozen(kw_only=True)
class Inputs:
    """The load, the pages and the nodes. What is impossible raises `SetupError`."""

    pages_per_day: int | None = option(
        None, _numbers.count, "Load", metavar="N",
        help="Good pages on a mean day, such as 1M, 250k or 1,000,000.")
    sessions: int | None = option(
        None, _numbers.count, "Load", metavar="N",
        help="Sessions in the whole fleet.")
    peak_ratio: float = option(
        1.0, _numbers.at_least(1), "Load", metavar="X",
        help="The peak rate, as a multiple of the mean. Default: 1.")
    seconds_per_page: float = option(
        5.0, _numbers.positive, "Pages", metavar="S",
        help="How long an attempt holds a session, given CPU to spare. Default: 5.")
    cpu_seconds_per_page: float | None = option(
        None, _numbers.positive, "Pages", metavar="S",
        help="The CPU time of an attempt.")
    session_ram_mb: float = option(
        250.0, _numbers.memory, "Pages", metavar="MB",
        help="The memory of a session. Default: 250.")
    failure_rate: float = option(
        0.0, _numbers.share, "Pages", metavar="P",
        help="The share of attempts that fail, such as 0.05 or 5%. Default: 0.")
    node_ram_gb: float = option(
        32.0, _numbers.memory, "Nodes", metavar="GB",
        help="A node's memory. Default: 32.")
    node_reserve_gb: float = option(
        4.0, _numbers.reserve, "Nodes", metavar="GB",
        help="The part of it that sessions do not get. Default: 4.")
    node_cores: float | None = option(
        None, _numbers.positive, "Nodes", metavar="N",
        help="A node's cores.")
    sessions_per_node: int = option(
        100, _numbers.count, "Nodes", metavar="N",
        help="The most sessions that you would run on a node. Default: 100.")
    delay: float = option(
        0.0, _numbers.at_least(0), "Politeness", metavar="S",
        help="The least time between two starts on one host.")
    per_host: int | None = option(
        None, _numbers.count, "Politeness", metavar="N",
        help="Pages at once on one host.")
    hosts: int = option(
        1, _numbers.count, "Politeness", metavar="N",
        help="How many hosts share the load, for --delay and --per-host. Default: 1.")

    def __attrs_post_init__(self) -> None:
        if self.node_reserve_gb >= self.node_ram_gb:
            raise SetupError(
                f"--node-reserve-gb ({self.node_reserve_gb:g}) leaves nothing of --node-ram-gb "
                f"({self.node_ram_gb:g}) for sessions. Lower the one or raise the other."
            )
        if self.hosts > 1 and not (self.delay or self.per_host):
            raise SetupError("--hosts limits nothing by itself; add --delay or --per-host.")

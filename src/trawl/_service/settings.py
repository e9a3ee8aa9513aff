"""What the operator of a service sets, and the limits that are fixed."""

from pathlib import Path

import attrs

from trawl._config.option import option
from trawl._model import parsing

KEY_VARIABLE = "TRAWL_API_KEY"

MAX_BODY_SIZE = 2 * 2**20
MAX_URL_LENGTH = 8192
MAX_BATCH_URLS = 10_000
MAX_PAGES = 100_000  # of one crawl or map
MAX_PATTERNS = 100  # in each list of patterns or selectors
MAX_PATTERN_LENGTH = 1000
MAX_ACTIONS = 50
MAX_WAIT = 60  # seconds, of all of a page's waits together
MAX_TIMEOUT = 300
MAX_RUNNING_JOBS = 16
MAX_CONNECTIONS = 1000
CLIENT_TIMEOUT = 10.0  # to send a request's head, to send its body, or to read on
DRAIN_TIMEOUT = 20.0  # well within the 30 s that Kubernetes allows


def _port(value: object) -> int:
    if (port := parsing.whole(0)(value)) > 65535:
        raise ValueError("a port, from 0 to 65535")
    return port


# fmt: off


@attrs.frozen(kw_only=True)
class ServiceSettings:
    host: str = option(
        "127.0.0.1", parsing.text, "Service", metavar="ADDRESS",
        help=f"Listen here. Default: 127.0.0.1. Any but loopback needs a key in {KEY_VARIABLE}.")
    port: int = option(
        3002, _port, "Service", metavar="N",
        help="Listen on this port, or with 0 on any free one. Default: 3002.")
    allow_private: bool = option(
        False, parsing.switch, "Service",
        help="Let callers reach loopback and private networks.")
    jobs: Path = option(  # noqa: RUF009
        Path("trawl-jobs"), parsing.path, "Service", metavar="DIR",
        help="Keep crawls and batches in this folder. Default: trawl-jobs.")
    expire_after: float = option(
        86_400.0, parsing.positive, "Service", metavar="S",
        help="Delete a job this long after it has ended. Default: 86400, a day.")
    max_queue: int = option(
        200, parsing.whole(1), "Service", metavar="N",
        help="Answer 429 beyond this many open scrapes and maps. Default: 200.")
    max_jobs: int = option(
        100, parsing.whole(1), "Service", metavar="N",
        help="Answer 429 beyond this many unfinished crawls and batches. Default: 100.")

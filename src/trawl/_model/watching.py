"""The settings by which an operator watches a run. A job does not store them."""

import enum
import re
from typing import NamedTuple

import attrs

from trawl._model import parsing
from trawl._model.option import option

_ADDRESS = re.compile(r"(?:\[(?P<v6>[\w:.]+)\]:|(?P<host>[\w.-]+):)?(?P<port>\d{1,5})", re.ASCII)


class LogFormat(enum.StrEnum):
    TEXT = "text"
    JSON = "json"


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _address(value: object) -> Address:
    match = _ADDRESS.fullmatch(str(value).strip())
    if not match or int(match["port"]) > 65535:
        raise ValueError("a port, or a host and a port, such as 9100 or 0.0.0.0:9100")
    return Address(match["v6"] or match["host"] or "127.0.0.1", int(match["port"]))


# fmt: off
@attrs.frozen(kw_only=True)
class WatchSettings:
    metrics: Address | None = option(  # noqa: RUF009
        None, _address, "Watching", metavar="HOST:PORT",
        help="Serve Prometheus metrics at /metrics, and /healthz. A port alone is on loopback.")
    log_format: LogFormat = option(  # noqa: RUF009
        LogFormat.TEXT, parsing.one_of(LogFormat), "Watching", metavar="text|json",
        help="With json, each line on standard error is a JSON object. Default: text.")
    verbose: bool = option(
        False, parsing.switch, "Watching", short="-v",
        help="Tell why each URL was retried, skipped, given up or sent to another backend.")

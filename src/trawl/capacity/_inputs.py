"""The planner's inputs and prices, and the parsers for their numbers.

A parser's ValueError completes the sentence "--flag must be ...".
"""

import math
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, Self

import attrs

from trawl._config.option import option, options_of, refuse_unknown
from trawl._model import parsing
from trawl._model.errors import ConfigError

LARGEST = 10**15
SMALLEST = Fraction(1, 10**9)

_NUMBER = re.compile(
    r"([1-9][0-9]{0,2}(?:[, ][0-9]{3})+|[0-9]+(?:_[0-9]+)*|(?=\.[0-9]))"
    r"(\.[0-9]+)?(e[-+]?[0-9]{1,2})?"
)
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_SUFFIXES = {"k": 10**3, "m": 10**6, "b": 10**9}
_KEY_PAIRS = (("ops_hours_per_month", "ops_per_hour"), ("proxy_per_gb", "proxy_mb_per_page"))


def exact(number: float) -> Fraction:
    """The number as it was written in decimal, so that 0.3 / 0.1 is not rounded down to 2."""
    return Fraction(str(number))


def _parse_number(text: str, *, commas: bool = False) -> Fraction | None:
    # Except in a count, the comma in 1,250 could be a decimal comma.
    if "," in text and not commas:
        return None
    if len(text) > 40 or not _NUMBER.fullmatch(text := text.strip().lower()):
        return None
    return Fraction(re.sub("[, _]", "", text))


def _refuse_ambiguous(value: object) -> None:
    if isinstance(value, str) and _THOUSANDS_OR_DECIMALS.fullmatch(value.strip()):
        thousands = value.strip().replace(".", "")
        raise ValueError(f"unambiguous (a point can also mark thousands, as in {thousands})")


def count(value: object) -> int:
    _refuse_ambiguous(value)
    text = str(value).strip().lower()
    scale = _SUFFIXES.get(text[-1:], 1)
    number = (_parse_number(text[:-1] if scale > 1 else text, commas=True) or 0) * scale
    if number % 1 or not 1 <= number <= LARGEST:
        raise ValueError("a whole number above 0, such as 500, 250k, 1.5M or 1,000,000")
    return int(number)


def at_least(least: int) -> Callable[[object], float]:
    def parse(value: object) -> float:
        number = _parse_number(str(value))
        if number is None or not least <= number <= LARGEST:
            raise ValueError(f"a number, {least} or more")
        return float(number)

    return parse


def positive(value: object) -> float:
    number = _parse_number(str(value))
    if number is None or not SMALLEST <= number <= LARGEST:
        raise ValueError("a number above 0, such as 2 or 0.5")
    return float(number)


def memory(value: object) -> float:
    _refuse_ambiguous(value)
    return positive(value)


def reserve(value: object) -> float:
    _refuse_ambiguous(value)
    return at_least(0)(value)


def share(value: object) -> float:
    text = str(value).strip()
    number = _parse_number(text.removesuffix("%"))
    if number is not None and text.endswith("%"):
        number /= 100
    if number is None or number > 1 - SMALLEST:
        raise ValueError("a share below 1, such as 0.05 or 5%")
    return float(number)


# fmt: off
@attrs.frozen(kw_only=True)
class Inputs:
    """The load, the pages and the nodes. Each field is a flag of `trawl plan`, and is validated."""

    pages_per_day: int | None = option(
        None, count, "Load", metavar="N",
        help="Good pages on an average day, such as 1M, 250k or 1,000,000.")
    sessions: int | None = option(
        None, count, "Load", metavar="N",
        help="Sessions in the whole fleet.")
    peak_ratio: float = option(
        1.0, at_least(1), "Load", metavar="X",
        help="The peak rate, as a multiple of the mean. Default: 1.")
    seconds_per_page: float = option(
        5.0, positive, "Pages", metavar="S",
        help="How long an attempt holds a session when CPU is not short. Default: 5.")
    cpu_seconds_per_page: float | None = option(
        None, positive, "Pages", metavar="S",
        help="The CPU time of an attempt.")
    session_ram_mb: float = option(
        250.0, memory, "Pages", metavar="MB",
        help="The memory of a session. Default: 250.")
    failure_rate: float = option(
        0.0, share, "Pages", metavar="P",
        help="The share of attempts that fail, such as 0.05 or 5%. Default: 0.")
    node_ram_gb: float = option(
        32.0, memory, "Nodes", metavar="GB",
        help="A node's memory. Default: 32.")
    node_reserve_gb: float = option(
        4.0, reserve, "Nodes", metavar="GB",
        help="The part of it that is reserved for the system. Default: 4.")
    node_cores: float | None = option(
        None, positive, "Nodes", metavar="N",
        help="A node's cores.")
    sessions_per_node: int = option(
        100, count, "Nodes", metavar="N",
        help="The most sessions that you would run on a node. Default: 100.")
    delay: float = option(
        0.0, at_least(0), "Politeness", metavar="S",
        help="The minimum time between two requests to one host.")
    per_host: int | None = option(
        None, count, "Politeness", metavar="N",
        help="Pages at once on one host.")
    hosts: int = option(
        1, count, "Politeness", metavar="N",
        help="How many hosts share the load, for --delay and --per-host. Default: 1.")

    def __attrs_post_init__(self) -> None:
        if self.node_reserve_gb >= self.node_ram_gb:
            raise ConfigError(
                f"--node-reserve-gb ({self.node_reserve_gb:g}) leaves nothing of --node-ram-gb "
                f"({self.node_ram_gb:g}) for sessions. Lower the reserve or raise the memory."
            )
        if self.hosts > 1 and not (self.delay or self.per_host):
            raise ConfigError("--hosts limits nothing by itself; add --delay or --per-host.")
# fmt: on


@attrs.frozen
class Tier:
    per_1000: float
    pages: float = math.inf  # how many of a month's pages have this price


def _tiers(value: Any) -> tuple[Tier, ...]:
    try:
        *steps, last = (tier if isinstance(tier, Tier) else _tier(**tier) for tier in value)
        if last.pages == math.inf and all(step.pages < math.inf for step in steps):
            return (*steps, last)
    except (TypeError, ValueError):
        pass
    raise ValueError("a list of { pages = N, per_1000 = PRICE }, where only the last has no pages")


def _tier(per_1000: object, pages: object = None) -> Tier:
    return Tier(at_least(0)(per_1000), math.inf if pages is None else count(pages))


def _key(default: object, parse: Any) -> Any:
    return option(default, parse, "Prices", help="")


@attrs.frozen(kw_only=True)
class Prices:
    """The keys of a prices file. `node_per_month` and `api_tiers` must be given."""

    example: bool = _key(False, parsing.switch)
    as_of: str | None = _key(None, str)
    currency: str = _key("USD", parsing.text)
    node_per_month: float = _key(None, at_least(0))
    ops_hours_per_month: float = _key(0.0, at_least(0))
    ops_per_hour: float = _key(0.0, at_least(0))
    proxy_per_gb: float = _key(0.0, at_least(0))
    proxy_mb_per_page: float = _key(0.0, at_least(0))
    api_multiplier: float = _key(1.0, positive)
    api_seconds_per_page: float | None = _key(None, positive)
    api_tiers: Sequence[Any] = _key(None, _tiers)

    def __attrs_post_init__(self) -> None:
        for name in ("node_per_month", "api_tiers"):
            if getattr(self, name) is None:
                raise ConfigError(
                    f"{name} is missing; comparing build with buy needs a price for each."
                )

    @classmethod
    def from_toml(cls, text: str) -> Self:
        """Read the text of a prices file."""
        import tomllib

        try:
            keys = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"It is not TOML: {error}.") from None
        refuse_unknown(keys, options_of(cls), "A prices file")
        for one, other in (*_KEY_PAIRS, *map(reversed, _KEY_PAIRS)):
            if keys.get(one) and other not in keys:
                raise ConfigError(f"{one} has no effect without {other}; give that too.")
        return cls(**keys)

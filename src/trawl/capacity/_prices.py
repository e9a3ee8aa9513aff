"""What nodes, people, proxies and the managed API cost."""

import math
from collections.abc import Sequence
from typing import Any, Self

import attrs

from trawl._config.option import option, options_of, refuse_unknown
from trawl._model import parsing
from trawl._model.errors import SetupError
from trawl.capacity import _numbers

_amount = _numbers.at_least(0)
_FACTORS = (("ops_hours_per_month", "ops_per_hour"), ("proxy_per_gb", "proxy_mb_per_page"))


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
    return Tier(_amount(per_1000), math.inf if pages is None else _numbers.count(pages))


def _key(default: object, parse: Any) -> Any:
    return option(default, parse, "Prices", help="")


@attrs.frozen(kw_only=True)
class Prices:
    """The keys of a prices file. `node_per_month` and `api_tiers` must be given."""

    example: bool = _key(False, parsing.switch)
    as_of: str | None = _key(None, str)
    currency: str = _key("USD", parsing.text)
    node_per_month: float = _key(None, _amount)
    ops_hours_per_month: float = _key(0.0, _amount)
    ops_per_hour: float = _key(0.0, _amount)
    proxy_per_gb: float = _key(0.0, _amount)
    proxy_mb_per_page: float = _key(0.0, _amount)
    api_multiplier: float = _key(1.0, _numbers.positive)
    api_seconds_per_page: float | None = _key(None, _numbers.positive)
    api_tiers: Sequence[Any] = _key(None, _tiers)

    def __attrs_post_init__(self) -> None:
        for name in ("node_per_month", "api_tiers"):
            if getattr(self, name) is None:
                raise SetupError(f"{name} is missing; both ways need a price to be compared.")

    @classmethod
    def from_toml(cls, text: str) -> Self:
        """Read the text of a prices file."""
        import tomllib

        try:
            keys = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise SetupError(f"It is not TOML: {error}.") from None
        refuse_unknown(keys, options_of(cls), "A prices file")
        for one, other in (*_FACTORS, *map(reversed, _FACTORS)):
            if keys.get(one) and other not in keys:
                raise SetupError(f"{one} counts for nothing without {other}; give that too.")
        return cls(**keys)


def api_bill(prices: Prices, pages: float) -> float:
    """For so many good pages in a month."""
    total = 0.0
    for tier in prices.api_tiers:
        billed = min(pages, tier.pages)
        total += billed * tier.per_1000 / 1000
        pages -= billed
    return total * prices.api_multiplier

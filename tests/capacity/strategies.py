import itertools

from hypothesis import settings
from hypothesis import strategies as st

from trawl.capacity import Inputs, Prices

quick = settings(max_examples=60)


def decimals(low, high):
    return st.integers(round(low * 100), round(high * 100)).map(lambda cents: cents / 100)


def inputs(**fields):
    usual = {
        "pages_per_day": st.integers(1, 10**8),
        "peak_ratio": st.just(1) | decimals(1, 10),
        "seconds_per_page": decimals(0.01, 60),
        "cpu_seconds_per_page": st.none() | decimals(0.01, 2),
        "session_ram_mb": decimals(10, 50_000),
        "failure_rate": decimals(0, 0.9),
        "node_ram_gb": decimals(5, 512),
        "node_cores": st.none() | st.integers(1, 64),
        "sessions_per_node": st.integers(1, 500),
    }
    return st.builds(Inputs, **usual | fields)


def prices():
    def tiers(steps, last):
        priced = itertools.starmap(lambda pages, price: {"pages": pages, "per_1000": price}, steps)
        return [*priced, {"per_1000": last}]

    price = decimals(0.01, 3)
    return st.builds(
        Prices,
        node_per_month=decimals(1, 2000),
        ops_hours_per_month=decimals(0, 100),
        ops_per_hour=st.just(80),
        proxy_per_gb=decimals(0, 0.5),
        proxy_mb_per_page=st.just(0.5),
        api_tiers=st.builds(
            tiers, st.lists(st.tuples(st.integers(1, 10**8), price), max_size=3), price
        ),
    )

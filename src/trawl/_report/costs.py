"""What a job cost, and what its like would cost at volume. No I/O."""

from collections.abc import Mapping

import attrs

from trawl import capacity
from trawl._api import plans
from trawl._model.statistics import BILLED
from trawl._report import charts
from trawl._report.findings import Findings
from trawl._report.words import compact
from trawl.capacity._costs import DAYS_A_MONTH
from trawl.capacity._numbers import LARGEST
from trawl.capacity._prices import api_bill
from trawl.capacity._sizing import DAY

USUAL_VOLUME = 1_000_000  # pages a day
_POINTS = 60


@attrs.frozen(kw_only=True)
class Spending:
    worker_seconds: float
    workers: float
    billed_calls: int
    free_calls: int
    api: float

    @property
    def total(self) -> float:
        return self.workers + self.api


@attrs.frozen(kw_only=True)
class Outlook:
    proposal: plans.Proposal
    costs: capacity.Comparison
    break_even: int | None
    chart: charts.Chart


def spending(findings: Findings, prices: capacity.Prices) -> Spending:
    """Each worker is priced as a node, and the calls as the first of a month."""
    seconds = sum(run.elapsed for run in findings.runs)
    billed = findings.statistics.tally.get(BILLED, 0)
    return Spending(
        worker_seconds=seconds,
        workers=prices.node_per_month * seconds / (DAYS_A_MONTH * DAY),
        billed_calls=billed,
        free_calls=sum(run.free_calls for run in findings.runs),
        api=api_bill(prices, billed),
    )


def outlook(
    measurement: plans.Measurement, given: Mapping[str, object], prices: capacity.Prices
) -> Outlook:
    proposal = plans.propose(measurement, {"pages_per_day": USUAL_VOLUME, **given}, prices)
    volume, even = proposal.plan.pages_per_day, capacity.break_even(proposal.inputs, prices)
    least, most = sorted((volume, even or volume))
    x = charts.log_axis([max(1, least / 10), min(LARGEST, most * 10)])
    steps = (round(x.low * (x.high / x.low) ** (n / _POINTS)) for n in range(_POINTS + 1))
    volumes = sorted({*steps, least, most})
    costs = [proposal.costs_at(each, prices) for each in volumes]
    series = [
        charts.Series(way.title(), way, volumes, [getattr(each, way).per_month for each in costs])
        for way in ("hybrid", "buy", "build")
    ]
    y = charts.log_axis([cost for each in series for cost in each.ys])
    chart = charts.Chart(x, y, series, {volume: f"{compact(volume)} a day"})
    return Outlook(
        proposal=proposal, costs=proposal.costs_at(volume, prices), break_even=even, chart=chart
    )

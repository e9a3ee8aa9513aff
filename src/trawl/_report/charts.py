"""The geometry of charts. A position is a percentage of an axis's length. No I/O."""

import math
from collections.abc import Callable, Mapping, Sequence

import attrs

from trawl._report.formatting import compact

_MAX_TICKS = 5


@attrs.frozen
class Axis:
    """Maps values to positions. A value out of range is clamped."""

    low: float
    high: float
    ticks: Mapping[float, str]
    scale: Callable[[float], float] = float

    def position(self, value: float) -> float:
        low, high = self.scale(self.low), self.scale(self.high)
        value = self.scale(min(max(value, self.low), self.high))
        return 100 * (value - low) / (high - low)


@attrs.frozen
class Series:
    name: str
    style: str  # CSS classes; with `area`, the series is filled
    xs: Sequence[float]
    ys: Sequence[float]


@attrs.frozen
class Chart:
    """Series on two axes, ready to be drawn as SVG."""

    x: Axis
    y: Axis
    series: Sequence[Series]  # from back to front
    marks: Mapping[float, str] = attrs.Factory(dict)  # on the x axis

    def points(self, series: Series) -> str:
        points = [
            f"{self.x.position(x):.2f},{100 - self.y.position(y):.2f}"
            for x, y in zip(series.xs, series.ys, strict=True)
        ]
        return " ".join(["0,100", *points, "100,100"] if "area" in series.style else points)


def linear_axis(maximum: float) -> Axis:
    step = _round_step(maximum or 1)
    steps = math.ceil((maximum or 1) / step - 1e-9)
    return Axis(0, steps * step, {n * step: compact(n * step) for n in range(steps + 1)})


def time_axis(seconds: float) -> Axis:
    units = ((86400, "d"), (3600, "h"), (60, "min"))
    size, unit = next(((size, unit) for size, unit in units if seconds >= 3 * size), (1, "s"))
    step = _round_step(seconds / size)
    ticks = (n * step for n in range(int(seconds / size / step) + 1))
    return Axis(0, seconds, {tick * size: f"{tick:g} {unit}" if tick else "0" for tick in ticks})


def log_axis(values: Sequence[float]) -> Axis:
    """An axis of whole powers of ten. A value of 0 is drawn at the lowest."""
    powers = [math.log10(value) for value in values if value > 0] or [0]
    low = math.floor(min(powers))
    high = max(low + 1, math.ceil(max(powers)))
    decades = range(low, high + 1, math.ceil((high - low) / 8))
    return Axis(10.0**low, 10.0**high, {10.0**n: compact(10.0**n) for n in decades}, math.log10)


def over_time(seconds: float, *series: tuple[str, str, Sequence[float]]) -> Chart:
    """Each series has a name, a style, and one value for each of the equally wide bins."""
    bins = len(series[0][2])
    xs = [0, *((n + 0.5) * seconds / bins for n in range(bins)), seconds]
    return Chart(
        time_axis(seconds),
        linear_axis(max(max(values) for *_, values in series)),
        [Series(name, style, xs, [ys[0], *ys, ys[-1]]) for name, style, ys in series],
    )


def _round_step(span: float) -> float:
    unit = 10.0 ** math.floor(math.log10(span / _MAX_TICKS))
    return next(unit * n for n in (1, 2, 5, 10, 20) if span / (unit * n) <= _MAX_TICKS + 1e-9)

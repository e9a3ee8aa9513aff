"""CPU a page as bar charts in one SVG, which reads on light and on dark."""

from html import escape

from tests.benchmarks.report import comparisons, leads, medians
from tests.benchmarks.scenarios import SCENARIOS

LABELS, LONGEST, PANEL, ROW, COLUMNS = 130, 240, 430, 21, 2
# A picture cannot know the page's theme, so each colour has 4:1 of contrast on white and on black.
STYLE = (
    "text{font:13px sans-serif;fill:#737d8a}.bold{font-weight:bold}rect{fill:#9ea7b3}"
    ".own text,.own rect{fill:#2f7be8}"
)
TITLE = "Milliseconds of CPU a page (less is better), and trawl's lead over the best framework"


def draw(runs):
    """A panel for each scenario that is judged by CPU, all to one scale."""
    panels = [own for own in comparisons(runs) if not SCENARIOS[own[0].scenario].by_rate]
    costs = [cost for own in panels for cost in _costs(own).values()]
    parts = [f"<style>{STYLE}</style>", f'<text y="14">{TITLE}</text>']
    top = ROW + 10
    for start in range(0, len(panels), COLUMNS):
        row = panels[start : start + COLUMNS]
        for column, own in enumerate(row):
            parts.append(f'<g transform="translate({column * PANEL} {top})">')
            parts += [*_panel(own, scale=LONGEST / max(costs, default=1)), "</g>"]
        top += ROW * (2 + max(len(_costs(own)) for own in row))
    size = f'width="{COLUMNS * PANEL}" height="{top - ROW}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def _costs(runs):
    return medians([run for run in runs if run.right], "cpu_ms_a_page")


def _panel(runs, scale):
    yield f'<text class="bold" y="13">{escape(SCENARIOS[runs[0].scenario].description)}</text>'
    best, lead = leads(runs)
    for row, (driver, cost) in enumerate(sorted(_costs(runs).items(), key=lambda c: c[1]), 1):
        y, width, own = row * ROW, round(cost * scale), driver.startswith("trawl")
        has_lead = own and driver in lead and not best.startswith("trawl")
        figure = f"{cost:.0f} ({lead[driver]:.1f}×)" if has_lead else f"{cost:.0f}"
        yield (
            f'<g class="{"own" if own else "peer"}">'
            f'<text x="{LABELS - 8}" y="{y + 13}" text-anchor="end">{driver}</text>'
            f'<rect x="{LABELS}" y="{y}" width="{width}" height="16"/>'
            f'<text x="{LABELS + width + 6}" y="{y + 13}">{figure}</text></g>'
        )

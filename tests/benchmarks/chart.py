"""A benchmark's results as a bar chart in SVG, which reads on light and on dark."""

from tests.benchmarks.runs import median_rates

LABELS, LONGEST, ROW = 150, 440, 24
STYLE = "text{font:14px sans-serif;fill:#768390}rect{fill:#9ea7b3}rect.own{fill:#2f81f7}"


def draw(title, runs):
    ranked = sorted(median_rates(runs).items(), key=lambda entry: -entry[1])
    parts = [f"<style>{STYLE}</style>", f'<text y="16" font-weight="bold">{title}</text>']
    for row, (driver, rate) in enumerate(ranked, 1):
        y, width = 6 + row * ROW, round(LONGEST * rate / ranked[0][1])
        kind = "own" if driver.startswith("trawl") else "peer"
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 14}" text-anchor="end">{driver}</text>',
            f'<rect class="{kind}" x="{LABELS}" y="{y}" width="{width}" height="18"/>',
            f'<text x="{LABELS + width + 8}" y="{y + 14}">{rate:.1f}</text>',
        ]
    size = f'width="{LABELS + LONGEST + 50}" height="{(len(ranked) + 1) * ROW + 10}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])

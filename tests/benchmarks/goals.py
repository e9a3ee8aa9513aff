"""The ratios that trawl is held to."""

from statistics import median

from tests.benchmarks.scenarios import FEW, FRAMEWORKS, MANY

# The work, its scenario, trawl's driver, its rivals, and the least lead over the best of them.
GOALS = (
    ("One shop", "shop", "trawl", FRAMEWORKS, 4),
    ("One shop", "shop", "trawl", ("playwright-tuned",), 1.8),
    ("One shop", "shop", "trawl", ("bare-cdp",), 0.85),
    ("One shop, `--images`", "shop", "trawl-images", FRAMEWORKS, 2),
    ("50 sites, 4 pages each", "sites", "trawl", FRAMEWORKS, 3),
    ("One shop, the `settled` wait", "shop", "trawl-settled", ("trawl",), 0.8),
    ("Static pages, `--backend http`", "static", "trawl-http", ("scrapy",), 1.5),
    ("No `-c`, fast pages", "fast", "trawl-fitted", FEW, 0.85),
    ("No `-c`, pages of 5 s", "slow", "trawl-fitted", MANY, 0.85),
)


def rates(runs):
    """Each driver's median."""
    drivers = dict.fromkeys(run.driver for run in runs)
    return {name: median(r.pages_a_second for r in runs if r.driver == name) for name in drivers}


def table(races):
    """Of the goals whose drivers have all run. `races` holds each scenario's runs."""
    rows = ["| Work | Against | Measured | Goal | Met |", "|---|---|--:|--:|---|"]
    for work, scenario, own, rivals, goal in GOALS:
        rate = rates(races.get(scenario, ()))
        if all(rate.get(driver) for driver in (own, *rivals)):
            best = max(rivals, key=rate.get)
            lead = rate[own] / rate[best]
            met = "yes" if lead >= goal else "**no**"
            rows.append(f"| {work} | {best} | {lead:.2f} × | {goal} × | {met} |")
    return "\n".join(rows)

import json
import re
from pathlib import Path

import attrs
import pytest
import trio
from click.testing import CliRunner

from tests.cli.running import files_here, trawl, write_list
from tests.docs.reader import PAGES, blocks_of
from trawl import SetupError
from trawl._api.plans import EXAMPLE_PRICES, Estimate, Measurement, propose, read_prices
from trawl._cli.plan import plan
from trawl.testing._server import Reply


def planned(line):
    """What the command prints, with single spaces. In this process, for speed."""
    ended = CliRunner().invoke(plan, line.split(), catch_exceptions=False)
    assert ended.exit_code == 0, ended.output
    return re.sub(r"\s+", " ", ended.stdout)


def test_json():
    expected = {
        "pages_per_day": 172_800_000,
        "concurrency": 10_000,
        "ram_bound_sessions_per_node": 114,
        "sessions_per_node": 100,
        "bound_by": "cap",
        "nodes": 100,
        "fleet_ram_gb": 3200,
        "utilization": 1,
        "costs": None,
    }
    assert json.loads(planned("--sessions 10000 --json")).items() >= expected.items()
    priced = json.loads(planned("--pages-per-day 250k --prices example --json"))
    assert priced["inputs"]["pages_per_day"] == {"value": 250_000, "source": "given"}
    assert priced["costs"]["example"]
    assert priced["costs"]["buy"]["managed_concurrency"] == 21


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--pages-per-day 1M", "concurrency 58 "),
        ("--pages-per-day 1M", "--pages-per-day 1,000,000 given --peak-ratio 1 assumed"),
        ("--pages-per-day 1M --sessions 10000", "about 173 times the load"),
        ("--pages-per-day 1M --sessions 10", "falls short: the peak needs 58"),
        ("--pages-per-day 1M --sessions 10000 --prices example", "smaller fleet, of 1 node"),
        ("--sessions 10000 --delay 1", "1 host can give 86,400 pages a day, on any fleet"),
        ("--sessions 9 --node-cores 2 --cpu-seconds-per-page 2", "5 bound by CPU"),
        ("--pages-per-day 1k --prices example", "at EXAMPLE prices of 2026-10"),
        ("--pages-per-day 1k --prices example", "Cheapest: buy, with a concurrency of 1 "),
    ],
)
def test_what_it_says(line, words):
    assert words in planned(line)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("", "give --pages-per-day, --sessions or both"),
        ("--pages-per-day 1.000", "--pages-per-day must be unambiguous"),
        ("--sessions 1 --failure-rate 1", "--failure-rate must be"),
        ("--sessions 1 --node-reserve-gb 40", r"--node-reserve-gb \(40\)"),
        ("--sessions 1 --prices none.toml", "--prices must be a file that can be read"),
        ("--sessions 1 --from none.trawl", "no job at none.trawl"),
        ("--sessions 1 --measure none.txt", "Cannot read none.txt"),
        ("--sessions 1 --measure a --from b", "give one of them"),
        ("--sessions 1 -c 8", "--concurrency applies only to the crawl of a sample"),
        ("--sessions 1 --measure none.txt --prices none.toml", "--prices"),
    ],
)
def test_refusals(line, complaint):
    with pytest.raises(SetupError, match=complaint):
        planned(line)


@pytest.mark.parametrize(
    ("example", "given", "cores", "source", "note"),
    [
        (True, {}, 8, "assumed", "8 cores and 32 GB, which the example price is for"),
        (True, {"node_cores": 64}, 64, "given", "8 cores and 32 GB, not this one"),
        (False, {}, 2, "measured", "the crawl could use: 2. If your price is for another size"),
    ],
)
def test_a_price_is_not_put_on_another_node_in_silence(example, given, cores, source, note):
    figures = ("seconds_per_page", "cpu_seconds_per_page", "failure_rate")
    found = Measurement(attempts=200, cores=2, **dict.fromkeys(figures, Estimate(0.5, 0.5, 0.5)))
    prices = attrs.evolve(read_prices(), example=example)
    proposal = propose(found, {"sessions": 100} | given, prices)
    assert (proposal.inputs.node_cores, proposal.sources["node_cores"]) == (cores, source)
    assert note in proposal.notes[-1]


def test_prices_as_an_editor_on_windows_saves_them():
    text = EXAMPLE_PRICES.read_text().replace("example = true", "").replace("USD", "€\\u001b[2J")
    Path("mine.toml").write_text(text, encoding="utf-16", newline="\r\n")
    printed = planned("--sessions 100 --prices mine.toml")
    assert re.search("Cost in €.* at your prices", printed)
    assert "\x1b" not in printed


def test_the_manual_shows_what_is_printed():
    blocks = blocks_of("capacity")
    Path("prices.toml").write_text(next(block.text for block in blocks if block.marker == "file"))
    for block in (block for block in blocks if block.language == "console"):
        command, shown = block.text.replace("\\\n", "").split("\n", 1)
        line = command.removeprefix("$ trawl plan")
        assert " ".join(shown.removeprefix("…").split()) in planned(line)
    rows = re.findall(
        r"^\| `(--.+)` \| ([\d,]+) \| ([\d,]+) \|", PAGES["capacity"].read_text(), re.M
    )
    assert len(rows) == 3
    for change, build, buy in rows:
        assert f"a month {build} {buy} " in planned(f"{line} {change}")


async def test_measuring_a_sample_in_a_browser(site):
    asked = []

    async def slowly(incoming):
        asked.append(incoming)
        await trio.sleep(0.3)
        return Reply("<title>Slow</title>")

    page = site.add("/slow", slowly)
    write_list([f"{page}?n={n}" for n in range(500)])
    before = files_here()
    flags = ["--max-pages", 12, "-c", 2, "--per-host", 2, "--pages-per-day", "10M", "--json"]
    found = json.loads((await trawl("plan", "--measure", "urls.txt", *flags)).stdout)
    measured = {name for name, each in found["inputs"].items() if each["source"] == "measured"}
    assert measured == {
        *("seconds_per_page", "cpu_seconds_per_page", "session_ram_mb", "failure_rate"),
        "node_cores",
    }
    assert (len(asked), found["pages_per_day"]) == (12, 10_000_000)
    assert files_here() == before


async def test_from_a_job_on_the_managed_api(api, site):
    good, bad = site.add("/good", "<title>Good</title>"), site.add("/bad", Reply("", status=500))
    write_list([bad, *(f"{good}?n={n}" for n in range(3))])
    await trawl("crawl", "urls.txt", "--job", "shop.trawl", "--retries", 0)
    printed = await trio.to_thread.run_sync(planned, "--sessions 10 --from shop.trawl")
    assert "--session-ram-mb 250 assumed --failure-rate 25% measured 4.56% to 69.9%" in printed
    assert "the managed API fetched the pages" in printed


async def test_a_sample_with_no_good_page_makes_no_plan(site):
    bad = site.add("/bad", Reply("", status=500))
    line = f"--sessions 1 --measure {bad} --backend http --retries 0"
    with pytest.raises(SetupError, match=r"no good page.*500"):
        await trio.to_thread.run_sync(planned, line)

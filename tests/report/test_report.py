import re
from itertools import cycle

import pytest
from selectolax.lexbor import LexborHTMLParser

from tests.report.making import on_both_databases, record, sample
from tests.report.viewing import open_viewer
from trawl import Change, Outcome, Reason, capacity
from trawl._model.statistics import Ending
from trawl._report.data import read_report_data
from trawl._report.page import render
from trawl._store import summaries

PRICES = {"node_per_month": 720, "api_tiers": [{"per_1000": 500}], "currency": "EUR"}
HOSTILE = '</code></td><img src="/loaded" onerror="window.owned=1"><script>owned=1</script>{{7*7}}'


def failed(reason=Reason.TIMEOUT, error="It took too long.", outcome=Outcome.FAILED):
    return {"outcome": outcome, "reason": reason, "error": error}


async def html_of(job, name="shop", given=None, **prices):
    return render(
        name, await read_report_data(job), capacity.Prices(**PRICES | prices), given or {}
    )


def rows_in(html, selector):
    rows = LexborHTMLParser(html).css(f"{selector} tr")
    return [[" ".join(cell.text().split()) for cell in row.iter()] for row in rows]


@on_both_databases
async def test_failures_are_grouped_by_reason_and_host(job):
    endings = {f"http://h{n}.test/{k}": failed() for n in range(1, 8) for k in range(n)}
    endings["http://a.test/500"] = failed(Reason.HTTP_STATUS, "Status 500.")
    endings["http://b.test/403"] = failed(Reason.HTTP_STATUS, "Status 403.", Outcome.BLOCKED)
    await record(job, endings | {"http://a.test/": {"outcome": Outcome.OK}})
    html = await html_of(job)
    assert [row[:2] for row in rows_in(html, "#failures .failed")] == [
        *([f"h{n}.test", str(n)] for n in (7, 6, 5, 4, 3)),
        ["Other hosts", "3"],
        ["a.test", "1"],
    ]
    assert rows_in(html, "#failures .blocked") == [["b.test", "1", "http://b.test/403 Status 403."]]


async def test_a_sample_stands_for_very_many_failures(job, monkeypatch):
    monkeypatch.setattr(summaries, "MOST_READ", 300)
    # In turns, which every tenth record would get wrong.
    await record(job, {f"http://{'b' if n % 5 else 'a'}.test/{n}": failed() for n in range(3000)})
    most, few = rows_in(await html_of(job), "#failures")
    assert (most[0], few[0]) == ("b.test", "a.test")
    assert int(few[1].removeprefix("≈ ")) == pytest.approx(600, rel=0.3)


async def test_its_size_does_not_grow_with_the_job(job):
    urls = (f"http://h{n % 100}.test/{n}/{'x' * 1000}" for n in range(1000))
    await record(job, {url: failed(why, "y" * 5000) for url, why in zip(urls, cycle(Reason))})
    for worker in range(20):
        for hour in range(1, 25):
            await job.add_sample(sample(str(worker), elapsed=hour * 3600.0, done=hour * 5000))
    assert len((await html_of(job)).encode()) < 150_000


async def test_costs_are_those_of_the_workers_time_and_the_billed_calls(job):
    endings = (Ending("local", Outcome.OK, None, 500), Ending("managed", Outcome.OK, None, 4))
    for hours in (1, 2):
        await job.add_sample(sample(str(hours), elapsed=hours * 3600.0, done=504, endings=endings))
    for call in range(8):
        await job.reserve_call(str(call), None)
    html = await html_of(job, given={"pages_per_day": 1000})
    assert rows_in(html, "#cost")[1:] == [
        ["local", "1,000", "3.00 EUR", "3.00 EUR", "3 h 0 min of a node"],
        ["managed", "8", "4.00 EUR", "500 EUR", "8 billed calls, 0 free"],
    ]
    assert [row[1] for row in rows_in(html, "#plan")[1:]] == ["720 EUR", "15,000 EUR", "720 EUR"]
    assert "Building is cheapest" in html
    assert "breaks even with buying at about 48 pages a day" in html
    assert "example prices" not in html


@pytest.mark.parametrize(("volume", "price"), [(1, 0), (10**15, 1e9)])
async def test_any_volume_and_price_can_be_drawn(job, volume, price):
    await job.add_sample(sample(done=100))
    prices = {"node_per_month": price, "api_tiers": [{"per_1000": 0}]}
    html = await html_of(job, given={"pages_per_day": volume}, **prices)
    lines = LexborHTMLParser(html).css("#plan polyline")
    places = [float(n) for line in lines for n in re.split("[ ,]", line.attributes["points"])]
    assert len(lines) == 3
    assert all(0 <= place <= 100 for place in places)


async def test_a_job_that_has_done_nothing_has_a_report(job):
    assert "no good page" in await html_of(job)
    await job.add_sample(sample(elapsed=0.0))
    assert "no good page" in await html_of(job)


@pytest.mark.slow
async def test_in_a_browser_a_sites_text_stays_text_and_everything_fits(job, site):
    url = f"http://a.test/{HOSTILE}"
    long = f"http://{'h' * 250}.test/{'W' * 2000}"
    await record(job, {url: failed(error=f"\u202e{HOSTILE}"), long: failed(error="Z\u0301" * 999)})
    for second in range(1, 30):
        await job.add_sample(sample(elapsed=float(second), done=second**2))
    html = await html_of(job, HOSTILE, as_of=HOSTILE, currency="<img src=/loaded>")
    # Escaping must be enough by itself.
    html, policies = re.subn(r'<meta http-equiv="Content-Security-Policy".*', "", html)
    assert policies == 1
    looks = """({
        text: document.body.innerText,
        strangers: document.querySelectorAll("script, img, a, link").length,
        overflows: document.documentElement.scrollWidth > innerWidth,
        lines: [...document.querySelectorAll("polyline")].map(e => e.getClientRects()[0].width),
        colours: ["color", "background"].map(p => getComputedStyle(document.documentElement)[p]),
    })"""
    async with open_viewer(site) as view:
        for scheme, width in (("light", 1000), ("dark", 360)):
            seen = await (await view(html, scheme, width)).evaluate(looks)
            assert url in seen["text"]
            assert "\u202e" not in seen["text"]
            assert (seen["strangers"], seen["overflows"], len(seen["lines"])) == (0, False, 7)
            assert min(seen["lines"]) > 200
            ink, paper = (int(re.search(r"\d+", colour)[0]) for colour in seen["colours"])
            assert (paper - ink if scheme == "light" else ink - paper) > 200
    assert {incoming.path for incoming in site.log} <= {"/report.html", "/favicon.ico"}


@on_both_databases
async def test_changed_pages_have_their_diffs_as_text(job):
    def page(change, **more):
        return {"outcome": Outcome.OK, "change": change, **more}

    long = "word " * 1000
    diff = f"@@ -1,1 +1,70 @@\n-{HOSTILE}\n" + "+More\n" * 70
    await record(
        job,
        {
            "http://a.test/edited": page(Change.CHANGED, diff=diff),
            "http://a.test/long": page(Change.CHANGED, diff=f"-{long}<b>3 €\n+{long}4 €\n"),
            "http://a.test/same": page(Change.SAME, items=({"change": "changed"},)),
            "http://a.test/<b>gone": page(Change.GONE),
        },
    )
    section = LexborHTMLParser(await html_of(job)).css_first("#changes")
    texts = lambda selector: [node.text() for node in section.css(selector)]  # noqa: E731
    assert texts(".legend li") == ["0 new", "2 changed", "1 same", "1 gone"]
    assert texts("article.changed h3") == ["http://a.test/edited", "http://a.test/long"]
    assert (texts(".removed")[:-1], texts(".added")[:-1]) == ([f"-{HOSTILE}"], ["+More"] * 58)
    assert texts("mark") == ["<b>3", "4"]
    assert "12 more lines" in section.text()
    assert texts("article.gone code") == ["http://a.test/<b>gone"]

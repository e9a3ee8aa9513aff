"""A failed page keeps what the site showed, and nothing takes that for the page."""

from pathlib import Path

import pytest

import trawl
from tests.cli.running import trawl as command
from tests.engine.web import answer, in_turn
from trawl import Reason
from trawl.testing._server import redirect

URL = "http://a.test/"
SHOWN = "<title>App</title><p>Loading</p><a href=/more>More</a>"
WALL = "<form><p>We use cookies.</p><button onclick='{}'>Accept all</button></form>"


def failure_showing(reason, *, transient=False):
    async def respond(url):
        error = trawl.RenderError(reason, "It never came.")
        error.page = trawl.Page(url=url, body=SHOWN.encode(), screenshot=b"\x89PNG")
        error.transient = transient
        raise error

    return respond


async def crawl(urls=(), **options):
    async with trawl.open_crawl(urls, **options) as running:
        return [result async for result in running]


@pytest.mark.parametrize("reason", [Reason.INCOMPLETE, Reason.TIMEOUT, Reason.ACTION_FAILED])
async def test_it_is_kept_gives_nothing_and_fails_again_in_a_replay(
    web, autojump_clock, job, reason
):
    web.sites[URL] = failure_showing(reason)
    options = {"follow": "host", "extract": "text=p"}
    [result] = (await web.crawl([URL], job=job, **options)).values()
    [replayed] = await crawl(replay=job, **options)
    for each in (result, replayed):
        assert (each.outcome, each.reason, each.error) == ("failed", reason, "It never came.")
        assert (each.page.status, each.page.html, each.page.screenshot) == (200, SHOWN, b"\x89PNG")
        assert each.items == ()


@pytest.mark.parametrize(("transient", "ending"), [(True, (None, 2)), (False, ("incomplete", 1))])
async def test_an_incomplete_page_is_retried_if_that_may_help(
    web, autojump_clock, transient, ending
):
    web.sites[URL] = in_turn(failure_showing(Reason.INCOMPLETE, transient=transient), answer())
    result = (await web.crawl([URL]))[URL]
    assert (result.reason, result.attempts) == ending


@pytest.mark.slow
async def test_export_shows_it_and_writes_no_markdown(web, job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    web.sites[URL] = failure_showing(Reason.INCOMPLETE)
    await web.crawl([URL], job=job)
    monkeypatch.undo()  # the command's helpers need real threads
    monkeypatch.chdir(tmp_path)
    fields = ("--fields", "status,html,screenshot", "--files", "files")
    [record] = (await command("export", job, *fields)).records
    assert (record["status"], record["html"]) == (200, SHOWN)
    assert Path(record["screenshot"]).read_bytes() == b"\x89PNG"
    assert (await command("export", job, "-o", "docs/")).status == 0
    assert not list(Path("docs").rglob("*.md"))


async def test_a_missing_selector_keeps_the_page_over_plain_http(site):
    [result] = await crawl([site.add("/", SHOWN)], backend="http", wait_for="h1", retries=0)
    assert (result.reason, result.page.html) == ("timeout", SHOWN)


@pytest.mark.parametrize("wait_for", [None, "article"])
async def test_a_consent_form_is_blocked_and_so_is_its_replay(site, job, wait_for):
    url = site.add("/", WALL + "<a href=/consent?all=1>I agree</a>")
    [result] = await crawl([url], backend="http", follow="host", wait_for=wait_for, job=job)
    [replayed] = await crawl(replay=job)
    for each in (result, replayed):
        assert (each.outcome, each.reason, each.attempts) == ("blocked", "consent", 1)
        assert "We use cookies" in each.page.text


@pytest.mark.slow
async def test_a_consent_form_may_be_answered(site, shared_browser):
    url = site.add("/", WALL.format("document.body.innerHTML = `<h1>Rope</h1>`"))
    plugin = trawl.Plugin("agrees")

    @plugin.page("*", live=True)
    async def agree(visit):
        await visit.tab.click("button")

    for options in ({"click": "button"}, {"plugins": [plugin]}):
        [result] = await crawl([url], **options)
        assert (result.outcome, result.page.text) == ("ok", "Rope")


async def test_broken_links_reports_a_soft_404(site, other_site):
    for each in (site, other_site):
        each.add("/404", "<p>Try our rope.</p><a href=/dead>Dead</a>")
    dead = [each.add("/dead", redirect("/404")) for each in (site, other_site)]
    home = site.add("/", "".join(f"<a href={url}>Old</a>" for url in dead))
    options = {"backend": "http", "follow": "host", "plugins": ["broken-links"]}
    async with trawl.open_crawl([home], **options) as running:
        warned = [result.url async for result in running if result.warnings]
    assert sorted(warned) == dead
    rows = [(row["url"], row["problem"], row["linked_from"]) for row in running.items]
    assert sorted(rows) == [(url, "soft 404", home) for url in dead]

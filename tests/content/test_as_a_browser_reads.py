"""Encodings in links, XHTML and refreshes, alike with a browser and without."""

import pytest

import trawl
from tests.cli.running import trawl as run
from tests.content.test_views import page_of
from trawl._content.urls import Base
from trawl._plugin.plugin import Visit
from trawl.testing._server import Reply

XHTML = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE html [<!ENTITY unused "x">]>
<html xmlns="http://www.w3.org/1999/xhtml"><head><title/><script src="/none.js"/><style/>
<script type="application/ld+json">{"name": "A &amp; B", "size": <![CDATA["<9>"]]>}</script>
</head><body><p>Oar: <![CDATA[60]]> <![CDATA[<b> &amp;]]></p><?note a > b?><textarea/><iframe/>
<p><a id="top"/>one<br></br>two</p><div hidden=""/><p><a href="/next?a&amp;b">next</a></p>
</body></html>"""


@pytest.fixture(params=["http", "local"])
async def renderer(request):
    async with trawl.open_renderer(request.param, concurrency=1) as renderer:
        yield renderer


def html(body, content_type="text/html", **headers):
    return Reply(body, headers={"content-type": content_type, **headers})


async def test_a_query_goes_in_the_encoding_of_its_page(renderer, site):
    link = '<a href="/網?q=網ソ髙&#x1F600;#網">網</a>'
    expected = f"{site.base}/%E7%B6%B2?q=%96%D4%83\\%FB%FC%26%23128512%3B"
    source = link.encode("cp932").replace(b"\xee\xe0", b"\xfb\xfc")
    for reply in (
        html(source, "text/html; charset=Shift_JIS"),
        html(b"<meta charset=shift_jis>" + source),
        html(
            b"<meta charset=sjis><script>document.querySelector('meta').remove()</script>" + source
        ),
        html(b"<meta charset=shift_jis>" + link.encode("ascii", "xmlcharrefreplace")),
    ):
        page = await renderer.render(trawl.Request(site.add(f"/{len(site.pages)}", reply)))
        visit = Visit(page, data={})
        visit.follow(page.first("a").attrs["href"])
        assert visit.followed == [link.url for link in page.links] == [expected]
        assert page.first("a").url("href") == f"{expected}#%E7%B6%B2"
        assert "?q=%96%D4" in page.markdown


@pytest.mark.parametrize(
    ("encoding", "reference", "expected"),
    [
        ("windows-1252", "?é€ %C3%A9", "?%E9%80%20%C3%A9"),
        ("windows-1251", "/?я#/я", "?%FF#/%D1%8F"),
        ("iso-2022-jp", "?a=網&b", "?a=%1B$BLV%1B(B&b"),
        ("utf-16le", "?é", "?%C3%A9"),
        ("gbk", "#?网", "#?%E7%BD%91"),
        ("gbk", "mailto:a@b?subject=网", "mailto:a@b?subject=%E7%BD%91"),
    ],
)
def test_only_the_query_of_a_web_address_is_affected(encoding, reference, expected):
    site = "https://a.example/"
    assert Base(site, encoding).resolve(reference).removeprefix(site) == expected


@pytest.mark.slow
async def test_a_job_keeps_the_encoding_for_export_and_replay(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = site.add("/", html("<a href='/s?q=café'>Un café très chaud</a>".encode("cp1252")))
    site.add("/s", "<title>Found</title>")
    await run("crawl", url, "--follow", "host", "--job", "kept.trawl")
    for command in (("export", "kept.trawl"), ("crawl", url, "--replay", "kept.trawl")):
        home = (await run(*command, "--fields", "links")).records[0]
        assert [link["url"] for link in home["links"]] == [f"{site.base}/s?q=caf%E9"]


async def test_xhtml_is_read_as_xml(renderer, site):
    page = await renderer.render(trawl.Request(site.add("/", html(XHTML, "application/xhtml+xml"))))
    assert page.text == "Oar: 60 <b> &amp;\none\ntwo\nnext"
    assert page.markdown.startswith("Oar: 60 ")
    assert (page.title, page.meta["json_ld"]) == ("", [{"name": "A & B", "size": "<9>"}])
    assert page.links == (trawl.Link(f"{site.base}/next?a&b", "next"),)


async def test_the_target_of_a_refresh_is_followed(renderer, site):
    homes = [
        site.add("/a", html("Moved", refresh="20; url=/new/a")),
        site.add("/b", "<base href=/new/><meta http-equiv=Refresh content=\"20;URL='b'\">Moved"),
    ]
    async with trawl.open_crawl(homes, renderer=renderer, follow="host") as crawl:
        found = {result.url async for result in crawl}
    assert found == {*homes, f"{site.base}/new/a", f"{site.base}/new/b"}


@pytest.mark.parametrize(
    "markup",
    [
        "<meta http-equiv=refresh content=30>",
        "<meta http-equiv=refresh content='soon; url=/a'>",
        "<meta http-equiv=refresh content='3; url=javascript:go()'>",
        "<noscript><meta http-equiv=refresh content='3; url=/enable-scripts'></noscript>",
    ],
)
def test_a_refresh_that_leads_nowhere_is_no_link(markup):
    assert page_of(markup).links == ()

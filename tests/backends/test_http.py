"""What the http backend adds to the fetcher."""

import pytest

import trawl
from trawl._backends.http import refresh_target
from trawl._model.page import Redirect
from trawl._net import guard
from trawl.testing._conformance import _Gate
from trawl.testing._server import redirect


def refresh(content):
    return f'<meta http-equiv="Refresh" content="{content}">'


async def render(request, gate=trawl.OPEN_GATE, **options):
    async with trawl.open_renderer("http", **options) as http:
        return await http.render(request, gate)


@pytest.mark.parametrize(
    ("html", "path"),
    [
        (refresh("0; url=/b"), "/b"),
        (refresh("0;URL='b c'"), "/b%20c"),
        (refresh(" 0.5 , b"), "/b"),
        ("<base href=/deep/>" + refresh("0;url=b"), "/deep/b"),
        (refresh("5; url=/b"), None),
        (refresh("05; url=/b"), None),
        (refresh("0"), None),
        (refresh("0; url=javascript:1"), None),
        (f"<noscript>{refresh('0; url=/b')}</noscript>", None),
        (f"<!-- {refresh('0; url=/b')} -->", None),
    ],
)
def test_which_refreshes_are_followed(html, path):
    page = trawl.Page(url="http://a/", body=html.encode(), headers={"content-type": "text/html"})
    assert refresh_target(page) == (path and f"http://a{path}")


async def test_a_refresh_is_a_hop_like_any_other(site, other_site):
    last = other_site.add("/c", "<title>End</title>")
    first, second = site.add("/a", redirect("/b")), site.add("/b", refresh(f"0;url={last}"))
    request = trawl.Request(first, headers={"x-key": "secret"})
    page = await render(request, max_redirects=2)
    assert (page.url, page.final_url, page.title) == (first, last, "End")
    assert page.redirects == (Redirect(first, 302), Redirect(second, 200))
    with pytest.raises(trawl.RenderError, match="more than 1 times"):
        await render(request, max_redirects=1)
    with pytest.raises(trawl.RenderError, match="robots"):
        await render(request, _Gate(refused=last))
    [hit] = other_site.log
    assert "x-key" not in hit.headers


async def test_a_selector_must_be_in_the_html(site):
    url = site.add("/a", "<h1>Here</h1>")
    assert await render(trawl.Request(url, wait_for="h1"))
    assert await render(trawl.Request(url, wait_for="h2", is_dead_end=lambda page: True))
    assert (await render(trawl.Request(url + "/gone", wait_for="h2"))).status == 404
    with pytest.raises(trawl.RenderError, match="Nothing matches 'h2'"):
        await render(trawl.Request(url, wait_for="h2"))


@pytest.mark.parametrize(
    "option", [{"country": "DE"}, {"images": True}, {"wait": "load"}, {"overflow_after": 1}]
)
async def test_what_it_cannot_do_is_refused_at_open(option):
    with pytest.raises(trawl.SetupError, match=next(iter(option))):
        await render(None, **option)


async def test_a_public_page_cannot_refresh_to_a_private_one(site, other_site, monkeypatch):
    monkeypatch.setattr(guard, "is_private", lambda address: str(address) != "127.0.0.2")
    url = other_site.add("/a", refresh(f"0;url={site.add('/b', '<p>Inside</p>')}"))
    async with trawl.open_crawl([url], backend="http") as crawl:
        assert [result.reason async for result in crawl] == ["address_refused"]
    assert not site.log

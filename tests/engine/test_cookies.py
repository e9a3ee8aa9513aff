"""What one found page does to the cookies of the next."""

import json
from http.cookies import SimpleCookie

import pytest

import trawl
from trawl.testing._server import Reply

pytestmark = [
    pytest.mark.parametrize("backend", ["http", "local"]),
    pytest.mark.usefixtures("shared_browser"),
]


def setting(cookie, body="<p>Done</p>"):
    return Reply(body, headers={"set-cookie": f"{cookie}; Path=/"})


def cookies_of(hit):
    return {name: each.value for name, each in SimpleCookie(hit.headers.get("cookie", "")).items()}


async def crawl(site, backend, paths, **options):
    """The home page sets `home`, and links to the paths. Returns the cookies that each got."""
    links = "".join(f"<a href={path}>Page</a>" for path in paths)
    home = site.add("/", setting("home=1", links))
    options |= {"backend": backend, "follow": "host", "concurrency": 1, "per_host": 1}
    async with trawl.open_crawl([home], **options) as running:
        assert {result.outcome async for result in running} == {"ok"}
    return {hit.path: cookies_of(hit) for hit in site.log}


async def test_they_last_for_that_page_alone(site, backend):
    site.add("/fi", Reply(status=302, headers={"set-cookie": "x=fi", "location": "/hop"}))
    site.add("/hop", setting("home=2", "<meta http-equiv=refresh content='0;url=/landing'>"))
    site.add("/landing", "<p>Moi</p><script>document.cookie = 'script=1'</script>")
    site.add("/check", setting("cf_clearance=1"))
    site.add("/language/fi", setting("lang=fi"))
    sent = await crawl(site, backend, ["/fi", "/a", "/check", "/language/fi", "/b"])
    assert sent["/landing"] == {"home": "2", "x": "fi"}
    assert sent["/a"] == {"home": "1"}
    assert sent["/language/fi"] == {"cf_clearance": "1"}
    assert sent["/b"] == {"home": "1", "cf_clearance": "1"}


async def test_only_a_switch_goes_without_the_sessions_cookies(site, backend):
    pages = ["/slang/", "/region/alps", "/themes/ocean", "/languages/"]
    switches = ["/region/fi", "/a?lang=fi", "/setLocale?to=fi", "/switch?to=fi"]
    for path in pages + switches:
        site.add(path.partition("?")[0], "<p>Rope</p>")
    await crawl(site, backend, pages + switches)
    got = [hit.path for hit in site.log if "home" in cookies_of(hit) and "favicon" not in hit.path]
    assert got == pages


async def test_a_login_keeps_its_changes_but_not_a_preference(site, backend, tmp_path):
    given = {"sid": "old", "lang": "en"}
    state = tmp_path / "state.json"
    cookies = [{"name": name, "value": given[name], "domain": "127.0.0.1"} for name in given]
    state.write_text(json.dumps(cookies))
    site.add("/fi", setting("lang=fi"))
    site.add("/language/fi", setting("ui=fi"))
    site.add("/renew", setting("sid=new"))
    sent = await crawl(site, backend, ["/fi", "/language/fi", "/renew", "/a"], storage_state=state)
    assert sent["/a"] == {"home": "1", "sid": "new", "lang": "en"}

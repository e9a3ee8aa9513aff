"""The leased tab, and login state."""

import pytest
import trio

import trawl
from tests.browsers import descendants, eventually
from trawl import Reason, RenderError, Request
from trawl._model.credentials import Cookie, StorageState
from trawl.testing._server import Reply

WHO = "Text<script>document.title = [document.cookie, localStorage.token]</script>"
FORM = "<form method=post action=/enter><input name=user><button>Enter</button></form>"


def login(site, name):
    cookie = Cookie(name="user", value=name, domain="127.0.0.1")
    return StorageState((cookie,), {site.base: {"token": name}})


async def test_a_login_by_hand_is_passed_on_to_other_sessions(local, site, other_site):
    async def enter(incoming):
        return Reply(status=303, headers={"set-cookie": incoming.body.decode(), "location": "/in"})

    site.add("/enter", enter)
    site.add("/in", "<h1>In</h1><script>localStorage.token = 't'; sessionStorage.s = 's'</script>")
    who = site.add("/who", WHO)
    async with local.lease() as tab:
        await tab.goto(site.add("/", FORM))
        await tab.fill("input", "ada")
        await tab.press("Enter")
        await tab.wait_for("h1")
        assert (await tab.snapshot()).final_url == site.base + "/in"
        await tab.goto(other_site.add("/", "<p>Elsewhere"))
        state = await tab.storage_state()
        assert (await tab.goto(who)).title == "user=ada,t"
        assert await tab.evaluate("sessionStorage.s") == "s"
        await tab.evaluate("localStorage.token = 'same session'")
    assert state.local_storage == {site.base: {"token": "t"}}
    assert (await local.render(Request(who, login=state))).title == "user=ada,same session"
    assert (await local.render(Request(who))).title == ","
    assert (await local.render(Request(who, login=state))).title == "user=ada,t"


async def test_a_session_serves_one_identity_and_seeds_it_once(local, site):
    url = site.add("/", WHO + "<script>localStorage.token = 'changed'</script>")
    ada, bob = login(site, "ada"), login(site, "bob")
    titles = [(await local.render(Request(url, login=one))).title for one in (ada, ada, bob, None)]
    assert titles == ["user=ada,ada", "user=ada,changed", "user=bob,bob", ","]
    assert len(site.hits("/")) == 4


async def test_a_cookie_that_chromium_refuses_costs_only_itself(local, site, caplog):
    bad = Cookie(name="__Host-a", value="hunter2", domain=".a.invalid", path="/a")
    state = StorageState((bad, *login(site, "ada").cookies))
    assert (await local.render(Request(site.add("/", WHO), login=state))).title == "user=ada,"
    assert "hunter2" not in caplog.text


async def test_the_renderers_login_is_the_tabs_default(site):
    async with (
        trawl.open_renderer(storage_state=login(site, "ada")) as renderer,
        renderer.lease() as tab,
    ):
        url = site.add("/", WHO)
        assert (await tab.goto(url)).title == "user=ada,ada"
        assert (await tab.goto(Request(url, login=login(site, "bob")))).title == "user=bob,bob"
        assert (await tab.goto(url)).title == "user=bob,bob"


async def test_the_page_goes_on_between_calls(local, site):
    site.add("/later", "<title>Later</title>")
    async with local.lease() as tab:
        await tab.goto(
            site.add("/", "<p>a<script>setTimeout(() => location = '/later', 900)</script>")
        )
        await eventually(lambda: site.hits("/later"))
        assert (await tab.snapshot()).title == "Later"


async def test_a_tab_outlives_its_failures(site):
    html = "<title>A</title><a href=/a.json>File</a><script>onbeforeunload = () => 1</script>"
    url = site.add("/", html)
    site.add("/a.json", Reply("[1]", content_type="application/json"))
    async with trawl.open_renderer(timeout=2) as renderer, renderer.lease() as tab:
        with pytest.raises(RenderError, match="goto"):
            await tab.click("a")
        await tab.goto(url)
        with pytest.raises(RenderError, match="#never"):
            await tab.click("#never")
        assert (await tab.snapshot()).title == "A"
        with pytest.raises(RenderError, match="did not finish"):
            await tab.evaluate("while (true);")
        await tab.goto(url)
        await tab.click("a")
        assert (await tab.snapshot()).json() == [1]
        assert (await tab.goto(url)).title == "A"
        for process in descendants("renderer"):
            process.kill()
        with pytest.raises(RenderError) as caught:
            await tab.evaluate("1")
        assert caught.value.reason is Reason.CRASHED
        assert (await tab.goto(url)).title == "A"


async def test_a_lease_ends_with_its_block(local, site):
    url = site.add("/", "Text<script>document.title = sessionStorage.left ?? 'clean'</script>")
    with pytest.raises(KeyError):
        async with local.lease() as tab:
            await tab.goto(url)
            await tab.evaluate("sessionStorage.left = 1")
            raise KeyError
    for call in (lambda: tab.goto(url), tab.snapshot, tab.storage_state, lambda: tab.click("a")):
        with pytest.raises(trio.ClosedResourceError):
            await call()
    assert (await local.render(Request(url))).title == "clean"

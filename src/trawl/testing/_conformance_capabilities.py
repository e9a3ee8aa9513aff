"""Each capability works if a Renderer claims it, and is refused if it does not."""

from typing import Any

from trawl._model.credentials import Cookie, StorageState
from trawl._model.errors import SetupError
from trawl._model.page import Page
from trawl._model.page_options import Capability, Click, Evaluate, Fill, Press, Scroll, Wait
from trawl._model.renderer import Renderer
from trawl._model.request import Request
from trawl.testing._server import Incoming, Reply
from trawl.testing._site import open_site, redirect

_BUTTON = "<title>Before</title><button onclick='document.title = `Clicked`'>Go</button>"


async def _render(renderer: Renderer, request: Request) -> Page | None:
    """The page, or None after a refusal that was due."""
    claimed = request.needs <= renderer.capabilities
    try:
        page = await renderer.render(request)
    except SetupError:
        if claimed:
            raise
        return None
    assert claimed, f"it lacks one of {sorted(request.needs)}, and did not refuse the request"
    return page


async def _show(renderer: Renderer, html: str, **options: Any) -> Page | None:
    async with open_site() as site:
        site.add("/api/prices", Reply('{"price": 7}', content_type="application/json"))
        site.add("/other", Reply("{}", content_type="application/json"))
        page = await _render(renderer, Request(site.add("/", html), **options))
    assert page or not site.log, "a refusal comes before any fetch"
    return page


async def _echo(incoming: Incoming) -> Reply:  # noqa: ASYNC124  (a Handler)
    kind, cookie = incoming.headers.get("content-type"), incoming.headers.get("cookie")
    return Reply(f"<title>{incoming.method} {kind} {incoming.body.hex()} {cookie}</title>")


class CapabilityConformance:
    async def test_click(self, renderer: Renderer) -> None:
        actions = [Click("#absent", optional=True), Click("button")]
        if page := await _show(renderer, _BUTTON, actions=actions):
            assert page.title == "Clicked"

    async def test_fill(self, renderer: Renderer) -> None:
        html = "<input value=old oninput='document.title = value'>"
        if page := await _show(renderer, html, actions=[Fill("input", "new")]):
            assert page.title == "new"

    async def test_press(self, renderer: Renderer) -> None:
        html = "<body onkeydown='document.title = event.key'>Text"
        if page := await _show(renderer, html, actions=[Press("Escape")]):
            assert page.title == "Escape"

    async def test_wait(self, renderer: Renderer) -> None:
        html = "<p>Text<script>setTimeout(() => document.title = 'Late', 900)</script>"
        if page := await _show(renderer, html, actions=[Wait(1)]):
            assert page.title == "Late"

    async def test_scroll(self, renderer: Renderer) -> None:
        html = "<body onscroll='document.title = `Scrolled`'><p style='height:3000px'>Text"
        if page := await _show(renderer, html, actions=[Scroll(1)]):
            assert page.title == "Scrolled"

    async def test_evaluate(self, renderer: Renderer) -> None:
        if page := await _show(renderer, _BUTTON, actions=[Evaluate("[document.title]")]):
            assert page.evaluated == (["Before"],)

    async def test_capture(self, renderer: Renderer) -> None:
        html = "<script>for (const url of ['/api/prices', '/other']) fetch(url).then(r => r.json())"
        if page := await _show(renderer, f"{html}</script>", capture=["/api/*"]):
            assert [resource.json() for resource in page.captured] == [{"price": 7}]

    async def test_screenshot(self, renderer: Renderer) -> None:
        if page := await _show(renderer, _BUTTON, screenshot=True):
            assert (page.screenshot or b"").startswith((b"\x89PNG", b"\xff\xd8"))

    async def test_pdf(self, renderer: Renderer) -> None:
        if page := await _show(renderer, _BUTTON, pdf=True):
            assert (page.pdf or b"").startswith(b"%PDF")

    async def test_post(self, renderer: Renderer) -> None:
        form, json = "application/x-www-form-urlencoded", {"content-type": "application/json"}
        async with open_site() as site:
            for url, headers, arrives in [
                (site.add("/echo", _echo), {}, f"POST {form} ff00"),
                (site.add("/307", redirect("/echo", 307)), json, "POST application/json ff00"),
                (site.add("/302", redirect("/307", 302)), json, "GET None"),
            ]:
                request = Request(url, method="POST", body=b"\xff\0", headers=headers)
                if page := await _render(renderer, request):
                    assert page.title == f"{arrives} None"

    async def test_login(self, renderer: Renderer) -> None:
        cookies = (
            Cookie(name="id", value="1", domain="127.0.0.1", http_only=True),
            Cookie(name="elsewhere", value="1", domain="127.0.0.2"),
            Cookie(name="deeper", value="1", domain="127.0.0.1", path="/echo/more"),
            Cookie(name="stale", value="1", domain="127.0.0.1", expires=1),
        )
        async with open_site() as site:
            url = site.add("/echo", _echo)
            if page := await _render(renderer, Request(url, login=StorageState(cookies))):
                assert page.title == "GET None id=1"
                assert (await renderer.render(Request(url))).title == "GET None None"

    async def test_live(self, renderer: Renderer) -> None:
        try:
            async with open_site() as site, renderer.lease() as tab:
                assert Capability.LIVE in renderer.capabilities
                assert (await tab.goto(site.add("/", _BUTTON))).title == "Before"
                await tab.click("button")
                assert (await tab.snapshot()).title == "Clicked"
        except SetupError:
            if Capability.LIVE in renderer.capabilities:
                raise

"""What every Renderer must do."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import attrs
import trio

from trawl._model.credentials import Cookie, StorageState
from trawl._model.errors import Reason, RenderError, SetupError
from trawl._model.page import Page, Redirect
from trawl._model.page_options import (
    Capability,
    Click,
    ClickAll,
    Evaluate,
    Fill,
    Paginate,
    Press,
    Scroll,
    Wait,
)
from trawl._model.renderer import DEFAULT_TIMEOUT, OPEN_GATE, Gate, Renderer, deadline
from trawl._model.request import Request
from trawl.testing._server import Incoming, Reply, open_site, redirect

_BUILT_BY_SCRIPT = """<body><script>
fetch("/api").then((reply) => reply.text()).then((text) => {
  document.title = text;
  document.body.insertAdjacentHTML("beforeend", `<p id="late">${text}</p>`);
});
</script>"""

_BUTTON = "<title>Before</title><button onclick='document.title = `Clicked`'>Go</button>"


class RendererConformance:
    """Subclass it as `Test…` beside a `renderer` fixture, and run it with pytest-trio.

    Each capability must work if the renderer claims it, and be refused if it does not.
    """

    async def test_a_page_is_one_document(self, renderer: Renderer) -> None:
        async with open_site() as site:
            html = "<title>Caf\u00e9 &amp; co</title><h1>Hello</h1>"
            url = site.add("/a", Reply(html, headers={"X-Kind": "a"})) + "?q=a%20b&r=%2F"
            page = await renderer.render(Request(url + "#top"))
        assert (page.url, page.final_url, page.status, page.redirects) == (url, url, 200, ())
        assert (page.content_type, page.title) == ("text/html", "Caf\u00e9 & co")
        assert "<h1>Hello</h1>" in (page.html or "")
        assert page.headers["X-KIND"] == "a"
        assert page.backend
        assert site.hits("/a")[0].target == "/a?q=a%20b&r=%2F"

    async def test_any_status_is_a_page(self, renderer: Renderer) -> None:
        async with open_site() as site:
            for status in (404, 410, 403, 429, 500, 503):
                for body in ("<p>Sorry</p>", ""):
                    url = site.add(f"/{status}/{len(body)}", Reply(body, status))
                    page = await renderer.render(Request(url))
                    assert page.status == status
                    assert body or page.html is None

    async def test_no_content_is_not_the_previous_page(self, renderer: Renderer) -> None:
        async with open_site() as site:
            await renderer.render(Request(site.add("/a", "<title>Before</title>")))
            page = await renderer.render(Request(site.add("/b", Reply(status=204))))
        assert (page.status, page.body, page.html, page.title) == (204, b"", None, None)

    async def test_redirects_are_followed(self, renderer: Renderer) -> None:
        async with open_site() as site:
            first, second = site.add("/a", redirect("/b", 301)), site.add("/b", redirect("c"))
            last = site.add("/c", "<title>End</title>")
            page = await renderer.render(Request(first))
        assert (page.url, page.final_url, page.status, page.title) == (first, last, 200, "End")
        # A service that follows them for us may list only the first, or none.
        hops = (Redirect(first, 301), Redirect(second, 302))
        assert page.redirects in (hops, hops[:1], ())

    async def test_a_redirect_loop_ends(self, renderer: Renderer) -> None:
        async with open_site() as site:
            reason = await _failure_reason(renderer, Request(site.add("/a", redirect("/a"))))
        assert reason in (Reason.REDIRECT_LOOP, Reason.CONNECT)

    async def test_other_types_come_as_sent(self, renderer: Renderer) -> None:
        pdf = b"%PDF-1.4\n" + bytes(range(256))
        download = {"content-disposition": "attachment; filename=a.pdf"}
        async with open_site() as site:
            for media_type, text in [
                ("application/json", '{"a": "<b>\u00e9"}'),
                ("application/xml", "<a><b/></a>"),
                ("text/plain", "a <b>\r\n"),
            ]:
                url = site.add(f"/{media_type}", Reply(text, content_type=media_type))
                page = await renderer.render(Request(url))
                assert (page.content_type, page.text, page.html) == (media_type, text, None)
            file = site.add("/a.pdf", Reply(pdf, content_type="application/pdf", headers=download))
            page = await renderer.render(Request(site.add("/get", redirect(file))))
        assert (page.status, page.final_url, page.body, page.html) == (200, file, pdf, None)

    async def test_encodings_are_read_as_a_browser_reads_them(self, renderer: Renderer) -> None:
        japan = "\u65e5\u672c"
        async with open_site() as site:
            for codec, html, title in [
                ("shift_jis", f"<meta charset=Shift_JIS><title>{japan}</title>", japan),
                ("cp1252", "<meta charset=latin1><title>\u20ac&#x2120;</title>", "\u20ac\u2120"),
            ]:
                url = site.add(f"/{codec}", Reply(html.encode(codec), content_type="text/html"))
                assert (await renderer.render(Request(url))).title == title

    async def test_scripts_run_if_it_says_so(self, renderer: Renderer) -> None:
        async def slow_api(_: Incoming) -> Reply:
            await trio.sleep(0.3)
            return Reply("Built")

        scripts = Capability.SCRIPTS in renderer.capabilities
        async with open_site() as site:
            site.add("/api", slow_api)
            page = await renderer.render(Request(site.add("/a", _BUILT_BY_SCRIPT)))
            assert (page.title == "Built") == scripts
            if scripts:
                url = site.add("/b", _BUILT_BY_SCRIPT)
                page = await renderer.render(Request(url, wait_for="#late"))
                assert '<p id="late">Built</p>' in (page.html or "")

    async def test_a_selector_is_required_of_good_pages_only(self, renderer: Renderer) -> None:
        if Capability.SCRIPTS in renderer.capabilities:
            async with open_site() as site:
                lacking = Request(site.add("/a", "<p>Here</p>"), wait_for="#never")
                assert (
                    await _failure_reason(renderer, lacking, _Gate(timeout=1.5)) is Reason.TIMEOUT
                )
                missing = await renderer.render(Request(site.base + "/b", wait_for="#never"))
                assert missing.status == 404
                dead_end = attrs.evolve(lacking, is_dead_end=lambda page: page.status == 200)
                assert await _failure_reason(renderer, dead_end) is None

    async def test_only_http_is_fetched(self, renderer: Renderer) -> None:
        for url in ("file:///etc/hostname", "javascript:1", "data:text/html,a", "not a url", ""):
            assert await _failure_reason(renderer, Request(url)) is Reason.INVALID_URL

    async def test_a_closed_port_is_a_failure_to_connect(self, renderer: Renderer) -> None:
        async with open_site() as site:
            pass
        assert await _failure_reason(renderer, Request(site.base)) is Reason.CONNECT

    async def test_headers_go_to_their_own_site_only(self, renderer: Renderer) -> None:
        async with open_site() as site, open_site() as other:
            url = site.add("/a", redirect(other.add("/b", "<p>Elsewhere</p>")))
            await renderer.render(Request(url, headers={"X-Key": "secret"}))
        assert site.hits("/a")[0].headers["x-key"] == "secret"
        assert "x-key" not in other.hits("/b")[0].headers
        assert "trawl" in site.hits("/a")[0].headers["user-agent"]

    async def test_the_gate_comes_first_and_sees_redirects(self, renderer: Renderer) -> None:
        async with open_site() as site:
            url = site.add("/a", redirect("/private"))
            gate, began = _Gate(wait=0.2, refused=site.add("/private", "")), trio.current_time()
            assert await _failure_reason(renderer, Request(url), gate) is Reason.ROBOTS
        assert gate.fetched[0] == url
        assert site.log[0].at >= began + gate.wait

    async def test_a_hang_costs_its_deadline_and_no_more(self, renderer: Renderer) -> None:
        async def endless() -> AsyncGenerator[bytes, None]:
            while True:
                yield b"<p>More</p>"
                await trio.sleep(0.05)

        async with open_site() as site:
            for url in (site.add("/silent", _hang), site.add("/endless", Reply(endless()))):
                assert (
                    await _failure_reason(renderer, Request(url), _Gate(timeout=0.5))
                    is Reason.TIMEOUT
                )
            assert (await renderer.render(Request(site.add("/a", "<title>A</title>")))).title == "A"

    async def test_cancelling_loses_no_capacity(self, renderer: Renderer) -> None:
        async with open_site() as site:
            for seconds in (0.0, 0.01, 0.05, 0.3):
                with trio.move_on_after(seconds):
                    async with trio.open_nursery() as nursery:
                        for _ in range(min(renderer.concurrency + 1, 5)):
                            nursery.start_soon(renderer.render, Request(site.add("/slow", _hang)))
            pool = renderer.statistics().pool
            assert pool is None or (pool.in_use, pool.waiting) == (0, 0)
            assert (await renderer.render(Request(site.add("/a", "<title>A</title>")))).title == "A"

    async def test_many_at_once_each_get_their_own_page(self, renderer: Renderer) -> None:
        titles: dict[int, str | None] = {}

        async def render(number: int) -> None:
            url = site.add(f"/{number}", f"<title>{number}</title>")
            titles[number] = (await renderer.render(Request(url))).title

        async with open_site() as site, trio.open_nursery() as nursery:
            for number in range(12):
                nursery.start_soon(render, number)
        assert titles == {number: str(number) for number in range(12)}
        pool = renderer.statistics().pool
        assert pool is None or pool.peak_in_use <= renderer.concurrency

    async def test_click(self, renderer: Renderer) -> None:
        actions = [Click("#absent", optional=True), Click("button")]
        if page := await _render_html(renderer, _BUTTON, actions=actions):
            assert page.title == "Clicked"

    async def test_fill(self, renderer: Renderer) -> None:
        html = "<input value=old oninput='document.title = value'>"
        if page := await _render_html(renderer, html, actions=[Fill("input", "new")]):
            assert page.title == "new"

    async def test_press(self, renderer: Renderer) -> None:
        html = "<body onkeydown='document.title = event.key'>Text"
        if page := await _render_html(renderer, html, actions=[Press("Escape")]):
            assert page.title == "Escape"

    async def test_wait(self, renderer: Renderer) -> None:
        html = "<p>Text<script>setTimeout(() => document.title = 'Late', 900)</script>"
        if page := await _render_html(renderer, html, actions=[Wait(1)]):
            assert page.title == "Late"

    async def test_scroll(self, renderer: Renderer) -> None:
        html = "<body onscroll='document.title = `Scrolled`'><p style='height:3000px'>Text"
        if page := await _render_html(renderer, html, actions=[Scroll(1)]):
            assert page.title == "Scrolled"

    async def test_paginate(self, renderer: Renderer) -> None:
        html = "<p>One</p><button onclick='previousSibling.innerText = `Two`; hidden = true'>Next"
        if page := await _render_html(renderer, html, actions=[Paginate("button")]):
            assert [row.text for row in page.css("p")] == ["One", "Two"]

    async def test_click_all(self, renderer: Renderer) -> None:
        html = (
            "<div><button onclick='this.after(document.createElement(`hr`))'>Open</button></div>"
            * 2
        )
        if page := await _render_html(renderer, html, actions=[ClickAll("button")]):
            assert len(page.css("hr")) == 2

    async def test_evaluate(self, renderer: Renderer) -> None:
        if page := await _render_html(renderer, _BUTTON, actions=[Evaluate("[document.title]")]):
            assert page.evaluated == (["Before"],)

    async def test_capture(self, renderer: Renderer) -> None:
        html = "<script>for (const url of ['/api/prices', '/other']) fetch(url).then(r => r.json())"
        if page := await _render_html(renderer, f"{html}</script>", capture=["/api/*"]):
            assert [resource.json() for resource in page.captured] == [{"price": 7}]

    async def test_screenshot(self, renderer: Renderer) -> None:
        if page := await _render_html(renderer, _BUTTON, screenshot=True):
            assert (page.screenshot or b"").startswith((b"\x89PNG", b"\xff\xd8"))

    async def test_pdf(self, renderer: Renderer) -> None:
        if page := await _render_html(renderer, _BUTTON, pdf=True):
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


@attrs.define
class _Gate:
    """Records each fetch, delays it by `wait` seconds, and refuses a redirect to `refused`."""

    timeout: float | None = None
    wait: float = 0.0
    refused: str | None = None
    fetched: list[str] = attrs.Factory(list)

    @asynccontextmanager
    async def fetch(
        self, url: str, *, billed: bool = False, timeout: float = DEFAULT_TIMEOUT
    ) -> AsyncIterator[None]:
        await trio.sleep(self.wait)
        self.fetched.append(url)
        with deadline(self.timeout or timeout):
            yield

    async def check(self, url: str) -> None:
        if url == self.refused:
            raise RenderError(Reason.ROBOTS)


async def _failure_reason(
    renderer: Renderer, request: Request, gate: Gate = OPEN_GATE
) -> Reason | None:
    try:
        await renderer.render(request, gate)
    except RenderError as error:
        assert str(error)
        return error.reason
    return None


async def _render(renderer: Renderer, request: Request) -> Page | None:
    """The page, or None if the renderer rightly refused the request."""
    claimed = request.needs <= renderer.capabilities
    try:
        page = await renderer.render(request)
    except SetupError:
        if claimed:
            raise
        return None
    assert claimed, f"it lacks one of {sorted(request.needs)}, and did not refuse the request"
    return page


async def _render_html(renderer: Renderer, html: str, **options: Any) -> Page | None:
    async with open_site() as site:
        site.add("/api/prices", Reply('{"price": 7}', content_type="application/json"))
        site.add("/other", Reply("{}", content_type="application/json"))
        page = await _render(renderer, Request(site.add("/", html), **options))
    assert page or not site.log, "a refusal comes before any fetch"
    return page


async def _hang(_: Incoming) -> None:
    await trio.sleep_forever()


async def _echo(incoming: Incoming) -> Reply:  # noqa: ASYNC124  (a Handler)
    kind, cookie = incoming.headers.get("content-type"), incoming.headers.get("cookie")
    return Reply(f"<title>{incoming.method} {kind} {incoming.body.hex()} {cookie}</title>")

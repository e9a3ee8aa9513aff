"""What is particular to the managed backend. Most of it needs no browser: the normal token."""

import logging
import socket
import traceback
from contextlib import asynccontextmanager

import pytest
import trio

import trawl
from trawl._backends.managed.renderer import LONGEST_PAUSE, RateLimiter, open_managed
from trawl._config.settings import RendererSettings
from trawl._model.credentials import Cookie, StorageState
from trawl._model.errors import Reason, RenderError, SetupError, TrawlError
from trawl._model.page import Redirect
from trawl._model.page_options import Capability, Click, Scroll, Wait
from trawl._model.renderer import OPEN_GATE
from trawl._model.request import Request
from trawl._model.version import USER_AGENT
from trawl.testing._server import Reply, redirect

URL = "http://scripted.invalid/"  # for scripted answers, which visit nothing
LOGIN = StorageState((Cookie(name="id", value="hunter2", domain="127.0.0.1"),))
CHALLENGE = {"original_header_cf-mitigated": "challenge"}


@pytest.fixture
def js_token(double, monkeypatch):
    monkeypatch.setenv("CRAWLBASE_JS_TOKEN", double.js_token)


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/"


class Gate:
    def __init__(self, check=None):
        self.fetches = []
        self.check = check or OPEN_GATE.check

    @asynccontextmanager
    async def fetch(self, url, **terms):
        self.fetches.append(terms)
        async with OPEN_GATE.fetch(url, **terms):
            yield


def opened(**settings):
    return open_managed(RendererSettings(**{"managed_rate": 1000, **settings}))


async def render(request, gate=OPEN_GATE, **settings):
    async with opened(**settings) as renderer:
        return await renderer.render(
            Request(request) if isinstance(request, str) else request, gate
        )


async def failure(request, gate=OPEN_GATE, **settings):
    with pytest.raises(RenderError) as caught:
        await render(request, gate, **settings)
    return caught.value


@pytest.mark.parametrize(
    "switches",
    [
        {},
        {"verdict_headers": ("cb_status",), "failure_status": 200},
        {"verdict_headers": ("pc_status",), "failure_status": 200, "header_prefix": "original_"},
        {"verdict_headers": (), "not_found_as_verdict": True},
        {"not_found_as_verdict": True, "header_prefix": "original-header-"},
    ],
)
async def test_the_sites_status_makes_the_page_in_every_dialect(double, site, switches):
    for name, value in switches.items():
        setattr(double, name, value)
    for status in (200, 404, 410, 401, 403, 429, 500, 503):
        page = await render(site.add("/", Reply("words", status, headers={"retry-after": "7"})))
        assert (page.status, page.backend, page.headers["retry-after"]) == (status, "managed", "7")
        assert page.html == ("words" if status in (200, 404, 410) else None)
        assert set(page.headers) == {"content-type", "content-length", "retry-after"}
    assert len(double.queries) == 8


@pytest.mark.parametrize(
    ("answer", "reason", "status"),
    [
        ((200, 503, 200), Reason.CHALLENGE, 200),
        ((520, 525, 0), Reason.CHALLENGE, None),
        ((520, 515, 515), Reason.DNS, None),
        ((520, 0, 0), Reason.TIMEOUT, None),
        ((520, 522, 522), Reason.TIMEOUT, None),
        ((520, 521, 521), Reason.CONNECT, None),
        ((520, 520, 200), Reason.CONNECT, None),
        ((520, 601, 0), Reason.CONNECT, None),
        ((520, 422, 0), Reason.INVALID_URL, None),
        ((520, 705, 302), Reason.CHALLENGE, None),
        ((200, 503, 301), Reason.CHALLENGE, None),
        ((520, 525, 404), Reason.CHALLENGE, 404),
        ((520, 576, 401), Reason.CHALLENGE, 401),
        ((520, 503, 204), Reason.CHALLENGE, 204),
        ((520, 525, 503), Reason.CHALLENGE, 503),
        ((520, 999, 301), Reason.CONNECT, None),
        ((520, 999, 304), Reason.CONNECT, None),
        ((520, 599, 502), Reason.CONNECT, None),
        ((200,), Reason.CONNECT, None),
        ((404,), Reason.CONNECT, None),
        ((502,), Reason.CONNECT, None),
        ((400,), Reason.INVALID_URL, None),
        ((503,), Reason.CONNECT, None),
        ((499,), Reason.CONNECT, None),
        ((504,), Reason.CONNECT, None),
        ((None,), Reason.CONNECT, None),
    ],
)
async def test_an_answer_with_no_page_is_an_error_and_is_not_retried(
    double, answer, reason, status
):
    double.script(*answer, body="<p>no page")
    error = await failure(URL)
    assert (error.reason, error.status, len(double.queries)) == (reason, status, 1)


async def test_cb_status_beats_pc_status_which_beats_the_http_status(double):
    double.script(520, 200, body="page", headers={"pc_status": "525"})
    assert (await render(URL)).html == "page"
    double.script(200, body="page", headers={"pc_status": "525"})
    assert (await failure(URL)).reason == Reason.CHALLENGE
    double.script(200, body="page", headers={"original_status": "200"})
    assert (await render(URL)).html == "page"


@pytest.mark.parametrize(
    ("answer", "is_down"),
    [
        *(((520, verdict, 0), True) for verdict in (515, 521, 522, 523)),
        *(((520, verdict, 302), False) for verdict in (515, 521)),
        *(((520, verdict, 0), False) for verdict in (0, 520, 599)),
        *(((outer,), False) for outer in (502, 503, 504, None)),
    ],
)
async def test_only_a_site_that_gave_no_connection_is_unreachable(double, answer, is_down):
    double.script(*answer)
    error = await failure(URL)
    assert (error.unreachable, error.unsent, error.status) == (is_down, is_down, None)


async def test_a_site_that_hangs_up_is_not_down(double, site, closed_port):
    async def hang_up(incoming):
        return None

    assert not (await failure(site.add("/", hang_up))).unsent
    assert (await failure(closed_port)).unreachable


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_a_followed_redirect_gives_the_final_page(double, site, status):
    end = site.add("/docs/end", "<a href=next>On</a>")
    url = site.add("/", redirect(end, status)) + "#/route"
    page = await render(url)
    assert (page.status, page.final_url) == (200, end + "#/route")
    assert page.redirects == (Redirect(url, status),)
    assert [link.url for link in page.links] == [site.base + "/docs/next"]


@pytest.mark.parametrize(("sent", "seen"), [(404, 404), (429, 429), (502, 500)])
async def test_behind_a_redirect_the_verdict_gives_the_status(double, site, sent, seen):
    double.not_found_as_verdict = True
    end = site.add("/end", Reply("words", sent))
    page = await render(site.add("/", redirect(end)))
    assert (page.status, page.final_url, len(page.redirects)) == (seen, end, 1)


async def test_a_redirects_own_headers_are_not_the_pages(double):
    hop = {"original_header_location": "/a.json", "original_header_content-type": "text/html"}
    final = {"url": URL + "a.json", "content-type": "application/json"}
    double.script(200, 200, 301, body="[1]", headers=hop | final)
    assert dict((await render(URL)).headers) == {"content-type": "application/json"}


async def test_a_redirect_that_ends_where_it_began(double, site):
    async def form(incoming):
        return redirect("/", 303) if incoming.method == "POST" else Reply("saved")

    page = await render(Request(site.add("/", form), method="POST", body=b"a=1"))
    assert (page.status, page.html) == (200, "saved")
    double.script(200, 200, 302)
    double.script(200, 200, 302, body="Moved", headers={"original_header_location": "/away"})
    assert [(await failure(URL)).reason for _ in range(2)] == [Reason.REDIRECT_LOOP] * 2


@pytest.mark.parametrize("backend", ["managed", "auto"])
@pytest.mark.slow
async def test_a_crawl_goes_on_through_redirects(double, site, backend):
    def for_the_api(path, reply):
        async def answer(incoming):
            asked = double.queries and double.queries[-1]["url"] == site.base + path
            return reply if asked else Reply(status=403)

        return site.add(path, answer)

    for_the_api("/robots.txt", redirect("/rules", 301))
    site.add("/rules", Reply("User-agent: *\nDisallow: /private", content_type="text/plain"))
    site.add("/home", "<h1>Home</h1><a href=/private>a</a><a href=/walled>b</a>")
    site.add("/wall", Reply(status=403))
    for_the_api("/walled", redirect("/wall"))
    url = for_the_api("/", redirect("/home", 301))
    options = {"backend": backend, "max_managed": 9, "retries": 0, "per_host": 1}
    async with trawl.open_crawl([url], follow="host", extract="h=h1", **options) as results:
        found = {result.url.removeprefix(site.base): result async for result in results}
    outcomes = {path: result.outcome for path, result in found.items()}
    assert outcomes == {"/": "ok", "/private": "skipped", "/walled": "blocked"}
    assert [item["h"] for item in found["/"].items] == ["Home"]


async def test_the_need_for_javascript_is_told_once(double, caplog):
    double.script(200, 207, body="<p>shell", times=2)
    async with opened() as renderer:
        for _ in range(2):
            await renderer.render(Request(URL))
    assert caplog.text.count("CRAWLBASE_JS_TOKEN") == 1


async def test_older_spellings_of_url_and_headers(double):
    headers = {"url": "http%3A%2F%2Fmoved.invalid%2Fa", "original_headers": '{"ETag": "1"}'}
    double.script(200, 200, headers=headers)
    page = await render(URL)
    assert (page.final_url, dict(page.headers)) == ("http://moved.invalid/a", {"etag": "1"})


async def test_calls_are_counted_as_the_ledger_counts_them(double, site):
    double.script(200, 207)
    async with opened(max_body_size=100) as renderer:
        await renderer.render(Request(URL))
        for status in (200, 204, 404, 403, 500):
            await renderer.render(Request(site.add("/", Reply(status=status))))
        with pytest.raises(RenderError, match="--max-body-size"):
            await renderer.render(Request(site.add("/", "x" * 101)))
        statistics = renderer.statistics()
    assert (statistics.billed_calls, statistics.free_calls) == (4, 3)
    assert sum(entry.billed for entry in double.ledger) == 4


async def test_url_and_headers_reach_the_site_unchanged(double, site):
    url = site.add("/", "page").replace("//", "//me:pw@") + "?a=%26+b&token=x#/route"
    request = Request(url, headers={"X-Own": "a: b", "Cookie": "c=1|2"})
    page = await render(request, header={"X-All": "1"}, country="de")
    [hit] = site.log
    assert hit.target == "/?a=%26+b&token=x"
    assert page.url == page.final_url == site.base + hit.target + "#/route"
    sent = [hit.headers[name] for name in ("x-own", "x-all", "cookie", "authorization")]
    assert sent == ["a: b", "1", "c=1|2", "Basic bWU6cHc="]
    assert (hit.headers["user-agent"], double.queries[0]["country"]) == (USER_AGENT, "DE")


async def test_the_gate_is_asked_about_a_redirect_with_no_slot_held(double, site):
    async with opened(concurrency=1) as renderer:

        async def check(url):
            assert renderer.statistics().pool.in_use == 0
            raise RenderError(Reason.ROBOTS, url)

        gate = Gate(check)
        await renderer.render(Request(site.add("/end", "end")), gate)
        with pytest.raises(RenderError, match="/end"):
            await renderer.render(Request(site.add("/", redirect("/end"))), gate)
    assert gate.fetches == [{"billed": True, "timeout": 120}] * 2


async def test_a_silent_site_costs_its_own_deadline(double, site):
    async with opened(concurrency=1, timeout=1) as renderer:
        with pytest.raises(RenderError, match="--timeout"):
            await renderer.render(Request(site.add("/hang", lambda _: trio.sleep_forever())))
        assert (await renderer.render(Request(site.add("/", "next")))).html == "next"


async def test_twenty_calls_are_in_flight_and_no_more(double, site):
    full = trio.Event()

    async def hold(incoming):
        if len(site.log) == 20:
            full.set()
        await full.wait()
        return Reply("page")

    async with opened() as renderer, trio.open_nursery() as nursery:
        for _ in range(50):
            nursery.start_soon(renderer.render, Request(site.add("/", hold)))
    pool = renderer.statistics().pool
    assert (pool.peak_in_use, pool.created, len(double.queries)) == (20, 20, 50)


async def test_calls_keep_to_the_rate_even_if_the_gate_lets_them_go_together(
    mock_clock, double, site
):
    class Barrier(Gate):
        @asynccontextmanager
        async def fetch(self, url, **terms):
            await trio.sleep_until(10)
            yield

    mock_clock.autojump_threshold, double.rate = 0.1, 2
    async with opened(managed_rate=2) as renderer, trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(renderer.render, Request(site.base), Barrier())
    assert len(double.queries) == len(double.ledger) == 5


async def test_the_apis_429_is_waited_out_beyond_the_deadline(mock_clock, double, site):
    mock_clock.autojump_threshold = 0.2
    double.script(429, headers={"retry-after": "30"})
    double.script(429, headers={"retry-after": "86400"})
    page = await render(site.add("/", "page"), timeout=5)
    assert (page.html, site.log[0].at) == ("page", pytest.approx(30 + LONGEST_PAUSE))


async def test_endless_429s_end_and_are_not_blamed_on_the_site(mock_clock, double):
    mock_clock.autojump_threshold = 0.2
    double.script(429, headers={"retry-after": "60"}, times=100)
    error = await failure(URL)
    assert (error.status, error.retry_after, len(double.queries)) == (None, None, 5)
    assert "--managed-rate" in str(error)


async def test_a_pause_holds_back_those_who_already_wait(autojump_clock):
    pacer, starts = RateLimiter(gap=1), []

    async def go():
        await pacer.wait_turn()
        starts.append(trio.current_time())

    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(go)
        await trio.sleep(1.5)
        pacer.pause(10)
    assert starts == [0, 1, 11.5, 12.5]


@pytest.mark.parametrize(
    ("environ", "settings", "remedy"),
    [
        ({"CRAWLBASE_TOKEN": " "}, {}, "Set CRAWLBASE_JS_TOKEN"),
        ({"CRAWLBASE_TOKEN": '"quoted"'}, {}, "stray quotes"),
        ({"TRAWL_CRAWLBASE_URL": "localhost"}, {}, "TRAWL_CRAWLBASE_URL"),
        ({"TRAWL_CRAWLBASE_URL": "http://localhost/?a"}, {}, "no query"),
        ({}, {"wait": "load"}, "CRAWLBASE_JS_TOKEN"),
        ({}, {"wait_for": "h1"}, "CRAWLBASE_JS_TOKEN"),
        ({}, {"images": True}, "CRAWLBASE_JS_TOKEN"),
        ({}, {"header": {"x-key": "a|b"}}, "x-key"),
        ({}, {"insecure": True}, "--insecure"),
        ({}, {"max_redirects": 3}, "--max-redirects"),
        ({}, {"locale": "de"}, "--locale"),
        ({}, {"block": "font"}, "--block"),
        ({}, {"scroll": True}, "scroll"),
        ({}, {"storage_state": LOGIN}, "--send-cookies"),
    ],
)
async def test_what_cannot_work_is_refused_at_open(double, monkeypatch, environ, settings, remedy):
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SetupError, match=remedy):
        await opened(**settings).__aenter__()


@pytest.mark.parametrize("options", [{"wait_for": "h1"}, {"headers": {"x-key": "a|b"}}])
async def test_a_request_that_cannot_work_is_refused_before_any_call(double, options):
    with pytest.raises(SetupError):
        await render(Request(URL, **options))
    assert double.queries == []


async def test_trouble_with_the_account_stops_the_run(double, monkeypatch, closed_port):
    double.script(403)
    with pytest.raises(SetupError, match="refuses the token in CRAWLBASE_TOKEN"):
        await render(URL)
    double.credit = 0
    with pytest.raises(SetupError, match="no credit left"):
        await render(URL)
    monkeypatch.setenv("CRAWLBASE_TOKEN", "wrong")
    with pytest.raises(SetupError, match="does not know the token"):
        await render(URL)
    monkeypatch.setenv("TRAWL_CRAWLBASE_URL", closed_port)
    with pytest.raises(SetupError, match="cannot be reached"):
        await render(URL)


async def test_the_token_shows_nowhere_even_if_the_api_echoes_it(double, caplog):
    caplog.set_level(logging.DEBUG)
    echo = f"{double.url}?token={double.token}"
    answers = [(200, 200), (404,), (400,), (401,), (500,), (520, 515, 515), (None,)]
    shown = []
    async with opened() as renderer:
        for answer in answers:
            double.script(*answer, body=echo, headers={"url": echo, "original_via": echo})
            try:
                page = await renderer.render(Request(URL))
                shown += [page, page.body, dict(page.headers)]
            except TrawlError as error:
                shown += traceback.format_exception(error)
                while error := error.__cause__ or error.__context__:
                    shown.append(error)
        shown += [renderer, vars(renderer), renderer.statistics(), double, caplog.text]
    assert "[token]" in repr(shown)
    assert double.token not in repr(shown)


async def test_a_plain_request_goes_directly(double, js_token, site):
    for status in (200, 404, 500):
        url = site.add("/robots.txt", Reply("rules", status))
        assert (await render(Request(url, plain=True), wait_for="h1")).status == status
    assert double.queries == []


@pytest.mark.parametrize(
    "refusal",
    [Reply(status=403), Reply(status=429), Reply(headers={"cf-mitigated": "challenge"}), None],
)
async def test_a_refused_plain_request_goes_by_the_normal_token(double, js_token, site, refusal):
    async def picky(incoming):
        return refusal if len(site.log) == 1 else Reply("rules and more", 200, "text/plain")

    gate = Gate()
    page = await render(Request(site.add("/robots.txt", picky), plain=True, truncate=5), gate)
    assert (page.text, double.queries[0]["token"]) == ("rules", double.token)
    assert [terms.get("billed", False) for terms in gate.fetches] == [False, True]


async def test_if_the_api_fails_too_the_direct_answer_stands(double, site, closed_port):
    assert "connection refused" in str(await failure(Request(closed_port, plain=True)))
    double.script(503)
    assert (await render(Request(site.add("/", Reply(status=403)), plain=True))).status == 403


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({}, {"ajax_wait": "true"}),
        ({"wait": "load"}, {}),
        ({"wait_for": "p"}, {"ajax_wait": "true", "page_wait": "2000"}),
    ],
)
async def test_the_javascript_token_is_preferred_and_waits(double, js_token, options, sent):
    double.script(200, 200, body="<p>page")
    async with opened() as renderer:
        await renderer.render(Request(URL, **options))
    assert Capability.SCRIPTS in renderer.capabilities
    [query] = double.queries
    assert query["token"] == double.js_token
    assert {name: value for name, value in query.items() if "wait" in name} == sent


async def test_the_selector_is_looked_for_in_2xx_html_that_is_no_challenge(double, js_token):
    double.script(200, 200, body="<p>no price")
    error = await failure(URL, wait_for=".price")
    assert (error.reason, ".price" in str(error)) == (Reason.TIMEOUT, True)
    double.script(200, 200, 404, body="<p>gone")
    double.script(200, 200, body="{}", headers={"content-type": "application/json"})
    double.script(200, 200, body="<p>wait", headers=CHALLENGE)
    bodies = [(await render(URL, wait_for=".price")).body for _ in range(3)]
    assert bodies == [b"<p>gone", b"{}", b"<p>wait"]


@pytest.mark.slow
async def test_a_rendered_page_is_utf8_whatever_the_site_sent(double, js_token, site):
    html = "<meta charset=shift_jis><script>document.title = '日本' + '語'</script>"
    reply = Reply(html.encode("shift_jis"), content_type="text/html; charset=shift_jis")
    assert (await render(site.add("/", reply))).title == "日本語"


async def test_actions_and_device_become_options(double, js_token):
    double.script(200, 200, body="<p>page")
    actions = [Click("#a"), Click("#b", optional=True), Scroll(), Wait(0.5)]
    await render(Request(URL, actions=actions, wait_for="p"), device="mobile")
    [query] = double.queries
    names = ("css_click_selector", "scroll", "scroll_interval", "page_wait", "device")
    assert [query[name] for name in names] == ["#a|#b,body", "true", "8", "2500", "mobile"]
    assert all(word in query["user_agent"] for word in ("Mobile", "trawl/"))


@pytest.mark.parametrize(
    "options",
    [
        {"actions": [Scroll(), Click("a")]},
        {"actions": [Scroll(), Scroll()]},
        {"actions": [Wait("p")]},
        {"actions": [Wait(61)]},
        {"actions": [Click("[lang|=en]")]},
        {"actions": [Click("//a")]},
        {"actions": [Click("a:has-text(Next)")]},
        {"method": "POST", "screenshot": True},
    ],
)
async def test_what_the_api_cannot_express_is_refused(double, js_token, options):
    with pytest.raises(SetupError, match="--backend local"):
        await render(Request(URL, **options))
    assert double.queries == []


@pytest.mark.slow
async def test_a_click_on_nothing_names_its_selector(double, js_token, site):
    error = await failure(Request(site.add("/", "<p>Text"), actions=[Click("#never")]))
    assert (error.reason, "#never" in str(error)) == (Reason.TIMEOUT, True)


async def test_a_lost_screenshot_is_a_failure_that_hides_its_url(double, js_token, site):
    double.script(200, 200, body="<p>page", headers={"screenshot_url": f"{site.base}/secret"})
    error = await failure(Request(URL, screenshot=True))
    assert (error.reason, "secret" in str(error)) == (Reason.CONNECT, False)


@pytest.mark.parametrize("send_cookies", [False, True])
async def test_cookies_reach_the_api_only_on_request(double, site, send_cookies):
    url = site.add("/", Reply(status=403))
    await render(Request(url, plain=True, login=LOGIN), send_cookies=send_cookies)
    assert site.log[0].headers["cookie"] == "id=hunter2"
    assert ("hunter2" in repr(double.queries)) == send_cookies
    if send_cookies:
        await render(url, storage_state=LOGIN, send_cookies=True)
        assert site.log[-1].headers["cookie"] == double.queries[-1]["cookies"] == "id=hunter2"

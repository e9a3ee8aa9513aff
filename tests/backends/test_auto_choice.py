"""How auto chooses, between backends that are made up."""

import itertools
import logging

import attrs
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

import trawl
from tests.benchmarks import auto_burst
from trawl._backends.auto import verifier
from trawl._backends.auto.comparison import PageFingerprint
from trawl._backends.auto.methods import PlainHttp
from trawl._backends.auto.renderer import AutoRenderer, ManagedFallback
from trawl._backends.auto.verifier import PageGroup, Verifier
from trawl._config.settings import RendererSettings
from trawl._model.credentials import StorageState
from trawl._model.extraction import Extraction
from trawl._model.page_use import PageUse
from trawl._model.renderer import Budget

SCRIPT = "<script src=/site.js></script>"
ARTICLE = f"<title>A</title><p>{'Many words. ' * 50}</p>{SCRIPT}"
WORDS = ["".join(letters) for letters in itertools.product("bcdfg", "aeiou", "lmnpr", "st")]


@attrs.define
class Backend:
    name: str
    log: list
    answer: object = ARTICLE  # HTML, a status, a status with headers, or a function of the URL
    budget: Budget = attrs.Factory(lambda: Budget(None))
    warnings: tuple = ()
    concurrency = 1
    capabilities = frozenset(trawl.Capability)

    async def render(self, request, gate):
        async with self.budget.reserve():
            self.log.append((self.name, trio.current_time()))
            await trio.sleep(1)
        answer = self.answer(request.url) if callable(self.answer) else self.answer
        if isinstance(answer, str):
            page = trawl.Page(url=request.url, body=answer.encode(), backend=self.name)
            return attrs.evolve(page, warnings=self.warnings)
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        return trawl.Page(url=request.url, status=status, headers=headers, backend=self.name)

    def statistics(self):
        return trawl.RendererStatistics()


class Rig:
    def __init__(self, *, paid=True, is_remote=False, **settings):
        self.log = []
        names = ("http", "local", "managed")
        self.http, self.local, self.managed = (Backend(name, self.log) for name in names)
        paid = (
            ManagedFallback(self.managed, lambda request: not request.login, is_remote)
            if paid
            else None
        )
        self.auto = AutoRenderer(RendererSettings(**settings), self.http, self.local, paid)

    async def route(self, path="/p/1", base="http://127.0.0.1", **options):
        """The backends that one page went through."""
        before = len(self.log)
        await self.auto.render(trawl.Request(base + path, **options))
        return " ".join(name for name, _ in self.log[before:])

    async def routes(self, count, **options):
        return [await self.route(f"/p/{n}", **options) for n in range(count)]


async def test_a_static_site_is_sampled_now_and_then(autojump_clock):
    routes = await Rig().routes(200)
    assert routes[:5] == ["http local"] * 3 + ["http"] * 2
    assert [n for n, route in enumerate(routes) if route != "http"][3:] == [13, 34, 75, 126, 177]


async def test_pages_without_scripts_are_sampled_rarely_until_one_has_a_script(autojump_clock):
    rig = Rig()
    rig.http.answer = rig.local.answer = ARTICLE.replace(SCRIPT, "")
    routes = await rig.routes(400)
    assert [n for n, route in enumerate(routes) if route != "http"][3:] == [13, 34, 75, 156, 317]
    rig.http.answer, rig.local.answer = ARTICLE, ARTICLE + "7 EUR"
    assert "http" not in await rig.routes(20)


async def test_line_breaks_from_a_style_sheet_need_no_browser_but_a_frame_does(autojump_clock):
    rig = Rig()
    rig.http.answer, rig.local.answer = "<a>Home</a> <a>Shop</a>", "<a>Home</a><br><a>Shop</a>"
    assert (await rig.routes(5))[-1] == "http"
    rig.http.answer += "<iframe src=/prices></iframe>"
    assert await rig.route() == "http local"


@pytest.mark.parametrize("pattern", ["/{}", "/blog/{}/", "/{}/about", "/{0}/{0}/{0}.html"])
async def test_words_in_urls_do_not_keep_a_site_dear(autojump_clock, pattern):
    rig = Rig()
    routes = [await rig.route(pattern.format(word)) for word in WORDS]
    assert routes.count("http") > 0.9 * len(routes)


@pytest.mark.parametrize(
    "added",
    [
        "<b>7 EUR</b>",
        "<a href=/more></a>",
        "<img src=/photo.jpg>",
        "<i data-price=7></i>",
        '<script type="application/ld+json">{"price": 7}</script>',
    ],
)
async def test_whatever_a_script_adds_keeps_pages_in_the_browser(autojump_clock, added):
    rig = Rig()
    rig.local.answer = ARTICLE + added
    routes = await rig.routes(100)
    assert "http" not in routes
    assert routes.count("local") > 90


async def test_a_class_matters_only_if_it_is_extracted(autojump_clock):
    rig = Rig()
    rig.http.answer = ARTICLE.replace("<p>", "<p class=unknown>")
    rig.local.answer = ARTICLE.replace("<p>", "<p class=sold>")
    assert "http" in await rig.routes(5)
    use = PageUse(extraction=Extraction(["state=p@class"], None))
    assert "http" not in await rig.routes(5, _use=use)


@pytest.mark.parametrize(
    "odd",
    [
        ARTICLE + "<span id=price></span>",
        ARTICLE + "<span id=price>Loading...</span>",
        ARTICLE + "<script>price()</script>",
        ARTICLE + "<img src=a onerror=price()>",
        f"<title>A</title><p>Menu</p>{SCRIPT}",
    ],
)
async def test_an_odd_page_among_static_ones_is_rendered(autojump_clock, odd):
    rig = Rig()
    rig.http.answer = lambda url: odd if url.endswith(("4", "9")) else ARTICLE
    rig.local.answer = lambda url: odd + "7 EUR" if url.endswith(("4", "9")) else ARTICLE
    routes = await rig.routes(100)
    assert set(routes[4::5]) == {"http local"}
    assert routes.count("http") > 70


async def test_a_missing_selector_is_looked_for_in_the_browser(autojump_clock):
    rig = Rig()
    assert "http" in await rig.routes(5, wait_for="p")
    rig.http.answer = ARTICLE.replace("p>", "div>")
    assert await rig.route(wait_for="p") == "http local"


async def test_a_site_that_changes_goes_back_to_the_browser(autojump_clock):
    rig = Rig()
    await rig.routes(100)
    rig.local.answer = ARTICLE + "7 EUR"
    assert "http" not in (await rig.routes(150))[verifier.LONGEST_GAP :]


@pytest.mark.parametrize(
    "options", [{"method": "POST"}, {"login": StorageState()}, {"pdf": True}, {"archive": True}]
)
async def test_some_requests_are_never_compared(autojump_clock, options):
    assert await Rig().routes(5, **options) == ["local"] * 5


async def test_a_block_gets_a_new_session_and_then_managed(autojump_clock, caplog):
    caplog.set_level(logging.INFO, "trawl")
    rig = Rig()
    rig.http.answer = rig.local.answer = 403
    assert await rig.routes(5) == ["http local managed"] * 3 + ["managed"] * 2
    assert "to the managed API: the site blocked it" in caplog.text
    await trio.sleep(verifier.FIRST_PROBE)
    assert await rig.routes(2) == ["local local managed", "managed"]
    rig.local.answer = ARTICLE
    await trio.sleep(verifier.LONGEST_PROBE)
    assert await rig.routes(1) == ["local"]
    assert "managed" not in " ".join(await rig.routes(5))
    served = rig.auto.statistics().served
    assert (served["managed", "blocked"], served["managed", "site blocks"]) == (4, 3)


async def test_what_never_goes_to_managed(autojump_clock):
    for rig, options, route in [
        (Rig(paid=False), {}, "http local"),
        (Rig(), {"method": "POST"}, "local"),
        (Rig(), {"login": StorageState()}, "local local"),
        (Rig(is_remote=True), {}, "http local"),
    ]:
        rig.http.answer = rig.local.answer = 403
        assert await rig.route(**options) == route


async def test_a_blocked_page_that_the_budget_leaves_out_says_so(autojump_clock):
    rig = Rig()
    rig.http.answer = rig.local.answer = 403
    rig.managed.budget = Budget(0)
    for _ in range(5):
        with pytest.raises(trawl.RenderError) as caught:
            await rig.route()
        assert caught.value.reason is trawl.Reason.BUDGET


async def test_after_a_timeout_over_http_the_retry_is_rendered(autojump_clock):
    def hang(url):
        raise trawl.RenderError(trawl.Reason.TIMEOUT)

    rig = Rig()
    rig.http.answer = hang
    with pytest.raises(trawl.RenderError):
        await rig.route()
    assert await rig.route() == "local"


async def test_retry_after_is_sat_out_or_left_to_the_caller(autojump_clock):
    rig = Rig()
    rig.http.answer = rig.local.answer = (429, {"retry-after": "20"})
    await rig.route()
    assert rig.log == [("http", 0), ("local", 21), ("managed", 42)]
    rig.http.answer = (429, {"retry-after": "600"})
    assert await rig.route() == "http"


def test_overflow_holds_the_wait_down_within_its_cap():
    without, tight, ample = map(auto_burst.figures_for, (None, 200, 1000))
    assert (without.billed, tight.billed) == (0, 200)
    assert ample.billed < 1000
    assert ample.wait(1) == pytest.approx(auto_burst.OVERFLOW_AFTER)
    assert ample.wait(1) < tight.wait(1) < without.wait(1)


@given(st.lists(st.tuples(st.frozensets(st.integers(0, 3)), st.booleans())), st.booleans())
def test_a_look_that_just_differed_is_not_vouched_for(samples, is_held):
    group = PageGroup()
    for slots, alike in samples:
        look = PageFingerprint(frozenset({1}), frozenset((n % 2, n) for n in slots), 100)
        group.record(look, matched=alike, now=0)
        assert alike or not group.trusts(look, now=0, is_held=is_held)


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(verifier, "PATTERNS_KEPT", 3)
    records = Verifier()
    used, unused = (records.pattern_stats("http", name) for name in ("used", "unused"))
    for number in range(10):
        records.pattern_stats("http", str(number))
        assert records.pattern_stats("http", "used") is used
    assert records.pattern_stats("http", "unused") is not unused


async def test_a_retry_after_that_the_caller_never_sees_holds_other_pages(autojump_clock):
    rig = Rig()
    rig.http.answer = (429, {"retry-after": "20"})
    async with trio.open_nursery() as nursery:
        nursery.start_soon(rig.route)
        await trio.sleep(5)
        await rig.route("/other", pdf=True)
    assert rig.log[:2] == [("http", 0), ("local", 21)]


async def test_a_further_method_is_verified_on_its_own_record(autojump_clock):
    rig = Rig()
    rig.http.answer = ARTICLE + "Wrong"
    rig.auto._chooser._methods.insert(1, PlainHttp(Backend("second", rig.log), "second"))
    routes = await rig.routes(40)
    assert routes.count("second local") >= verifier.SAMPLES
    assert routes.count("second") > 25
    assert "http" not in routes


async def test_the_log_names_the_pattern_and_the_reason(autojump_clock, caplog):
    caplog.set_level(logging.INFO, "trawl")
    rig = Rig()
    await rig.routes(3)
    assert "With plain HTTP, 3 samples of 127.0.0.1/p/" in caplog.text
    rig.local.answer = ARTICLE + "7 EUR"
    await rig.route("/shop/a")
    assert "this sample of 127.0.0.1/shop/* differs in its text" in caplog.text

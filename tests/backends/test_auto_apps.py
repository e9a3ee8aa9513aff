"""auto gives every record right on apps that try to fool its shortcuts.

Many faults share a crawl here. `python -m tests.sites.misleading_apps` tries each on its own.
"""

import itertools

import pytest
import trio

import trawl
from tests.sites.misleading_apps import EVERY_PAGE, App, crawl_app
from tests.sites.misleading_faults import GROUPS
from trawl.testing._server import serve

pytestmark = pytest.mark.slow

FIRST_RARE_PAGE = 7  # after the samples by which a method earns trust
CRAWLS_AT_ONCE = 5  # a crawl with one session mostly waits
# Only a page's start-up shows these. Samples find them on every page, and nothing can on one.
ONLY_AT_START = ["redirect-at-start", "first-visit-only"]
NEED_FRAMES = ["virtual-list", "intersection-observer", "offset-width", "transition-end"]
NEED_FRAMES += ["animation-end", "web-animation", "animation-frame", "visibility-state"]


async def mistakes_of(*apps, **options):
    """Crawl each (faults, pages) in a session of its own, so that its pages follow each other."""
    found, limiter = [], trio.CapacityLimiter(CRAWLS_AT_ONCE)

    async def crawl(faults, pages):
        async with limiter:
            mistakes, _ = await crawl_app(faults, pages, **options)
        for n, text in mistakes.items():
            causes = [name for name, page in faults.items() if page in (EVERY_PAGE, n, n - 1)]
            found.append(f"page {n}, near {causes}: {text}")

    async with trio.open_nursery() as nursery:
        for app in apps:
            nursery.start_soon(crawl, *app)
    return found


def rare(names, gap=2):
    """Each fault on one page, and then an honest page, which shows what the fault left behind."""
    faults = {name: FIRST_RARE_PAGE + gap * place for place, name in enumerate(names)}
    return faults, max(faults.values()) + 1


async def test_faults_on_rare_pages(shared_browser):
    apps = []
    for kind, group in GROUPS.items():
        names = [
            name
            for name in group
            if not group[name].release and name not in [*ONLY_AT_START, "sticky-setting"]
        ]
        # Another document costs two full loads. With no success between, auto would stop trying.
        apps.append(rare(names, gap=3 if kind == "documents" else 2))
    assert await mistakes_of(*apps) == []


async def test_faults_on_every_page(shared_browser):
    # One to an app, since the first that is found out would keep the others from being tried.
    names = ["no-router", "missing-field", "recently-viewed", "virtual-list", "transition-end"]
    assert await mistakes_of(*(({name: EVERY_PAGE}, 7) for name in names)) == []


async def test_a_site_that_changes_during_the_crawl(shared_browser):
    assert await mistakes_of(({"new-release": 8}, 10), ({"new-script-at-old-url": 8}, 12)) == []


async def test_pages_that_need_drawing_in_an_app_with_no_router(shared_browser):
    faults, pages = rare([name for name in GROUPS["layout"] if name in NEED_FRAMES], gap=1)
    faults = {name: page + 9 for name, page in faults.items()} | {"no-router": EVERY_PAGE}
    mistakes, served = await crawl_app(faults, pages + 9)
    assert mistakes == {}
    assert served["local", "not drawn"] >= len(NEED_FRAMES) / 2


async def test_an_app_is_started_rarely_but_each_document_is_asked_for_in_its_turn(shared_browser):
    app, asked = App({}, 20), []

    async def answer(incoming):
        asked.append((incoming.path, trio.current_time()))
        return await app.answer(incoming)

    async with serve(answer) as app.base:
        options = {"backend": "auto", "concurrency": 1, "delay": 0.2}
        async with trawl.open_crawl(app.urls, **options) as crawl:
            assert [app.mistake(result) async for result in crawl] == [None] * 20
            assert crawl.statistics().renderer.served["local", "in-app"] >= 13
    documents = [(path, time) for path, time in asked if path.startswith("/boats/")]
    assert {app.base + path for path, _ in documents} == set(app.urls)
    assert min(b - a for (_, a), (_, b) in itertools.pairwise(documents)) >= 0.19
    assert sum(path == "/app.js" for path, _ in asked) <= 8


async def test_a_setting_that_one_of_several_tabs_has_kept(shared_browser):
    assert await mistakes_of(({"sticky-setting": 15}, 30), sessions=3) == []


async def test_hash_routes(shared_browser):
    names = ["no-router", "failed-call", "stale-title", "router-redirect"]
    assert await mistakes_of(({}, 10), rare(names), hash_routes=True) == []

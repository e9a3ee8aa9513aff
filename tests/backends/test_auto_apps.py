"""auto gives every record right on apps that try to fool its shortcuts.

Many faults share a crawl here. `python -m tests.sites.misleading_apps` tries each on its own.
"""

import pytest
import trio

from tests.sites.misleading_apps import EVERY_PAGE, crawl_app
from tests.sites.misleading_faults import GROUPS

pytestmark = pytest.mark.slow

FIRST_RARE_PAGE = 7  # after the samples by which a method earns trust
CRAWLS_AT_ONCE = 5  # a crawl with one session mostly waits
# On every page, the samples find these. On one page only, they give a wrong record.
NOT_CAUGHT = [
    "redirect-at-start",
    "stale-link",
    "recently-viewed",
    "visit-counter",
    "first-visit-only",
    "wrong-cache-key",
    "wrong-cache-key-of-widget",
]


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
        names = [name for name in group if not group[name].release and name not in NOT_CAUGHT]
        # Another document costs two full loads. With no success between, auto would stop trying.
        apps.append(rare(names, gap=3 if kind == "documents" else 2))
    assert await mistakes_of(*apps) == []


@pytest.mark.xfail(reason="the checks of each page miss these")
async def test_rare_faults_that_are_not_caught(shared_browser):
    assert await mistakes_of(rare(NOT_CAUGHT, gap=1)) == []


async def test_faults_on_every_page(shared_browser):
    # One to an app, since the first that is found out would keep the others from being tried.
    names = ["no-router", "missing-field", "recently-viewed", "virtual-list", "transition-end"]
    assert await mistakes_of(*(({name: EVERY_PAGE}, 7) for name in names)) == []


async def test_a_site_that_changes_during_the_crawl(shared_browser):
    assert await mistakes_of(({"new-release": 8}, 10), ({"new-script-at-old-url": 8}, 12)) == []


async def test_hash_routes(shared_browser):
    names = ["no-router", "failed-call", "stale-title", "router-redirect"]
    assert await mistakes_of(({}, 10), rare(names), hash_routes=True) == []

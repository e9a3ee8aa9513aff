"""On real Chromium and the practice shop."""

import pytest

import trawl
from trawl.testing import open_shop
from trawl.testing._shop import PASSWORD, USERNAME


def member_of(shop, password=PASSWORD, **handler):
    plugin = trawl.Plugin(
        "member", start=[f"{shop.base}/account/p/{slug}" for slug in shop.products]
    )

    @plugin.login(expired=lambda page: page.first("form#login"))
    async def log_in(tab):
        await tab.goto(f"{shop.base}/login")
        await tab.fill("[name=username]", USERNAME)
        await tab.fill("[name=password]", password)
        await tab.click("button")

    @plugin.page("/account/p/*", **handler)
    async def product(visit):
        if handler.get("live"):
            price = await visit.tab.evaluate("document.querySelector('.price').textContent")
        else:
            price = visit.page.first(".price").text
        visit.emit({"name": visit.page.first("h1").text, "price": price})

    return plugin


@pytest.mark.parametrize(
    ("handler", "concurrency"), [({"wait_for": ".price"}, 4), ({"live": True}, 1)]
)
@pytest.mark.slow
async def test_one_login_is_shared_and_renewed(tmp_path, handler, concurrency):
    async with open_shop(login_pages=10) as shop:
        options = {"concurrency": concurrency, "max_session_uses": 5, "job": tmp_path / "job"}
        async with trawl.open_crawl(plugins=[member_of(shop, **handler)], **options) as crawl:
            items = [item async for result in crawl for item in result.items]
        prices = {
            product.name: f"${product.member_price:.2f}" for product in shop.products.values()
        }
        assert (len(items), {item["name"]: item["price"] for item in items}) == (24, prices)
        assert (shop.logins, crawl.statistics().retries) == (3, 0)
        stored = (tmp_path / "job").read_bytes()
        assert not any(token.encode() in stored for token in shop._pages_served)


@pytest.mark.slow
async def test_a_login_that_does_not_work_stops_the_crawl():
    async with open_shop() as shop:
        with pytest.raises(trawl.SetupError, match=f"After 3 logins.* ended at {shop.base}/login"):
            async with trawl.open_crawl(plugins=[member_of(shop, "wrong")]) as crawl:
                async for result in crawl:
                    assert result.reason == "logged_out"


@pytest.mark.slow
async def test_a_failed_login_says_what_the_page_said_and_not_what_was_typed(site, shared_browser):
    form = site.add("/login", "<form action=/check><input name=pw type=password></form>")
    site.add("/check", "<h1>Acme</h1><p role=alert>hunter 2 is wrong (pw=hunter+2). Try again.</p>")
    plugin = trawl.Plugin("member", start=[site.add("/", "<p>Rope</p>")])

    @plugin.login(expired=lambda page: False)
    async def log_in(tab):
        await tab.goto(form)
        await tab.fill("input", "hunter 2")
        await tab.press("Enter")
        await tab.wait_for(".welcome")

    with pytest.raises(trawl.AccountError) as raised:
        async with trawl.open_crawl(plugins=[plugin], timeout=3) as crawl:
            await anext(crawl)
    assert f'{site.base}/check, which says "*** is wrong (pw=***). Try again"' in str(raised.value)
    assert "hunter" not in str(raised.value)

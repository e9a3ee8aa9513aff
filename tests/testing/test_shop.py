import json
import re

import httpx
import pytest
from selectolax.lexbor import LexborHTMLParser

from trawl._backends.local import open_local
from trawl._config.settings import RendererSettings
from trawl._model.errors import SetupError
from trawl._model.request import Request
from trawl.testing._shop import PASSWORD, USERNAME, open_shop

LOGIN = {"username": USERNAME, "password": PASSWORD}


@pytest.fixture
async def shop():
    async with open_shop() as shop:
        yield shop


@pytest.fixture
async def client(shop):
    async with httpx.AsyncClient(base_url=shop.base, trust_env=False) as client:
        yield client


async def test_no_page_holds_a_name_or_a_price_before_its_script_runs(shop, client):
    responses = [await client.get(url) for url in shop.urls]
    assert [response.status_code for response in responses] == [200] * 30
    [html] = {response.text for response in responses}
    assert "$" not in html
    assert not any(product.name in html for product in shop.products.values())


async def test_robots_txt_leads_to_a_sitemap_of_every_url(shop, client):
    [sitemap] = re.findall("Sitemap: (.*)", (await client.get("/robots.txt")).text)
    assert re.findall("<loc>(.*?)</loc>", (await client.get(sitemap)).text) == shop.urls


@pytest.mark.parametrize("path", ["/c/all", "/prices"])
async def test_a_list_runs_through_every_product_once(shop, client, path):
    slugs, page = [], 1
    while page:
        view = (await client.get(f"/api{path}?page={page}")).json()
        slugs += [product["slug"] for product in view["products"]]
        page = view["next"]
    assert slugs == list(shop.products)


@pytest.mark.parametrize(
    "path",
    ["/p/none", "/c/none", "/c/galley?page=3", "/c/galley?page=x", "/img/none.svg", "/login.html"],
)
async def test_what_is_not_there_is_a_404(client, path):
    assert (await client.get(path)).status_code == 404


async def test_a_test_can_change_and_remove_products(shop, client):
    shop.products["spyglass"].price = 99
    del shop.products["fog-bell"]
    assert (await client.get("/api/p/spyglass")).json()["product"]["price"] == 99
    assert (await client.get("/p/fog-bell")).status_code == 404


async def test_member_prices_need_the_right_password(shop, client):
    assert (await client.post("/login", data=LOGIN | {"password": "guess"})).status_code == 401
    assert (await client.get("/account/p/hemp-rope")).headers["location"] == "/login"
    assert (await client.get("/api/account/p/hemp-rope")).status_code == 401
    await client.post("/login", data=LOGIN)
    assert (await client.get("/account/p/hemp-rope")).status_code == 200
    assert (await client.get("/api/account/p/hemp-rope")).json()["product"]["price"] == 21.6
    assert (await client.get("/api/p/hemp-rope")).json()["product"]["price"] == 24


async def test_a_login_expires_silently_and_can_be_repeated(shop, client):
    shop.login_pages = 2
    for _ in range(2):
        await client.post("/login", data=LOGIN)
        pages = [await client.get(f"/account/prices?page={page}") for page in (1, 2, 3)]
        assert [page.headers.get("location") for page in pages] == [None, None, "/login"]
    assert shop.logins == 2


async def test_a_port_in_use_is_a_setup_error(shop):
    port = httpx.URL(shop.base).port
    with pytest.raises(SetupError, match=f"port {port}"):
        async with open_shop(port=port):
            pass


@pytest.mark.slow
async def test_a_browser_builds_products_and_lists(shop):
    async with open_local(RendererSettings(concurrency=1)) as renderer:
        product, first, last, endless = [
            LexborHTMLParser((await renderer.render(Request(shop.base + path))).html)
            for path in ("/p/needle-and-palm", "/c/galley", "/c/galley?page=2", "/c/all")
        ]
    assert product.css_first("title").text() == "Needle & Palm · The Chandlery"
    assert product.css_first("h1").text() == "Needle & Palm"
    assert product.css_first(".price").text() == "$12.75"
    schema = json.loads(product.css_first("script[type='application/ld+json']").text())
    assert schema["offers"]["price"] == "12.75"
    assert first.css_first("a[rel=next]").attributes["href"] == "?page=2"
    assert len(last.css(".price")) == 4
    assert not last.css("a[rel=next]")
    assert 0 < len(endless.css(".price")) < len(shop.products)

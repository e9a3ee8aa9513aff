import ast
import json
from pathlib import Path

import pytest
from trawl_plugins import practice_shop, products

import trawl
from trawl.testing import open_shop, visit
from trawl.testing._server import open_site, redirect

FOLDER = Path(__file__).parents[1] / "plugins"


def test_they_import_only_the_public_api():
    nodes = [node for file in FOLDER.glob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    assert {module for module in modules if module.startswith("trawl")} == {"trawl"}
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    assert {a.attr for a in attributes if getattr(a.value, "id", "") == "trawl"} <= set(
        trawl.__all__
    )
    assert not [node.attr for node in attributes if node.attr.startswith("_")]


async def final_items(url, plugin):
    async with trawl.open_crawl([url], follow="host", plugins=[plugin], retries=0) as crawl:
        async for _ in crawl:
            pass
    return crawl.items


@pytest.mark.slow
async def test_seo(site):
    def page(path, title, rest=""):
        head = f"<title>{title}</title><meta name=description content='About {path}'>"
        return site.add(path, f"{head}<link rel=canonical href={path}><h1>A</h1>{rest}")

    home = page(
        "/", "Home", "".join(f"<a href=/{name}></a>" for name in ("a", "b", "bare", "old", "no"))
    )
    page("/a", "Twin", "<h1>B</h1>")
    page("/b", "Twin", "<meta name=robots content=noindex>")
    site.pages |= {
        "/bare": "<p>Hello</p>",
        "/old": redirect("/older"),
        "/older": redirect("/", 301),
    }
    rows = {row["url"].removeprefix(site.base): row for row in await final_items(home, "seo")}
    assert {path: row["problems"] for path, row in rows.items()} == {
        "/": "",
        "/a": "duplicate title; several h1",
        "/b": "duplicate title; noindex",
        "/bare": "no title; no description; no h1; no canonical",
        "/old": "redirect chain",
        "/no": "status 404",
    }
    assert rows["/old"]["redirects"] == f"{home}old (302) > {home}older (301) > {home}"


@pytest.mark.slow
async def test_broken_links_are_listed_with_every_page_that_has_them(site, other_site):
    async with open_site() as dead:
        pass
    outside = other_site.add("/fine", "<a href=/deeper>Deeper</a>")
    targets = ["/second", "/missing", outside, f"{other_site.base}/lost", f"{dead.base}/"]
    home = site.add("/", "".join(f"<a href={url}>{n}</a>" for n, url in enumerate(targets)))
    second = site.add("/second", "<a href=/missing>Again</a><a href=/missing#x>Twice</a>")
    rows = await final_items(home, "broken-links")
    assert len(rows) == 4
    assert {(row["url"], row["problem"], row["linked_from"], row["text"]) for row in rows} == {
        (f"{home}missing", "status 404", home, "1"),
        (f"{home}missing", "status 404", second, "Again"),
        (targets[3], "status 404", home, "3"),
        (targets[4], "connect", home, "4"),
    }
    assert not other_site.hits("/deeper")


ROPE = "https://shop.example/rope"


def json_ld(value):
    return f"<script type=application/ld+json>{json.dumps(value)}</script>"


def product(offers):
    return {"@type": ["Product"], "name": "Rope", "brand": {"name": "Hemp"}, "offers": offers}


def priced(*prices, **offer):
    terms = [
        {"price": price, "priceType": kind and f"https://schema.org/{kind}"}
        for price, kind in prices
    ]
    return json_ld(product({"priceSpecification": terms, **offer}))


def on_sale(**dates):
    sale = {"price": 60, "priceType": "SalePrice", **dates}
    return json_ld(product({"price": 95, "priceSpecification": sale}))


def microdata(offer):
    return (
        "<div itemscope itemtype=https://schema.org/Product><a itemprop=brand href=/hemp>Hemp</a>"
        f"<h1 itemprop=name>Rope</h1><p itemprop=offers itemscope>{offer}</p></div>"
    )


@pytest.mark.parametrize(
    ("html", "prices"),
    [
        (json_ld(product({"price": 5})), [5]),
        (
            json_ld(product([{"price": "$1,299.00"}, {"price": "1.299,50 €"}, {"price": "Ask"}])),
            [1299, 1299.5, None],
        ),
        (
            json_ld(product([{"price": p} for p in ("12.500", "$0.125", "$.85", "1.450 €")])),
            [12.5, 0.125, 0.85, 1450],
        ),
        (json_ld(product({"lowPrice": "3", "highPrice": "9"})), [3]),
        (json_ld(product({"lowPrice": "3", "offers": [{"price": 3}, {"price": 9}]})), [3, 9]),
        (json_ld(product({"priceSpecification": [{"price": "4.50"}]})), [4.5]),
        (json_ld({"@graph": [product({"@id": "#o"}), {"@id": "#o", "price": 7}]}), [7]),
        (
            json_ld(
                {"@type": "ProductGroup", "hasVariant": [product({"price": n}) for n in (1, 2)]}
            ),
            [1, 2],
        ),
        (priced((95, "StrikethroughPrice"), (60, "SalePrice")), [60]),
        (priced((95, "ListPrice"), (60, None)), [60]),
        (priced((60, "SalePrice"), price=95), [60]),
        (on_sale(validThrough="2020-01-31T23:59:00+01:00"), [95]),
        (on_sale(validFrom="2999-01-01"), [95]),
        (on_sale(validFrom="2020-01-01", validThrough="2999-01-01"), [60]),
        (json_ld([product({"@id": "#o"}), {"@id": f"{ROPE}#o", "price": 7}]), [7]),
        (json_ld([product(f"{ROPE}#o"), {"@id": "#o", "price": 7}]), [7]),
        (priced((95, "StrikethroughPrice"), price=60), [60]),
        (priced((95, "StrikethroughPrice")), [None]),
        (
            json_ld({"@graph": [product({"price": 5}) | {"brand": {"@id": "#b"}}]})
            + json_ld({"@id": "#b", "name": "Hemp"}),
            [5],
        ),
        (json_ld(product({"price": 5})).replace('"', "&quot;"), [5]),
        (microdata("<b itemprop=price>$.85</b>"), [0.85]),
        (microdata("<b itemprop=price>,85 €</b>"), [0.85]),
        (microdata("<b itemprop=price>85¢</b>"), [0.85]),
        (microdata("<b itemprop=price>Rs.85</b>"), [85]),
        (microdata("<data itemprop=price value=12.5>twelve and a half</data>"), [12.5]),
        (microdata("<b itemprop=price><i style=text-decoration:line-through>95</i> 60</b>"), [60]),
        (microdata("<s itemprop=price>95</s><b itemprop=price>60</b>"), [60]),
        (
            json_ld({"@id": "#b", "name": "Hemp"})
            + json_ld(product({"price": 5}) | {"brand": {"@id": "#b", "@type": "Brand"}}),
            [5],
        ),
        (microdata("<b itemprop=price>€1.207<sup>50</sup></b>"), [1207.5]),
        (microdata("<b itemprop=price><del>95</del> 60</b>"), [60]),
        (microdata("<s><b itemprop=price>95</b></s><b itemprop=price>60</b>"), [60]),
        (microdata("<i itemprop=priceSpecification itemscope><b itemprop=price>6</b></i>"), [6]),
        (json_ld(product(None)) + json_ld({"@type": "Article"}), []),
        (
            "<div itemscope itemtype=https://schema.org/Product><p itemprop=brand itemscope>"
            "<b itemprop=name>Hemp</b></p><h1 itemprop=name>Rope</h1><p itemprop=offers itemscope>"
            "<span itemprop=price content=8.00>$8</span></p></div>",
            [8],
        ),
    ],
)
async def test_products(html, prices):
    items = (await visit(products.offers, url=ROPE, html=html)).items
    assert [(i["name"], i["brand"], i["price"]) for i in items] == [
        ("Rope", "Hemp", p) for p in prices
    ]


async def test_html_escapes_in_json_ld_are_read():
    name = "Skipper&#039;s cap &amp; 5&quot; R&D &region;"
    [item] = (await visit(products.offers, html=json_ld(product({}) | {"name": name}))).items
    assert item["name"] == "Skipper's cap & 5\" R&D &region;"


async def test_a_product_that_cannot_be_read_is_reported(caplog):
    await visit(products.offers, html=json_ld({"@type": "Article"}))
    assert not caplog.text
    await visit(products.offers, html=json_ld(product({"price": 5})).replace("5", "5,"))
    assert "JSON-LD that is not valid" in caplog.text


def test_a_link_header_names_the_canonical_url_and_translations():
    links = [
        '</a,b.css>; rel=preload; title="x, </no>; rel=canonical"',
        '</other>; rel=canonical; anchor="/elsewhere", <rope>; REL="Canonical"',
        "</fi>; rel=alternate; hreflang=fi",
    ]
    headers = [("link", link) for link in links]
    page = trawl.Page(url="http://a.test/p/1", headers=headers, body=b"<p><base href=/x/>")
    assert page.meta["canonical"] == "http://a.test/p/rope"
    assert page.meta["hreflang"] == {"fi": "http://a.test/fi"}


@pytest.mark.slow
async def test_a_handler_can_be_tried_on_the_practice_shop():
    async with open_shop() as shop:
        [item] = (await visit(products.offers, shop.urls[0])).items
        listing = await visit(practice_shop.price_list, f"{shop.base}/prices")
    assert (item["currency"], item["availability"]) == ("USD", "InStock")
    assert listing.followed == [*shop.urls[:4], f"{shop.base}/prices?page=2"]

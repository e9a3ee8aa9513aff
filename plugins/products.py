"""Prices: one row for each schema.org offer, from JSON-LD or from microdata.

trawl crawl https://shop.example --sitemap -p products --items prices.csv
"""

import re
from collections.abc import Iterator
from typing import Any

from price_parser import Price

import trawl

products = trawl.Plugin("products")

Node = dict[str, Any]

# In these the point is a decimal point, even before three digits.
_DECIMAL = re.compile(r"\d+\.\d+|\D*0\.\d+\D*")


@products.page("*")
async def offers(visit: trawl.Visit) -> None:
    nodes = list(_nodes(visit.page.meta["json_ld"]))
    by_id = {
        node["@id"]: node for node in nodes if isinstance(node.get("@id"), str) and len(node) > 1
    }
    found = [node for node in nodes if "Product" in str(node.get("@type")) and "offers" in node]
    for product in found or _microdata(visit.page):
        for offer in _offers(product["offers"], by_id):
            terms = _first(offer.get("priceSpecification"))
            terms = (terms if isinstance(terms, dict) else {}) | offer
            visit.emit(
                {
                    "name": _text(product.get("name")),
                    "sku": _text(offer.get("sku") or product.get("sku")),
                    "brand": _text(product.get("brand")),
                    "price": _price(terms.get("price", terms.get("lowPrice"))),
                    "currency": _text(terms.get("priceCurrency")),
                    "availability": (_text(offer.get("availability")) or "").rpartition("/")[2]
                    or None,
                }
            )


def _nodes(value: object) -> Iterator[Node]:
    """Every object, wherever it is: in a graph, a list of items or a group of variants."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _nodes(inner)


def _offers(value: object, by_id: dict[str, Node]) -> Iterator[Node]:
    for offer in value if isinstance(value, list) else [value]:
        if isinstance(offer, dict):
            whole = by_id.get(str(offer.get("@id")), {}) | offer
            # An aggregate may list the offers that it sums up.
            yield from list(_offers(whole.get("offers"), {})) or [whole]


def _microdata(page: trawl.Page) -> Iterator[Node]:
    def properties(scope: trawl.Element, *names: str) -> Node:
        found = {}
        for name in names:
            # A brand or a review within the product has a name of its own.
            selector = f"[itemprop={name}]"
            others = {e.html for inner in scope.css("[itemscope]") for e in inner.css(selector)}
            if own := [element for element in scope.css(selector) if element.html not in others]:
                found[name] = own[0].attrs.get("content") or own[0].attrs.get("href") or own[0].text
        return found

    for product in page.css("[itemtype$='schema.org/Product' i]"):
        fields = ("price", "lowPrice", "priceCurrency", "availability")
        found = [properties(offer, *fields) for offer in product.css("[itemprop=offers]")]
        yield properties(product, "name", "sku", "brand") | {"offers": found}


def _first(value: object) -> object:
    return next(iter(value), None) if isinstance(value, list) else value


def _text(value: object) -> str | None:
    value = _first(value)
    if isinstance(value, dict):
        return _text(value.get("name") or value.get("@value") or value.get("@id"))
    return None if value is None else str(value).strip()


def _price(value: object) -> float | None:
    """schema.org asks for 1299.00. Shops also write "$1,299.00" and "1.299,00 €"."""
    if isinstance(value, int | float):
        return float(value)
    text = _text(value) or ""
    point = "." if _DECIMAL.fullmatch(text) else None
    return Price.fromstring(text, decimal_separator=point).amount_float

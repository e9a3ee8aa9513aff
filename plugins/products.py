"""Prices: one row for each schema.org offer, from JSON-LD or from microdata.

trawl crawl https://shop.example --sitemap -p products --items prices.csv
"""

import logging
import re
from collections.abc import Iterator
from datetime import date
from typing import Any

from price_parser import Price

import trawl

products = trawl.Plugin("products")

Node = dict[str, Any]

# In these the point is a decimal point, even before three digits.
_DECIMAL = re.compile(r"\d+\.\d+|\D*0\.\d+\D*")
_RAISED_CENTS = re.compile(r"(?<=\d)[.,]?\^(\d\d)\b")  # the text of 7<sup>50</sup> is 7^50
_ONLY_CENTS = re.compile(r"[^\w.,]*(?:[.,](\d\d)|(\d\d?) ?¢)\D*")  # $.85, or 85¢
_ABBREVIATION_POINT = re.compile(r"(?<=[^\W\d])\.")  # as in Rs.85
_STRUCK = re.compile(r"~~[^~]*~~\n")  # in Markdown, which knows the page's styles too
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_MAX_PARTS = 20  # of a property's element
_NOT_CHARGED = ("StrikethroughPrice", "MSRP", "SRP", "InvoicePrice", "MinimumAdvertisedPrice")
_TERMS = ("price", "lowPrice", "priceCurrency", "priceType", "availability", "sku")
_DATES = ("validFrom", "validThrough")

logger = logging.getLogger(__name__)


@products.page("*")
async def offers(visit: trawl.Visit) -> None:
    nodes = list(_nodes(visit.page.meta["json_ld"]))
    by_id = _by_id(nodes, visit.page.final_url)
    found = [node for node in nodes if "Product" in str(node.get("@type")) and "offers" in node]
    found = found or list(_microdata(visit.page))
    if not found and _has_a_broken_product(visit.page):
        logger.warning("%s describes a product in JSON-LD that is not valid.", visit.page.url)
    for product in found:
        for offer in _offers(product["offers"], by_id):
            terms = _terms(offer, by_id)
            visit.emit(
                {
                    "name": _text(product.get("name")),
                    "sku": _text(offer.get("sku") or product.get("sku")),
                    "brand": _text(_resolved(_first(product.get("brand")), by_id)),
                    "price": _price(terms.get("price", terms.get("lowPrice"))),
                    "currency": _text(terms.get("priceCurrency")),
                    "availability": _term(offer.get("availability")),
                }
            )


def _by_id(nodes: list[Node], url: str) -> dict[str, Node]:
    """Under both spellings, since `#offer` is short for `https://shop.example/rope#offer`."""
    found: dict[str, Node] = {}
    for node in nodes:
        if isinstance(name := node.get("@id"), str):
            short = name.removeprefix(url) if name.startswith(f"{url}#") else name
            found.setdefault(short, {}).update(node)
    return found | {url + name: node for name, node in found.items() if name.startswith("#")}


def _nodes(value: object) -> Iterator[Node]:
    """Every object, wherever it is: in a graph, a list of items or a group of variants."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _nodes(inner)


def _offers(value: object, by_id: dict[str, Node]) -> Iterator[Node]:
    for offer in _objects(value, by_id):
        # An aggregate may list the offers that it sums up.
        yield from _objects(offer.get("offers"), by_id) or [offer]


def _objects(value: object, by_id: dict[str, Node]) -> list[Node]:
    found = (_resolved(each, by_id) for each in (value if isinstance(value, list) else [value]))
    return [each for each in found if isinstance(each, dict)]


def _resolved(value: object, by_id: dict[str, Node]) -> object:
    """An object with what the graph says of its `@id` elsewhere."""
    if isinstance(value, dict):
        return by_id.get(str(value.get("@id")), {}) | value
    return by_id.get(value, value) if isinstance(value, str) else value


def _terms(offer: Node, by_id: dict[str, Node]) -> Node:
    """The offer, with the price that any customer pays for it now."""
    prices = [
        each
        for each in _objects(offer.get("priceSpecification"), by_id)
        if _term(each.get("priceType")) not in _NOT_CHARGED
        and not each.get("validForMemberTier")
        and _is_valid_today(each)
        and _term(each.get("@type")) != "DeliveryChargeSpecification"
    ]
    best = min(prices, key=_rank, default={})
    return offer | best if _term(best.get("priceType")) == "SalePrice" else best | offer


def _is_valid_today(price: Node) -> bool:
    """A sale may be over, or yet to come. Many shops never update a regular price's dates."""
    today = date.today().isoformat()
    first, last = (_ISO_DAY.match(str(price.get(key))) for key in _DATES)
    is_out_of_date = (first and first[0] > today) or (last and last[0] < today)
    return not (is_out_of_date and _term(price.get("priceType")) == "SalePrice")


def _rank(price: Node) -> tuple[bool, bool, bool]:
    """The lowest is the likeliest. A price with a reference quantity is one for a kilo, say."""
    kind = _term(price.get("priceType"))
    return "referenceQuantity" in price, kind != "SalePrice", kind is not None


def _has_a_broken_product(page: trawl.Page) -> bool:
    scripts = page.css('script[type*="ld+json" i]')
    is_written = any("Product" in script.text and "offers" in script.text for script in scripts)
    return is_written and "offers" not in str(page.meta["json_ld"])


def _microdata(page: trawl.Page) -> Iterator[Node]:
    for product in page.css("[itemtype$='schema.org/Product' i]"):
        found = [
            _properties(offer, *_TERMS)
            | {
                "priceSpecification": [
                    _properties(terms, *_TERMS, *_DATES)
                    for terms in offer.css("[itemprop~=priceSpecification]")
                ]
            }
            for offer in product.css("[itemprop~=offers]")
        ]
        yield _properties(product, "name", "sku", "brand") | {"offers": found}


def _properties(scope: trawl.Element, *names: str) -> Node:
    found = {}
    for name in names:
        # A brand or a review within the product has a name of its own.
        selector = f"[itemprop~={name}]"
        others = {element for inner in scope.css("[itemscope]") for element in inner.css(selector)}
        others.update(scope.css(f":scope :is(del, s, strike) {selector}"))
        own = (each for each in scope.css(selector) if not (each in others or _is_struck(each)))
        if (element := next(own, None)) is not None:
            found[name] = _value(element)
    return found


def _value(element: trawl.Element) -> str:
    element = element.first("[itemprop~=name]") or element
    text = element.text
    parts = element.css(":scope *")[:_MAX_PARTS]
    for struck in dict.fromkeys(part.text for part in parts if _is_struck(part)):
        text = text.replace(struck, "", 1)
    href = element.attrs.get("href", "")  # a brand's is its page, and not its name
    given = element.attrs.get("value" if element.tag == "data" else "content")
    return given or (href if "schema.org/" in href else text or href)


def _is_struck(element: trawl.Element) -> bool:
    return bool(_STRUCK.fullmatch(element.markdown))


def _first(value: object) -> object:
    return next(iter(value), None) if isinstance(value, list) else value


def _text(value: object) -> str | None:
    value = _first(value)
    if isinstance(value, dict):
        return _text(value.get("name") or value.get("@value"))
    return None if value is None else str(value).strip()


def _term(value: object) -> str | None:
    """One of schema.org's, such as InStock, without the URL or prefix before it."""
    value = _first(value)
    text = _text(value.get("@id", value) if isinstance(value, dict) else value)
    return re.split("[/:]", text or "")[-1] or None


def _price(value: object) -> float | None:
    """schema.org asks for 1299.00. Shops also write "$1,299.00" and "1.299,00 €"."""
    if isinstance(value, int | float):
        return float(value)
    text = _ABBREVIATION_POINT.sub(" ", _text(value) or "")
    if cents := _ONLY_CENTS.fullmatch(text):
        return int(cents[1] or cents[2]) / 100
    if cents := _RAISED_CENTS.search(text):
        whole = re.sub(r"\D", "", Price.fromstring(text[: cents.start()]).amount_text or "")
        return float(f"{whole}.{cents[1]}")
    point = "." if _DECIMAL.fullmatch(text) else None
    return Price.fromstring(text, decimal_separator=point).amount_float

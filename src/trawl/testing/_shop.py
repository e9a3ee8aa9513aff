"""The practice shop: a small site that is empty until its script has run.

    /p/SLUG              a product, with `h1`, `.price` and JSON-LD
    /c/CATEGORY?page=N   a page of a category, with `a[rel=next]`
    /prices?page=N       the same, of all products
    /c/all               all products, more of them with each scroll
    /login               a form; its cookie opens /account/ + any of the above, at member prices

A page takes its data from the same path under /api. `run_demo` runs `trawl crawl` on the shop.
"""

import functools
import json
import math
import os
import secrets
import shlex
import shutil
import sys
import tempfile
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import attrs
import msgspec
import trio

from trawl._browser.process.install import find_browser
from trawl._model.errors import ConfigError
from trawl.testing._crawlbase import open_crawlbase_double
from trawl.testing._server import Incoming, Reply, redirect, serve

USERNAME = "ada"
PASSWORD = "practice"

_PAGE_SIZE = 4
_SCROLL_SIZE = 8  # taller than a window, so that the next batch takes a scroll
_MEMBER_PRICE_FACTOR = 0.9
_ASSETS = {"/shop.js": "text/javascript", "/shop.css": "text/css"}

_DEMO_RECORDS_SHOWN = 5


@attrs.define
class Product:
    slug: str
    name: str
    category: str
    price: float
    description: str

    @property
    def member_price(self) -> float:
        return round(self.price * _MEMBER_PRICE_FACTOR, 2)


@functools.cache
def _file(name: str) -> bytes:
    return (resources.files("trawl.testing") / "shop" / name).read_bytes()


def _catalogue() -> dict[str, Product]:
    products = msgspec.json.decode(_file("products.json"), type=list[Product])
    return {product.slug: product for product in products}


@attrs.define
class Shop:
    """The shop's state and routes. A test may change or remove `products` while it is open.

    A login lasts for `login_pages` pages under /account/, and the next one redirects to /login.
    """

    base: str = ""
    login_pages: float = math.inf
    products: dict[str, Product] = attrs.field(factory=_catalogue, repr=False)
    _pages_served: dict[str, int] = attrs.field(factory=dict, init=False, repr=False)  # by token

    @property
    def urls(self) -> list[str]:
        """Every product, then every page of every category."""
        paths = [f"/p/{slug}" for slug in self.products]
        for category, products in self._categories().items():
            pages = math.ceil(len(products) / _PAGE_SIZE)
            paths += [f"/c/{category}?page={page + 1}" for page in range(pages)]
        return [self.base + path for path in paths]

    @property
    def logins(self) -> int:
        """How many logins have succeeded."""
        return len(self._pages_served)

    async def answer(self, incoming: Incoming) -> Reply:
        match incoming.path.split("/")[1:]:
            case [name] if incoming.path in _ASSETS:
                cache = {"cache-control": "max-age=3600"}
                return Reply(_file(name), content_type=_ASSETS[incoming.path], headers=cache)
            case ["img", name] if name.removesuffix(".svg") in self.products:
                return Reply(_picture(name), content_type="image/svg+xml")
            case ["robots.txt"]:
                rules = f"User-agent: *\nDisallow: /basket\n\nSitemap: {self.base}/sitemap.xml\n"
                return Reply(rules, content_type="text/plain")
            case ["sitemap.xml"]:
                return Reply(_sitemap(self.urls), content_type="application/xml")
            case ["login"]:
                return self._log_in(incoming)
            case [""]:
                return redirect("/c/all")
            case ["account"] | ["account", ""]:
                return redirect("/account/prices")
            case ["api", "account", *route]:
                if _token(incoming) not in self._pages_served:
                    return _json({"title": "Log in first"}, 401)
                return _json(*self._view(route, incoming, member=True))
            case ["api", *route]:
                return _json(*self._view(route, incoming, member=False))
            case ["account", *route]:
                if not self._admit(_token(incoming)):
                    return redirect("/login")
                return self._page(route, incoming)
            case route:
                return self._page(route, incoming)

    def _page(self, route: list[str], incoming: Incoming) -> Reply:
        _, status = self._view(route, incoming, member=False)
        return Reply(_file("page.html"), status)

    def _view(
        self, route: list[str], incoming: Incoming, *, member: bool
    ) -> tuple[dict[str, Any], int]:
        """What the script is to show, and the status of the page that shows it."""
        everything = list(self.products.values())
        match route:
            case ["p", slug] if product := self.products.get(slug):
                return {"title": product.name, "product": _offer(product, member)}, 200
            case ["c", "all"]:
                title, products, size = "Everything", everything, _SCROLL_SIZE
            case ["prices"]:
                title, products, size = "Price list", everything, _PAGE_SIZE
            case ["c", name]:
                title, products, size = name.title(), self._categories().get(name, []), _PAGE_SIZE
            case _:
                title, products, size = "", [], _PAGE_SIZE
        pages = {str(n + 1): products[n * size : (n + 1) * size] for n in range(len(products))}
        page = incoming.query.get("page", "1")
        if not pages.get(page):
            return {"title": "Not found"}, 404
        return {
            "title": title,
            "products": [_offer(product, member) for product in pages[page]],
            "next": int(page) + 1 if int(page) * size < len(products) else None,
            "endless": route == ["c", "all"],
        }, 200

    def _categories(self) -> dict[str, list[Product]]:
        categories: dict[str, list[Product]] = {}
        for product in self.products.values():
            categories.setdefault(product.category, []).append(product)
        return categories

    def _log_in(self, incoming: Incoming) -> Reply:
        if incoming.method != "POST":
            return Reply(_file("login.html"))
        form = dict(parse_qsl(incoming.body.decode(errors="replace")))
        if (form.get("username"), form.get("password")) != (USERNAME, PASSWORD):
            return Reply(_file("login.html").replace(b" hidden>", b">"), 401)
        token = secrets.token_hex(16)
        self._pages_served[token] = 0
        cookie = f"member={token}; Path=/; HttpOnly; SameSite=Lax"
        return Reply(status=303, headers={"location": "/account/prices", "set-cookie": cookie})

    def _admit(self, token: str) -> bool:
        if self._pages_served.get(token, math.inf) >= self.login_pages:
            return False
        self._pages_served[token] += 1
        return True


@asynccontextmanager
async def open_shop(*, port: int = 0, login_pages: float = math.inf) -> AsyncIterator[Shop]:
    shop = Shop(login_pages=login_pages)
    async with AsyncExitStack() as stack:
        try:
            shop.base = await stack.enter_async_context(serve(shop.answer, port=port))
        except OSError as error:
            raise ConfigError(
                f"The practice shop cannot listen on port {port} ({error.strerror}); "
                "choose another."
            ) from None
        yield shop


async def run_demo(
    backend: str, browser: str | None, keep_serving: bool, port: int, say: Callable[[str], None]
) -> int:
    executable = find_browser(None if browser is None else Path(browser))
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="trawl-demo-")))
        shop = await stack.enter_async_context(open_shop(port=port))
        say(f"The practice shop is at {shop.base}. Scripts build all of its pages.")
        # The demo must not use the user's own settings and tokens.
        prefixes = ("TRAWL_", "CRAWLBASE_")
        environ = {
            name: value for name, value in os.environ.items() if not name.startswith(prefixes)
        }
        variables = {}
        if backend == "managed":
            double = await stack.enter_async_context(open_crawlbase_double(browser=executable))
            variables = dict(double.environ)
            say("A loopback double stands in for the Crawlbase API. Nothing is billed.")
        await trio.Path(folder / "urls.txt").write_text("\n".join(shop.urls) + "\n")
        arguments = ["crawl", "urls.txt", "--backend", backend, "-o", "pages.jsonl"]
        command = shlex.join([_program(), *arguments])
        say(f"\n$ {command}")
        crawl = await trio.run_process(
            [sys.executable, "-m", "trawl", *arguments],
            cwd=folder,
            env=environ | variables | {"TRAWL_BROWSER": str(executable)},
            check=False,
        )
        if crawl.returncode == 0:
            lines = (await trio.Path(folder / "pages.jsonl").read_bytes()).splitlines()
            say(f"\nThe first of the {len(lines)} records in pages.jsonl:")
            for record in map(json.loads, lines[:_DEMO_RECORDS_SHOWN]):
                say(f"  {record['status']}  {record['url']}  {record['title']}")
            token = ", set CRAWLBASE_JS_TOKEN" if variables else ""
            say(f"\nPut your own URLs in urls.txt{token} and run:\n  {command}")
        if keep_serving:
            say(f"\nThe shop stays open until Ctrl-C. Its URLs are in {folder / 'urls.txt'}.")
            await trio.sleep_forever()
        return crawl.returncode


def _token(incoming: Incoming) -> str:
    cookies = (
        pair.strip().partition("=") for pair in incoming.headers.get("cookie", "").split(";")
    )
    return next((value for name, _, value in cookies if name == "member"), "")


def _offer(product: Product, member: bool) -> dict[str, Any]:
    return attrs.asdict(product) | {"price": product.member_price if member else product.price}


def _json(value: object, status: int) -> Reply:
    return Reply(msgspec.json.encode(value), status, "application/json")


def _sitemap(urls: list[str]) -> str:
    entries = "".join(f"<url><loc>{url}</loc></url>\n" for url in urls)
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">\n{entries}</urlset>\n'
    )


def _picture(name: str) -> str:
    """A sun over the sea, in the name's own colours."""
    seed = zlib.crc32(name.encode())
    hue, sun = seed % 360, 30 + seed % 61
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 120 120">'
        f'<rect width="120" height="120" fill="hsl({hue} 60% 88%)"/>'
        f'<circle cx="{sun}" cy="48" r="18" fill="hsl({hue} 75% 62%)"/>'
        '<path d="M0 80q15-12 30 0t30 0 30 0 30 0v40H0z" fill="#1d5c73"/></svg>'
    )


def _program() -> str:
    """How this trawl is started from the user's shell."""
    script = Path(sys.executable).with_name("trawl")
    return "trawl" if shutil.which("trawl") or not script.exists() else str(script)

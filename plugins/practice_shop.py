"""An example to copy: members' prices from the practice shop, behind a login, page by page.

trawl demo --serve --port 8765                      # in one terminal
trawl crawl -p practice-shop --items prices.csv     # in another
"""

import os

import trawl

SHOP = os.environ.get("SHOP", "http://127.0.0.1:8765")

# With start URLs, `trawl crawl` needs no list.
shop = trawl.Plugin("practice-shop", start=[f"{SHOP}/account/prices"])


# This runs once, before the first page, and every session gets the cookies. When the shop ends
# the login, it redirects to its form: `expired` sees that, and trawl logs in and asks again.
@shop.login(expired=lambda page: page.final_url.endswith("/login"))
async def log_in(tab: trawl.Tab) -> None:
    await tab.goto(f"{SHOP}/login")
    # Real credentials belong in the environment. trawl stores none of this.
    await tab.fill("[name=username]", "ada")
    await tab.fill("[name=password]", "practice")
    await tab.press("Enter")
    await tab.wait_for(".price")  # only a member gets this far


# The pattern is a glob on the path, so it also matches ?page=2. The page is read as soon as
# `wait_for` matches, and its session has gone on to other work by the time that this runs.
@shop.page("/account/prices", wait_for=".price")
async def price_list(visit: trawl.Visit) -> None:
    products = [link for link in visit.page.links if "/p/" in link.url]
    visit.follow(products, to=product, data={"listed_on": visit.page.url})
    # A URL is queued once however often it is followed, so pagination needs no bookkeeping.
    visit.follow(link for link in visit.page.links if "next" in link.rel)


# With no pattern, a handler gets only what is sent to it.
@shop.page(wait_for=".price")
async def product(visit: trawl.Visit) -> None:
    # An error here costs this page only, and its record names the line.
    [name], [price] = visit.page.css("h1"), visit.page.css(".price")
    visit.emit({"name": name.text, "price": price.text, **visit.data})

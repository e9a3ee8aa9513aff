"""What a browser would make of a document that came without one. No I/O."""

import re

from trawl._content import urls
from trawl._model.page import Page, base_of, is_a_challenge
from trawl._model.request import Request

_AT_ONCE = re.compile(
    r"""\s*(?:0+|(?=\.))(?:\.[\d.]*)?(?=[\s;,])\s*[;,]?\s*(?:url\s*=\s*)?
        (?:"([^"]*)|'([^']*)|(.*))""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_HINT = re.compile(r"""http-equiv\s*=\s*["']?refresh""")  # IGNORECASE is many times slower
# The one in <noscript> leads to a page that asks for JavaScript.
REFRESH = 'meta[http-equiv="refresh" i][content]:not(noscript *)'


def refresh_target(page: Page) -> str | None:
    """Where a refresh of zero seconds leads, if that can be fetched."""
    if page.html is None:
        return None
    order, base = page.headers.get("refresh"), page.final_url
    if order is None and _HINT.search(page.html.lower()) and (tag := page.first(REFRESH)):
        order, base = tag.attrs["content"], base_of(page)
    found = _AT_ONCE.match(order or "")
    target = "".join(found.groups("")).strip() if found else ""
    if not target or target.startswith("#"):
        return None
    try:
        return urls.split_credentials(urls.normalize(target, base))[0]
    except urls.InvalidURL:
        return None


def lacks_its_selector(page: Page, request: Request) -> bool:
    if request.wait_for is None or not 200 <= page.status < 300 or page.html is None:
        return False
    if page.first(request.wait_for) is not None or is_a_challenge(page):
        return False
    return request.is_dead_end is None or not request.is_dead_end(page)

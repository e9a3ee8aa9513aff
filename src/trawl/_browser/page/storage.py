"""Putting login state into a context, and taking it out."""

import json
import logging
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import attrs
import trio

from trawl._browser.page import scripts
from trawl._browser.page.interception import PausedRequest
from trawl._browser.process.contexts import COMMAND_TIMEOUT, BrowserContext
from trawl._cdp import Attachment, CdpError, Gone, Json
from trawl._model.cookie_rules import inherits_cookie, passes_on_cookie
from trawl._model.credentials import Cookie, StorageState
from trawl._model.request import Request

_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")

logger = logging.getLogger("trawl")


async def seed(context: BrowserContext, login: StorageState) -> None:
    in_bytes = [c for c in login.cookies if _ESCAPED_BYTE.search(c.name + c.value + c.path)]
    await _set_valid_cookies(context, [c for c in login.cookies if c not in in_bytes])
    for cookie in in_bytes:
        await _set_by_response(context, cookie)
    context.origins.update(login.local_storage)
    await _update_local_storage(
        context, {origin: v for origin, v in login.local_storage.items() if v}
    )


async def export(context: BrowserContext) -> StorageState:
    cookies = tuple(await _get_cookies(context))
    stored = await _update_local_storage(
        context, {origin: {} for origin in sorted(context.origins)}
    )
    return StorageState(cookies, {origin: items for origin, items in stored.items() if items})


class CookieIsolation:
    """Undoes what an isolated page did to a context's cookies, before the next page starts."""

    def __init__(self, context: BrowserContext) -> None:
        self._context = context
        self._isolated: Request | None = None  # the last page, if it was isolated
        self._before: list[Cookie] = []  # the session's cookies when that page began

    async def prepare(self, request: Request | None) -> None:
        """Give the context the cookies for `request`, or with None, all of the session's."""
        last, self._isolated = self._isolated, request if request and request._is_isolated else None
        if last is None and self._isolated is None:
            return
        wanted = present = await _get_cookies(self._context)
        if last is not None:
            wanted = [c for c in present if passes_on_cookie(last, c.name)]
            wanted += [c for c in self._before if not passes_on_cookie(last, c.name)]
        self._before = wanted
        if request is not None:
            wanted = [c for c in wanted if inherits_cookie(request, c.name)]
        expired = [attrs.evolve(c, expires=1) for c in set(present).difference(wanted)]
        if changes := [*expired, *set(wanted).difference(present)]:
            await _set_valid_cookies(self._context, changes)


async def _get_cookies(context: BrowserContext) -> list[Cookie]:
    root = context.browser.connection.browser
    reply = await root.call("Storage.getCookies", browserContextId=context.id)
    # A partitioned cookie is an embedded site's, and would be wrong outside its partition.
    return [_cookie(found) for found in reply["cookies"] if "partitionKey" not in found]


async def _set_valid_cookies(context: BrowserContext, cookies: list[Cookie]) -> None:
    try:
        await _set_cookies(context, *cookies)
    except CdpError:
        # Chromium refuses the whole batch for one bad cookie.
        for cookie in cookies:
            try:
                await _set_cookies(context, cookie)
            except CdpError:
                logger.warning("Chromium refuses the cookie %r of %r.", cookie.name, cookie.domain)


async def _set_cookies(context: BrowserContext, *cookies: Cookie) -> None:
    await context.browser.connection.browser.call(
        "Storage.setCookies", cookies=list(map(_parameters, cookies)), browserContextId=context.id
    )


async def _set_by_response(context: BrowserContext, cookie: Cookie) -> None:
    """CDP takes cookies only in UTF-8, but a made-up response's headers in any bytes."""
    attributes = {
        f"Path={cookie.path}": True,
        f"Domain={cookie.domain}": cookie.domain.startswith("."),
        f"Max-Age={(cookie.expires or 0) - time.time():.0f}": cookie.expires is not None,
        f"SameSite={cookie.same_site}": "sameSite" in _parameters(cookie),
        "Secure": cookie.secure,
        "HttpOnly": cookie.http_only,
    }
    field = "; ".join([f"{cookie.name}={cookie.value}", *filter(attributes.get, attributes)])
    origin = f"https://{cookie.domain.removeprefix('.')}"
    async with _open_spare_tab(context) as tab:
        with trio.move_on_after(COMMAND_TIMEOUT):
            await _open_blank_page(origin, tab, field.encode(errors="surrogateescape"))
            return
        raise Gone("a cookie could not be set")


def _parameters(cookie: Cookie) -> Json:
    # Other browsers keep a SameSite=None cookie that is not Secure. Chromium would drop it.
    same_site = None if cookie.same_site == "None" and not cookie.secure else cookie.same_site
    fields = {
        "name": cookie.name,
        "value": cookie.value,
        "domain": cookie.domain,
        "path": cookie.path,
        "expires": cookie.expires,
        "secure": cookie.secure,
        "httpOnly": cookie.http_only,
        "sameSite": same_site,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _cookie(found: Json) -> Cookie:
    return Cookie(
        name=found["name"],
        value=found["value"],
        domain=found["domain"],
        path=found["path"],
        expires=None if found["session"] else found["expires"],
        secure=found["secure"],
        http_only=found["httpOnly"],
        same_site=found.get("sameSite"),
    )


async def _update_local_storage(
    context: BrowserContext, additions: Mapping[str, Mapping[str, str]]
) -> dict[str, dict[str, str]]:
    """Add to each origin's local storage, and return all that it holds.

    Only a document can reach its origin's storage, so a spare tab shows an empty one for each.
    The sites are not asked.
    """
    if not additions:
        return {}
    stored = {}
    async with _open_spare_tab(context) as tab:
        for origin, items in additions.items():
            with trio.move_on_after(COMMAND_TIMEOUT) as limit:
                await _open_blank_page(origin, tab)
                script = scripts.call("storage", origin, json.dumps([*items.items()]))
                found = (await tab.call("Runtime.evaluate", expression=script))["result"].get(
                    "value"
                )
            if limit.cancelled_caught:
                raise Gone("local storage could not be reached")
            if found is None:
                logger.warning("Chromium refuses the local storage of %r.", origin)
            stored[origin] = dict(json.loads(found or "[]"))
    return stored


@asynccontextmanager
async def _open_spare_tab(context: BrowserContext) -> AsyncIterator[Attachment]:
    target_id, tab = await context.open_target()
    try:
        tab.post("Page.enable")
        tab.post("Fetch.enable")
        yield tab
    finally:
        context.close_target(target_id)


async def _open_blank_page(origin: str, tab: Attachment, set_cookie: bytes = b"") -> None:
    with tab.listen({"Fetch.requestPaused", "Page.frameNavigated"}) as events:
        tab.post("Page.navigate", url=f"{origin}/")
        while True:
            await events.wait()
            for method, event in events.drain():
                if method == "Page.frameNavigated":
                    return
                PausedRequest(tab, event).answer_with_empty_page(set_cookie)

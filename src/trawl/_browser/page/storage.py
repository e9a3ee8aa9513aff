"""Putting login state into a context, and taking it out."""

import json
import logging
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import trio

from trawl._browser.page import scripts
from trawl._browser.page.interception import PausedRequest
from trawl._browser.process.contexts import COMMAND_TIMEOUT, BrowserContext
from trawl._cdp import Attachment, CdpError, Gone, Json
from trawl._model.credentials import Cookie, StorageState

_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")

logger = logging.getLogger("trawl")


async def seed(context: BrowserContext, login: StorageState) -> None:
    in_bytes = [c for c in login.cookies if _ESCAPED_BYTE.search(c.name + c.value + c.path)]
    in_text = [c for c in login.cookies if c not in in_bytes]
    try:
        await _set_cookies(context, *in_text)
    except CdpError:
        # Chromium refuses the whole batch for one bad cookie.
        for cookie in in_text:
            try:
                await _set_cookies(context, cookie)
            except CdpError:
                logger.warning("Chromium refuses the cookie %r of %r.", cookie.name, cookie.domain)
    for cookie in in_bytes:
        await _set_by_response(context, cookie)
    context.origins.update(login.local_storage)
    await _update_local_storage(
        context, {origin: v for origin, v in login.local_storage.items() if v}
    )


async def export(context: BrowserContext) -> StorageState:
    root = context.browser.connection.browser
    reply = await root.call("Storage.getCookies", browserContextId=context.id)
    # A partitioned cookie is an embedded site's, and would be wrong outside its partition.
    cookies = tuple(_cookie(found) for found in reply["cookies"] if "partitionKey" not in found)
    stored = await _update_local_storage(
        context, {origin: {} for origin in sorted(context.origins)}
    )
    return StorageState(cookies, {origin: items for origin, items in stored.items() if items})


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

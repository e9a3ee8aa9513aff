"""The cookies of one session over plain HTTP, and of the login that it starts with."""

import http.cookiejar
import re
import time
import urllib.request
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from trawl._model.credentials import Cookie, StorageState

# A browser's limits for one site.
_MOST_COOKIES = 180
_LONGEST_FIELD = 4096 + 1024

_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_LOOPBACK = re.compile(r"(.+\.)?localhost|127(\.[0-9]+){3}|::1")


class SessionCookies:
    """One session's cookies: those of its login, and those that sites set, which replace them."""

    def __init__(self, login: StorageState | None = None) -> None:
        self._login = sorted(login.cookies if login else (), key=lambda cookie: -len(cookie.path))
        self._cookies = http.cookiejar.CookieJar()

    def keep(self, url: str, set_cookies: Iterable[bytes]) -> None:
        fields = []
        for field in set_cookies:
            if len(field) > _LONGEST_FIELD or _CONTROL.search(field):
                continue
            # Other bytes than ASCII stay undecoded, or the jar would strip those that are spaces.
            fields.append(field.decode("ascii", "surrogateescape"))
            # What the site sets or deletes replaces the login's cookie, for this session.
            name = field.partition(b"=")[0].strip().decode(errors="surrogateescape")
            self._login = [c for c in self._login if c.name != name or not _applies_to(c, url)]
        if fields:
            # As much of urllib's response as a CookieJar reads.
            head = SimpleNamespace(get_all=lambda name, _: fields if name == "Set-Cookie" else [])
            reply: Any = SimpleNamespace(info=lambda: head)
            self._cookies.extract_cookies(reply, urllib.request.Request(url))
            for surplus in list(self._cookies)[:-_MOST_COOKIES]:
                self._cookies.clear(surplus.domain, surplus.path, surplus.name)

    def added_to(self, headers: Mapping[str, str], url: str) -> Mapping[str, str]:
        """`headers`, with the cookies for `url` after any that they name themselves."""
        if not self._cookies and not self._login:
            return headers
        request = urllib.request.Request(url)
        self._cookies.add_cookie_header(request)
        given = [
            f"{c.name}={c.value}".removeprefix("=") for c in self._login if _applies_to(c, url)
        ]
        pairs = [headers.get("cookie"), *given, request.get_header("Cookie")]
        cookie = "; ".join(filter(None, pairs))
        return {**headers, "cookie": cookie} if cookie else headers


def _applies_to(cookie: Cookie, url: str) -> bool:
    """By RFC 6265, and as in browsers, loopback counts as secure."""
    parts = urlsplit(url)
    host, domain = parts.hostname or "", cookie.domain.strip("[]")
    return (
        (f".{host}".endswith(domain) if domain.startswith(".") else host == domain)
        and (parts.path == cookie.path or parts.path.startswith(cookie.path.rstrip("/") + "/"))
        and (not cookie.secure or parts.scheme == "https" or bool(_LOOPBACK.fullmatch(host)))
        and (cookie.expires is None or cookie.expires > time.time())
    )

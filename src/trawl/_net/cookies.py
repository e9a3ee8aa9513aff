"""The cookies of one session over plain HTTP, and of the login that it starts with."""

import functools
import http.cookiejar
import re
import time
import urllib.request
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from trawl._model.cookie_rules import inherits_cookie, passes_on_cookie
from trawl._model.credentials import Cookie, StorageState
from trawl._model.request import Request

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

    def copy(self, is_wanted: Callable[[str], bool]) -> "SessionCookies":
        """The login's cookies, and those others whose names are wanted."""
        other = SessionCookies()
        other._login = self._login
        for cookie in self._cookies:
            if is_wanted(cookie.name):
                other._cookies.set_cookie(cookie)
        return other

    def keep(self, url: str, set_cookies: Iterable[bytes]) -> None:
        fields = []
        for field in set_cookies:
            if len(field) > _LONGEST_FIELD or _CONTROL.search(field):
                continue
            # Other bytes than ASCII stay undecoded, or the jar would strip those that are spaces.
            fields.append(field.decode("ascii", "surrogateescape"))
            # What the site sets or deletes replaces the login's cookie, for this session.
            name = _name_of(field)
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


class PageCookies:
    """The cookies of one page, through its redirects and refreshes."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._own: SessionCookies | None = None  # of an isolated page

    def keep(self, session: SessionCookies, url: str, set_cookies: Sequence[bytes]) -> None:
        if self._own is not None:
            self._own.keep(url, set_cookies)
        session.keep(url, (f for f in set_cookies if passes_on_cookie(self._request, _name_of(f))))

    def added_to(
        self, session: SessionCookies, headers: Mapping[str, str], url: str
    ) -> Mapping[str, str]:
        if self._request._is_isolated and self._own is None:
            self._own = session.copy(functools.partial(inherits_cookie, self._request))
        return (self._own or session).added_to(headers, url)


def _name_of(set_cookie: bytes) -> str:
    return set_cookie.partition(b"=")[0].strip().decode(errors="surrogateescape")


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

"""The cookies of one redirect chain."""

import email.message
import http.cookiejar
import urllib.request
from collections.abc import Iterable, Mapping
from typing import Any


class _Reply(email.message.Message):
    """As much of urllib's response as a CookieJar reads."""

    def info(self) -> email.message.Message:
        return self


class Jar:
    def __init__(self) -> None:
        self._cookies = http.cookiejar.CookieJar()

    def keep(self, url: str, set_cookies: Iterable[str]) -> None:
        reply: Any = _Reply()
        for field in set_cookies:
            reply["set-cookie"] = field
        self._cookies.extract_cookies(reply, urllib.request.Request(url))

    def added_to(self, headers: Mapping[str, str], url: str) -> Mapping[str, str]:
        """`headers`, with the cookies for `url` after any that they name themselves."""
        if not self._cookies:
            return headers
        request = urllib.request.Request(url)
        self._cookies.add_cookie_header(request)
        cookie = "; ".join(filter(None, [headers.get("cookie"), request.get_header("Cookie")]))
        return {**headers, "cookie": cookie} if cookie else headers

"""Who may call the service. No I/O."""

import hashlib
import hmac
import re
from collections.abc import Mapping

from trawl._model.version import AGENT
from trawl._net.guard import literal_addresses
from trawl._service.errors import ApiError
from trawl._service.settings import KEY_VARIABLE

_NEED_NO_KEY = ("/healthz", "/openapi.json")
_PORT = re.compile(r":\d*\Z")


def is_loopback(host: str) -> bool:
    addresses = literal_addresses(host.strip("[]").lower())
    return bool(addresses) and all(address.is_loopback for address in addresses)


def check_access(path: str, headers: Mapping[str, str], key: str | None) -> None:
    """Raise ApiError unless the caller is a program that may use the service."""
    # A page cannot remove these headers. "none" is a URL that the user has typed.
    if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
        raise ApiError(403, "forbidden", "A web page may not call this service. Use a program.")
    if AGENT in headers.get("user-agent", ""):
        raise ApiError(403, "forbidden", "trawl may not fetch its own service.")
    if key is None:
        # A page whose name is made to resolve to loopback is its own origin, but has that name.
        if not is_loopback(_PORT.sub("", headers.get("host", ""))):
            remedy = f"Call it as localhost or 127.0.0.1, or set {KEY_VARIABLE}."
            raise ApiError(403, "forbidden", f"The Host header is not loopback. {remedy}")
    elif path not in _NEED_NO_KEY and not _has_key(headers.get("authorization", ""), key):
        remedy = "Send it as `Authorization: Bearer KEY`."
        raise ApiError(401, "unauthorized", f"The key is missing or wrong. {remedy}")


def _has_key(authorization: str, key: str) -> bool:
    scheme, _, given = authorization.partition(" ")
    # Digests, so that the time does not tell the key's length either.
    ours, theirs = (hashlib.sha256(text.encode()).digest() for text in (key, given.strip()))
    return hmac.compare_digest(ours, theirs) and scheme.lower() == "bearer"

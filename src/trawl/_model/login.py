"""Login state. It stays in the process: no log, record or job holds it."""

from collections.abc import Mapping

import attrs


@attrs.frozen(kw_only=True)
class Cookie:
    """Bytes of it that are not UTF-8 are held as surrogate escapes."""

    name: str
    value: str = attrs.field(repr=False)
    domain: str  # with a leading dot, also for subdomains
    path: str = "/"
    expires: float | None = None
    secure: bool = False
    http_only: bool = False
    same_site: str | None = None


@attrs.frozen(eq=False)
class StorageState:
    """One identity. A session serves one of these, and two are never the same."""

    cookies: tuple[Cookie, ...] = ()
    local_storage: Mapping[str, Mapping[str, str]] = attrs.field(factory=dict, repr=False)

"""Who is asking: headers, the passwords of URLs, and a login. No log, record or job holds them."""

import re
from collections.abc import Iterable, Mapping

import attrs

from trawl._content.urls import origin_of

# Any other header may say who is asking, since an API key can have any name.
_NOT_SECRET = re.compile(
    r"accept(-.*)?|cache-control|content-type|dnt|if-.*|origin|pragma|range|referer|sec-.*"
    r"|user-agent|x-requested-with"
)


@attrs.frozen(kw_only=True)
class Cookie:
    """A cookie. Bytes that are not UTF-8 are held as surrogate escapes."""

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
    """One login's cookies and local storage. It equals only itself, and a session serves one."""

    cookies: tuple[Cookie, ...] = ()
    local_storage: Mapping[str, Mapping[str, str]] = attrs.field(factory=dict, repr=False)


def is_within(url: str, origins: frozenset[str]) -> bool:
    """Whether `url` is on one of the origins, or on the https version of one."""
    origin = origin_of(url)
    return origin in origins or origin.replace("https:", "http:", 1) in origins


def secret_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if not _NOT_SECRET.fullmatch(name)}


@attrs.frozen(repr=False)
class Identity:
    """Who a session is to the sites that it visits."""

    login: StorageState | None = None
    secrets: frozenset[tuple[str, str]] = frozenset()

    def admits(self, other: "Identity") -> bool:
        """Whether one session can serve both: they share the login, and no header differs."""
        both = self.secrets | other.secrets
        return self.login is other.login and len(dict(both)) == len(both)


@attrs.frozen(repr=False)
class Credentials:
    """Headers that are bound to their origins, to be looked up for each hop, and a login.

    `home` has the origins that the user listed on the way to a request. Headers that name no
    origin themselves, such as those of -H, are bound to these.
    """

    home: frozenset[str] = frozenset()
    login: StorageState | None = None  # its cookies name their own domains
    _bound: tuple[tuple[frozenset[str], Mapping[str, str]], ...] = ()

    @classmethod
    def bind(cls, headers: Mapping[str, str], origins: Iterable[str]) -> "Credentials":
        return cls(bound=((frozenset(origins), headers),)) if headers else NO_CREDENTIALS

    def __or__(self, other: "Credentials") -> "Credentials":
        """Both. Where they differ, `other` wins."""
        if other is NO_CREDENTIALS:
            return self
        return Credentials(
            self.home | other.home, other.login or self.login, self._bound + other._bound
        )

    @property
    def origins(self) -> frozenset[str]:
        """Those that get any header."""
        return frozenset(origin for origins, _ in self._bound for origin in origins)

    @property
    def secrets(self) -> dict[str, str]:
        """The headers that may say who is asking, whichever origin they go to."""
        return secret_headers({n: v for _, headers in self._bound for n, v in headers.items()})

    def headers_for(self, url: str) -> dict[str, str]:
        meant = (headers for origins, headers in self._bound if is_within(url, origins))
        return {name: value for headers in meant for name, value in headers.items()}


NO_CREDENTIALS = Credentials()

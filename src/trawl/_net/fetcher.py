"""Fetching one document over plain HTTP, with its redirects and its session."""

import functools
import logging
import weakref
from collections.abc import AsyncIterator, Hashable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress

import attrs
import trio
from cachetools import LRUCache

from trawl._config.settings import RendererSettings
from trawl._content import urls
from trawl._model.errors import Reason, RenderError, too_many_redirects
from trawl._model.page import Page, Redirect, is_a_challenge
from trawl._model.page_options import Capability
from trawl._model.renderer import DEFAULT_TIMEOUT, OPEN_GATE, Gate, refuse_unsupported
from trawl._model.request import Request, headers_to, identity_of, is_still_posted
from trawl._model.version import USER_AGENT
from trawl._model.visitor import Visitor
from trawl._net import conditional, tls
from trawl._net.connection import Connection, Response
from trawl._net.cookies import PageCookies, SessionCookies
from trawl._net.dialer import Dialer, Network
from trawl._net.failures import sent_if
from trawl._net.guard import Guard, endpoint_of

LARGEST_ISSUER_FILE = 2**16
ISSUER_REDIRECTS = 3
ISSUER_TIMEOUT = 10.0
_ISSUERS_KEPT = 256

_IDENTITIES_KEPT = 1024

DEFAULT_CONCURRENCY = 64
CAPABILITIES = frozenset({Capability.PLAIN, Capability.POST, Capability.LOGIN})

_ROBOTS_REDIRECTS = 19
_ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"

logger = logging.getLogger("trawl")


class Fetcher:
    """Fetches documents and follows their redirects. Every hop passes the gate and the guard."""

    def __init__(self, settings: RendererSettings, network: Network) -> None:
        most = network.most_connections
        plain = min(DEFAULT_CONCURRENCY, max(1, most // 4))
        self.concurrency = min(settings.concurrency or DEFAULT_CONCURRENCY, most - plain)
        self._settings = settings
        self._guard = network.guard
        self._sessions = HttpSessions(network, settings)
        self._headers = {"user-agent": settings.user_agent or USER_AGENT, "accept": _ACCEPT}
        if settings.locale:
            first, *others = languages(settings.locale)
            self._headers["accept-language"] = first + "".join(f",{tag};q=0.9" for tag in others)
        # Separate, because a page keeps its slot while the gate fetches its redirect's robots.txt.
        self._page_slots = trio.Semaphore(self.concurrency)
        self._plain_slots = trio.Semaphore(plain)
        self._idle: list[tuple[Dialer, Connection]] = []  # the least recently used first
        self._busy = 0
        self._most_open = min(most, 2 * max(self.concurrency, DEFAULT_CONCURRENCY))
        self._issuers = IssuerCache(network.guard, self._headers["user-agent"])

    async def fetch(
        self, request: Request, gate: Gate = OPEN_GATE, cookies: PageCookies | None = None
    ) -> Page:
        """`request` is normalised. Any status is a Page; raises RenderError if there is none.

        Fetches that make up one page share their `cookies`.
        """
        cookies = cookies or PageCookies(request)
        refuse_unsupported(request.needs, CAPABILITIES, "A request over plain HTTP")
        slots = self._plain_slots if request.plain else self._page_slots
        timeout = self._settings.timeout or DEFAULT_TIMEOUT
        answered = trio.Event()
        try:
            async with slots, gate.fetch(request.url, timeout=timeout):
                with self._sessions.serving(request) as session, sent_if(request, answered.is_set):
                    page = await self._follow(request, gate, session, cookies, answered)
        except RenderError as error:
            error.silent = error.reason is Reason.TIMEOUT and not answered.is_set()
            raise
        if should_retire_session(request, page):
            session.retire()
        return page

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop()[1].aclose()

    async def _follow(
        self,
        request: Request,
        gate: Gate,
        session: "HttpSession",
        cookies: PageCookies,
        answered: trio.Event,
    ) -> Page:
        hops: list[Redirect] = []
        url, jar = request.url, session.jar_for(request)
        trusted, stored = await self._guard.admit(request), request._stored
        while True:
            posted = is_still_posted(request, hops)
            own = headers_to(url, request, posted=posted)
            conditions = conditional.conditions(stored, url)
            headers = cookies.added_to(jar, {**self._headers, **own, **conditions}, url)
            body = (request.body or b"") if posted else None
            async with (
                self._connection(url, session.dialer, trusted) as link,
                link.send(url, headers, body) as reply,
            ):
                answered.set()
                cookies.keep(jar, url, reply.values_of(b"set-cookie"))
                if stored is not None and conditions and reply.status == 304:
                    await _drain(reply)
                    if conditional.confirms(stored, reply.headers):
                        return conditional.revalidated(stored, request.url, reply.headers, hops)
                    stored = None
                    continue
                if (location := reply.location) is None:
                    return Page(
                        url=request.url,
                        final_url=url,
                        status=reply.status,
                        headers=reply.headers,
                        body=await reply.read(self._settings.max_body_size, request.truncate),
                        redirects=tuple(hops),
                        backend="http",
                    )
                await _drain(reply)
            if len(hops) == self._most_redirects(request):
                raise too_many_redirects(len(hops))
            hops.append(Redirect(url, reply.status))
            url = _next_url(url, location)
            await gate.check(url)
            trusted = await self._guard.admit_hop(url, trusted=trusted)

    def _most_redirects(self, request: Request) -> int:
        """--max-redirects is for pages, and must not switch off a robots.txt that has moved."""
        is_robots = request.plain and request.url.endswith("/robots.txt")
        return max(self._settings.max_redirects, _ROBOTS_REDIRECTS if is_robots else 0)

    @asynccontextmanager
    async def _connection(
        self, url: str, dialer: Dialer, trusted: bool
    ) -> AsyncIterator[Connection]:
        origin = urls.origin_of(url)
        reusable = (
            one for by, one in reversed(self._idle) if by is dialer and one.origin == origin
        )
        if (connection := next(reusable, None)) is None:
            # The guard has admitted the host, and holds it to addresses of the class that it saw.
            dial = functools.partial(dialer.dial, trusted=True, http=origin.startswith("http:"))
            fetch_issuer = functools.partial(self._issuers.fetch, dialer=dialer, trusted=trusted)
            connection = Connection(origin, dial, fetch_issuer, insecure=self._settings.insecure)
        else:
            self._idle.remove((dialer, connection))
        self._busy += 1
        try:
            while self._idle and len(self._idle) + self._busy > self._most_open:
                await self._idle.pop(0)[1].aclose()
            yield connection
        finally:
            self._busy -= 1
            self._idle.append((dialer, connection))


@asynccontextmanager
async def open_fetcher(
    settings: RendererSettings, network: Network | None = None
) -> AsyncIterator[Fetcher]:
    """Opening costs nothing: the certificates are loaded when a fetch needs them."""
    async with aclosing(Fetcher(settings, network or Network(settings))) as fetcher:
        yield fetcher


@attrs.define(eq=False)
class HttpSession:
    """Cookies and a proxy, which stay together until the session is retired."""

    jar: SessionCookies
    dialer: Dialer
    created_at: float
    uses: int = 0
    busy: int = 0
    retired: bool = False
    _visitors_jars: weakref.WeakKeyDictionary[Visitor, SessionCookies] = attrs.Factory(
        weakref.WeakKeyDictionary
    )

    def jar_for(self, request: Request) -> SessionCookies:
        """Visitors share the session's connections, but each has cookies of its own."""
        if request._visitor is None:
            return self.jar
        return self._visitors_jars.setdefault(request._visitor, SessionCookies(request.login))

    def retire(self) -> None:
        self.retired = True
        self.dialer.retire()


class HttpSessions:
    """One session for each host and identity, or under load up to one for each proxy."""

    def __init__(self, network: Network, settings: RendererSettings) -> None:
        self._network = network
        self._settings = settings
        self._kept = LRUCache[Hashable, list[HttpSession]](_IDENTITIES_KEPT)

    @contextmanager
    def serving(self, request: Request) -> Iterator[HttpSession]:
        identity = (endpoint_of(request.url)[0], identity_of(request))
        sessions = self._kept.setdefault(identity, [])
        sessions[:] = filter(self._is_usable, sessions)
        if all(one.busy for one in sessions) and len(sessions) < (len(self._network.proxies) or 1):
            dialer = Dialer(self._network)
            sessions.append(HttpSession(SessionCookies(request.login), dialer, trio.current_time()))
        session = min(sessions, key=lambda one: one.busy)
        session.uses += 1
        session.busy += 1
        try:
            yield session
        finally:
            session.busy -= 1

    def _is_usable(self, session: HttpSession) -> bool:
        return (
            not (session.retired or session.dialer.failure)
            and session.uses < self._settings.max_session_uses
            and trio.current_time() - session.created_at < self._settings.max_session_age
        )


class IssuerCache:
    """Fetches the certificates that a server's own points to (AIA, RFC 5280), and keeps them.

    None of them is trusted: they can only complete a chain.
    """

    def __init__(self, guard: Guard, user_agent: str) -> None:
        self._guard = guard
        self._headers = {"user-agent": user_agent, "accept": "*/*"}
        self._kept = LRUCache[str, frozenset[bytes]](_ISSUERS_KEPT)

    async def fetch(self, url: str, *, dialer: Dialer, trusted: bool) -> frozenset[bytes]:
        """Empty if the fetch fails. `trusted` is whether it may reach a private address."""
        if url in self._kept:
            return self._kept[url]
        file = b""
        try:
            with trio.move_on_after(ISSUER_TIMEOUT):
                file = await self._download(url, dialer, trusted)
        except (RenderError, urls.InvalidURL) as error:
            logger.info("A missing certificate could not be fetched: %s", error)
        if found := tls.intermediates_in(file):
            self._kept[url] = found
        return found

    async def _download(self, location: str, dialer: Dialer, trusted: bool) -> bytes:
        url = None
        for _ in range(1 + ISSUER_REDIRECTS):
            url, _password = urls.split_credentials(urls.normalize(location, url))
            trusted = await self._guard.admit_hop(url, trusted=trusted)
            dial = functools.partial(dialer.dial, trusted=trusted, http=url.startswith("http:"))
            async with (
                aclosing(Connection(urls.origin_of(url), dial)) as connection,
                connection.send(url, self._headers) as reply,
            ):
                if (onward := reply.location) is None:
                    return await reply.read(LARGEST_ISSUER_FILE) if reply.status == 200 else b""
            location = onward
        return b""


def should_retire_session(request: Request, page: Page) -> bool:
    """After a block, unless the session is logged in: the next would be the same user."""
    return request.login is None and (page.status in (403, 429) or is_a_challenge(page))


def languages(locale: str) -> list[str]:
    """What a browser in this locale asks for, in order."""
    return list(dict.fromkeys([locale, locale.partition("-")[0]]))


async def _drain(reply: Response) -> None:
    """Read a redirect's body if it is short and prompt, which saves the connection."""
    with trio.move_on_after(0.1), suppress(RenderError):
        await reply.read(2**14)


def _next_url(url: str, location: str) -> str:
    try:
        target, _ = urls.split_credentials(urls.normalize(location, url))
    except urls.InvalidURL as why:
        message = f"The page redirects to something that cannot be fetched: {why}."
        raise RenderError(Reason.INVALID_URL, message) from None
    # As in a browser, a route outlives a redirect that names no fragment of its own.
    _, mark, route = url.partition("#")
    return target if "#" in location else target + mark + route

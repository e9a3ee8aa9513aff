"""Fetching robots.txt once for each origin, and what follows when that fails (RFC 9309)."""

import itertools
import logging
import math
import random
from collections.abc import Callable

import attrs
import trio
from cachetools import LRUCache

from trawl._config.settings import CrawlSettings
from trawl._content.robotstxt import ALLOW_ALL, Rules
from trawl._content.urls import host_of, origin_of
from trawl._engine.coordination import POLL, CallBatcher, Coordinator
from trawl._engine.outages import OutageDetector
from trawl._engine.politeness import CrawlGate, Host, Hosts
from trawl._engine.verdicts import RobotsUnusable, Verdict, backoff, judge_render
from trawl._model.credentials import NO_CREDENTIALS
from trawl._model.errors import Reason, RenderError
from trawl._model.renderer import Renderer
from trawl._model.request import Request, on_behalf_of
from trawl._model.result import Outcome
from trawl._model.task import LONGEST_HOST, LONGEST_PAUSE
from trawl._store import locks
from trawl._store.job import Job

KEPT_FOR = 86_400.0
FAILURE_KEPT_FOR = 60.0
SHARED_FAILURE_KEPT_FOR = 3.0  # a caller who tries again expects the site to be asked again
ERROR_WAIT = 20.0  # how long to keep retrying a robots.txt that answers with an error
_REMEMBERED = 2_000
_NOTABLE_DELAY = 5.0
_NO_ANSWER = (
    Reason.TIMEOUT, Reason.DNS, Reason.CONNECT, Reason.TLS, Reason.CRASHED, Reason.INTERNAL_ERROR
)  # fmt: skip

logger = logging.getLogger("trawl")


@attrs.define
class _CachedRules:
    lock: trio.Lock = attrs.Factory(trio.Lock)
    rules: Rules = ALLOW_ALL
    failure: Verdict | None = None
    expires: float = -math.inf
    retries: int = 0  # that were allowed before its failure


class RobotsCache:
    """The rules of the origins that were asked about lately.

    If it `is_shared` by strangers, nobody's headers may decide what the site answers.
    """

    def __init__(self, *, is_shared: bool = False) -> None:
        self.is_shared = is_shared
        self.failure_kept_for = SHARED_FAILURE_KEPT_FOR if is_shared else FAILURE_KEPT_FOR
        self._entries = LRUCache[str, _CachedRules](_REMEMBERED)

    def __getitem__(self, origin: str) -> _CachedRules:
        return self._entries.get(origin) or self._entries.setdefault(origin, _CachedRules())


@attrs.frozen
class SharedPoliteness:
    """What all the runs and scrapes of one process know of hosts: their pace and their rules."""

    hosts: Hosts
    robots: RobotsCache


class Robots:
    """Applies robots.txt. It is fetched once for each origin, and kept for a day."""

    def __init__(
        self,
        cache: RobotsCache,
        files: Renderer,
        hosts: Hosts,
        new_gate: Callable[[], CrawlGate],
        settings: CrawlSettings,
    ) -> None:
        self._cache = cache
        self._files = files
        self._hosts = hosts
        self._new_gate = new_gate
        self._settings = settings

    async def permit(self, request: Request, url: str) -> None:
        """Raise RenderError unless robots.txt allows `url`: the request's own, or a redirect."""
        if self._settings.ignore_robots:
            return
        rules = await self.rules(request, url)
        host, delay = self._hosts[host_of(url)], rules.delay or 0.0
        if not host.availability.has_robots:
            host.availability.has_robots = True
            host.availability.allows_home_page = rules.allows(f"{origin_of(url)}/")
        if not self._is_overlong(delay):
            self._hosts.obey_crawl_delay(host.name, delay)
        if not rules.allows(url):
            what = "this URL" if url == request.url else f"{url}, to which it leads"
            raise RenderError(Reason.ROBOTS, f"robots.txt disallows {what}.")
        if self._is_overlong(delay):
            error = f"robots.txt asks for {delay:,.0f} s between pages. To wait, give that --delay."
            raise RobotsUnusable(Verdict(Outcome.BLOCKED, Reason.ROBOTS, error))

    async def rules(self, request: Request, url: str) -> Rules:
        origin = origin_of(url)
        entry = self._cache[origin]
        if self._is_due(entry):
            async with entry.lock:
                if self._is_due(entry):
                    await self._refresh(entry, origin, request)
        if entry.failure is not None:
            raise RobotsUnusable(entry.failure)
        return entry.rules

    def _is_due(self, entry: _CachedRules) -> bool:
        """A job does not give up on the word of a single scrape, which tries only once."""
        was_hasty = entry.failure is not None and entry.retries < self._settings.retries
        return was_hasty or trio.current_time() >= entry.expires

    async def _refresh(self, entry: _CachedRules, origin: str, request: Request) -> None:
        await self._renew(entry, origin, request, b"", math.inf)

    async def _keep(self, origin: str, body: bytes) -> None:
        pass

    async def _raise_if_down(self, host: Host, request: Request) -> None:
        pass

    async def _wait_for_others_turn(self, seconds: float) -> None:
        pass

    async def _renew(
        self, entry: _CachedRules, origin: str, request: Request, body: bytes, age: float
    ) -> None:
        if age >= KEPT_FOR:
            host = self._hosts[host_of(f"{origin}/")]
            host.raise_if_parked()
            verdict = await self._fetch(f"{origin}/robots.txt", request)
            if verdict.reason is Reason.ADDRESS_REFUSED:
                # Not remembered: the next request for this origin may be one that the user listed.
                raise RenderError(verdict.reason, verdict.error or "")
            if failure := _failure(verdict):
                if age == math.inf and verdict.suggests_an_outage:
                    await self._raise_if_down(host, request)
                # The RFC allows the old rules to stand, so a short outage does not end a crawl.
                entry.failure = failure if age == math.inf else None
                entry.retries = self._settings.retries
                entry.rules = Rules.parse(body, truncated=self._is_truncated(body))
                # On a slow host, leave most turns to pages before asking again.
                turns = 0 if entry.failure else 20 * host.pacer.gap
                entry.expires = trio.current_time() + self._cache.failure_kept_for + turns
                return
            found = verdict.page is not None and 200 <= verdict.page.status < 300
            body, age = verdict.page.body if verdict.page and found else b"", 0.0
            await self._keep(origin, body)
        entry.rules = Rules.parse(body, truncated=self._is_truncated(body)) if body else ALLOW_ALL
        if not self._is_overlong(entry.rules.delay or 0.0):
            # The worker that fetched it did not know its Crawl-delay yet.
            await self._wait_for_others_turn((entry.rules.delay or 0.0) - age)
        entry.failure, entry.expires = None, trio.current_time() + KEPT_FOR - age
        if (entry.rules.delay or 0) >= _NOTABLE_DELAY:
            logger.warning("%s asks for %g s between pages.", origin, entry.rules.delay)

    def _is_truncated(self, body: bytes) -> bool:
        return len(body) >= self._settings.max_robots_size

    def _is_overlong(self, delay: float) -> bool:
        return delay > max(LONGEST_PAUSE, self._settings.delay)

    async def _fetch(self, url: str, page: Request) -> Verdict:
        request = on_behalf_of(page, url, plain=True, truncate=self._settings.max_robots_size)
        # With these, a 304 or a part of the file would pass for its rules.
        headers = {n: v for n, v in request.headers.items() if not n.startswith(("if-", "range"))}
        request = attrs.evolve(request, login=None, headers=headers)
        if self._cache.is_shared:
            request = attrs.evolve(request, headers={}, _credentials=NO_CREDENTIALS)
        spent, wait = 0.0, min(ERROR_WAIT, self._settings.max_outage)
        for attempt in itertools.count(1):
            gate = self._new_gate()
            verdict = await judge_render(self._files.render(request, gate), url)
            if verdict.throttled and gate.last_turn is not None:
                host, began = gate.last_turn
                host.learn(verdict, began)
                if host.pacer.given_up(trio.current_time()):
                    break
            if not (_failure(verdict) and (verdict.is_transient or verdict.status == 408)):
                break
            # The whole site depends on this file, so a server that answers at all gets more time.
            spent += max(gate.elapsed, verdict.retry_after or 0.0)
            is_waited_for = spent < wait and verdict.status is not None
            has_retries = attempt <= self._settings.retries and gate.elapsed < ERROR_WAIT
            if not (is_waited_for or has_retries):
                break
            pause = backoff(attempt, random.random())
            await trio.sleep(min(pause, wait - spent) if is_waited_for else pause)
            spent += pause
        return verdict


class JobRobots(Robots):
    """Also keeps each file in the job, for later runs and other workers, and waits out outages."""

    def __init__(
        self,
        job: Job,
        coordinator: Coordinator,
        outages: OutageDetector,
        cache: RobotsCache,
        files: Renderer,
        hosts: Hosts,
        new_gate: Callable[[], CrawlGate],
        settings: CrawlSettings,
    ) -> None:
        super().__init__(cache, files, hosts, new_gate, settings)
        self._read: CallBatcher[None, dict[str, tuple[bytes, float]]] = CallBatcher(job.robots)
        self._write: CallBatcher[bytes, None] = CallBatcher(job.keep_robots)
        self._coordinator = coordinator
        self._outages = outages

    async def _refresh(self, entry: _CachedRules, origin: str, request: Request) -> None:
        """If several workers need the file at once, one fetches it and the others wait."""
        name = locks.ROBOTS + origin[:LONGEST_HOST]
        while (stored := await self._stored(origin))[1] >= KEPT_FOR:
            async with self._coordinator.try_lock(name) as is_ours:
                if is_ours:
                    await self._renew(entry, origin, request, *await self._stored(origin))
                    return
            await trio.sleep(POLL)
        await self._renew(entry, origin, request, *stored)

    async def _stored(self, origin: str) -> tuple[bytes, float]:
        key = origin[:LONGEST_HOST]
        return (await self._read(key, None)).get(key, (b"", math.inf))

    async def _keep(self, origin: str, body: bytes) -> None:
        await self._write(origin[:LONGEST_HOST], body)

    async def _raise_if_down(self, host: Host, request: Request) -> None:
        await self._outages.check(host, request)

    async def _wait_for_others_turn(self, seconds: float) -> None:
        await self._coordinator.wait_for_others_turn(seconds)


def _failure(verdict: Verdict) -> Verdict | None:
    """The verdict for all of the origin's URLs. None if robots.txt was read or is absent."""
    if verdict.status in (408, 429) or (verdict.status or 0) >= 500:
        error = f"robots.txt answers with {verdict.status}, so its rules are unknown."
        is_blocked = verdict.outcome is Outcome.BLOCKED
        return Verdict(Outcome.BLOCKED if is_blocked else Outcome.FAILED, Reason.ROBOTS, error)
    if verdict.reason is Reason.BUDGET:
        error = f"robots.txt needs a billed call. {verdict.error}"
    elif verdict.reason in _NO_ANSWER:
        error = f"Not even robots.txt could be fetched. {verdict.error}"
    else:
        return None
    return Verdict(verdict.outcome, verdict.reason, error)

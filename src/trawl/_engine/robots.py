"""Fetching robots.txt once for each origin, and what follows when that fails (RFC 9309)."""

import collections
import itertools
import logging
import math
import random
from collections.abc import Collection

import attrs
import trio

from trawl._content.robots import ALLOW_ALL, Rules
from trawl._content.urls import host_of, origin_of
from trawl._engine.gate import CrawlGate
from trawl._engine.gathering import Gathered
from trawl._engine.holding import POLL, dropping
from trawl._engine.hosts import Hosts
from trawl._engine.verdicts import Verdict, backoff, judge_error, judge_page
from trawl._model.budget import Budget
from trawl._model.errors import Reason, RenderError
from trawl._model.renderer import Renderer
from trawl._model.request import Request, headers_for
from trawl._model.settings import CrawlSettings
from trawl._model.task import LONGEST_HOST
from trawl._store import holds
from trawl._store.job import Job

KEPT_FOR = 86_400.0
FAILURE_KEPT_FOR = 60.0
_REMEMBERED = 2_000
_NOTABLE_DELAY = 5.0

logger = logging.getLogger("trawl")


class NoRobots(RenderError):
    """robots.txt could not be had, and its retries are spent."""


@attrs.define
class _Entry:
    lock: trio.Lock = attrs.Factory(trio.Lock)
    rules: Rules = ALLOW_ALL
    failure: tuple[Reason, str] | None = None
    expires: float = -math.inf


class Robots:
    def __init__(
        self, job: Job, files: Renderer, hosts: Hosts, budget: Budget, settings: CrawlSettings
    ) -> None:
        self._job = job
        self._read: Gathered[None, dict[str, tuple[bytes, float]]] = Gathered(job.robots)
        self._keep: Gathered[bytes, None] = Gathered(job.keep_robots)
        self._hold: Gathered[None, Collection[str]] = Gathered(job.hold)
        self._drop: Gathered[None, None] = Gathered(job.drop)
        self._files = files
        self._hosts = hosts
        self._budget = budget
        self._settings = settings
        self._entries: collections.OrderedDict[str, _Entry] = collections.OrderedDict()

    async def permit(self, request: Request, url: str) -> None:
        """Raise RenderError unless `url`, on the way of `request`, may be fetched."""
        if self._settings.ignore_robots:
            return
        rules = await self.rules(request, url)
        self._hosts[host_of(url)].pacer.delay = max(self._settings.delay, rules.delay or 0.0)
        if not rules.allows(url):
            what = "this URL" if url == request.url else f"{url}, to which it redirects"
            raise RenderError(Reason.ROBOTS, f"robots.txt disallows {what}.")

    async def rules(self, request: Request, url: str) -> Rules:
        origin = origin_of(url)
        entry = self._entries.pop(origin, None) or _Entry()
        self._entries[origin] = entry
        if len(self._entries) > _REMEMBERED:
            self._entries.popitem(last=False)
        if trio.current_time() >= entry.expires:
            async with entry.lock:
                if trio.current_time() >= entry.expires:
                    await self._refresh(entry, origin, request)
        if entry.failure is not None:
            raise NoRobots(*entry.failure)
        return entry.rules

    async def _refresh(self, entry: _Entry, origin: str, request: Request) -> None:
        """Of the workers that want it at once, one fetches it, and the others wait for that."""
        name = holds.ROBOTS + origin[:LONGEST_HOST]
        while (stored := await self._stored(origin))[1] >= KEPT_FOR and self._job.is_shared:
            if name in await self._hold(name, None):
                async with dropping(lambda: self._drop(name, None)):
                    await self._renew(entry, origin, request, *await self._stored(origin))
                return
            await trio.sleep(POLL)
        await self._renew(entry, origin, request, *stored)

    async def _stored(self, origin: str) -> tuple[bytes, float]:
        key = origin[:LONGEST_HOST]
        return (await self._read(key, None)).get(key, (b"", math.inf))

    async def _renew(
        self, entry: _Entry, origin: str, request: Request, body: bytes, age: float
    ) -> None:
        if age >= KEPT_FOR:
            verdict = await self._fetch(f"{origin}/robots.txt", request)
            if verdict.reason is Reason.ADDRESS_REFUSED:
                # Not remembered: the next request for this origin may be one that the user listed.
                raise RenderError(verdict.reason, verdict.error or "")
            if failure := _failure(verdict):
                # The RFC lets yesterday's rules stand, so that a moment's outage ends no crawl.
                entry.failure = failure if age == math.inf else None
                entry.rules = Rules.parse(body, truncated=self._is_cut(body))
                # Asking again takes the host's turns, which must not all go to that.
                turns = 0 if entry.failure else 20 * self._hosts[host_of(f"{origin}/")].pacer.gap
                entry.expires = trio.current_time() + FAILURE_KEPT_FOR + turns
                return
            found = verdict.page is not None and 200 <= verdict.page.status < 300
            body, age = verdict.page.body if verdict.page and found else b"", 0.0
            await self._keep(origin[:LONGEST_HOST], body)
        entry.rules = Rules.parse(body, truncated=self._is_cut(body)) if body else ALLOW_ALL
        if self._job.is_shared:
            # Whoever fetched it did not know its Crawl-delay yet, and took a turn too short.
            await trio.sleep(max(0.0, (entry.rules.delay or 0.0) - age))
        entry.failure, entry.expires = None, trio.current_time() + KEPT_FOR - age
        if (entry.rules.delay or 0) >= _NOTABLE_DELAY:
            logger.warning("%s asks for %g s between pages.", origin, entry.rules.delay)

    def _is_cut(self, body: bytes) -> bool:
        return len(body) >= self._settings.max_robots_size

    async def _fetch(self, url: str, on_behalf_of: Request) -> Verdict:
        headers = headers_for(on_behalf_of, url)
        via, size = (*on_behalf_of.via, on_behalf_of.url), self._settings.max_robots_size
        request = Request(url, headers=headers, plain=True, truncate=size, via=via)
        for attempt in itertools.count(1):
            gate = CrawlGate(self._hosts, self._budget, self._settings.timeout)
            try:
                verdict = judge_page(await self._files.render(request, gate))
            except RenderError as error:
                verdict = judge_error(error)
            if verdict.throttled and gate.last_turn is not None:
                host, began = gate.last_turn
                host.pacer.learn(verdict, began, trio.current_time())
                if host.pacer.given_up(trio.current_time()):
                    break
            may_pass = verdict.throttled or (verdict.may_pass and _failure(verdict))
            if attempt > self._settings.retries or not may_pass:
                break
            await trio.sleep(backoff(attempt, random.random()))
        return verdict


def _failure(verdict: Verdict) -> tuple[Reason, str] | None:
    if (verdict.status or 0) >= 500 and verdict.reason is not Reason.CHALLENGE:
        return Reason.ROBOTS, f"robots.txt answers with {verdict.status}, which disallows the site."
    if verdict.reason is Reason.BUDGET:
        return verdict.reason, f"robots.txt needs a billed call. {verdict.error}"
    if verdict.reason in (Reason.TIMEOUT, Reason.DNS, Reason.CONNECT, Reason.TLS, Reason.CRASHED):
        return verdict.reason, f"Not even robots.txt could be fetched. {verdict.error}"
    return None

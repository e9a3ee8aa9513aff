"""Telling a host that is down from a URL that fails, and parking the host's queue until it is back.

One failure cannot tell the two apart. So the host is then probed with a URL that it has answered
before, and it is down only if that fails too.
"""

import logging
from collections.abc import Callable

import attrs
import trio

from trawl._content.urls import origin_of
from trawl._engine.politeness import CrawlGate, Host, HostDown, Hosts
from trawl._engine.verdicts import Verdict, judge_render
from trawl._model.errors import Reason
from trawl._model.page_options import Capability
from trawl._model.renderer import Renderer
from trawl._model.request import Request, on_behalf_of
from trawl._model.result import Outcome
from trawl._store.job import Job

GIVEN_UP_FOR = 60.0
# A cache can answer the probe while the site behind it is down. Once this many different URLs in a
# row have had gateway errors, the crawl goes slowly on through the queue, and uses up no attempts.
SUSPICIOUS_URLS = 16
SUSPICIOUS_GAP = 0.25
SUSPICIOUS_RETRY = 10.0
# A host that only redirects, as to its www, is parked with its target after this many in a row.
REDIRECTS_TO_AN_OUTAGE = 8
_HOME_PAGE_TIMEOUT = 4.0

logger = logging.getLogger("trawl")


class OutageDetector:
    """Decides whether a failure is the URL's or the host's. Workers share what they find."""

    def __init__(
        self,
        job: Job,
        renderer: Renderer,
        hosts: Hosts,
        new_gate: Callable[[], CrawlGate],
        max_outage: float,
    ) -> None:
        self._job = job
        self._renderer = renderer
        self._hosts = hosts
        self._new_gate = new_gate
        self._max_outage = max_outage

    def note_answer(self, request: Request, verdict: Verdict, gate: CrawlGate) -> None:
        """Mark the host where the fetch ended as up. Keep the URL as its probe, if suitable."""
        assert gate.last_turn is not None and verdict.status is not None
        host, began = gate.last_turn
        if verdict.outcome is Outcome.OK or verdict.reason is Reason.PLUGIN_ERROR:
            is_html = verdict.page is not None and verdict.page.html is not None
            is_page = is_html and verdict.status < 300 and request.method == "GET"
            # After an action has navigated, the URL may hold what was typed.
            url = origin_of(gate.last_url) + "/" if request.actions and gate.hops else gate.last_url
            host.availability.note_good_answer(url, is_page=is_page)
        self._hosts.note_answer(host, began)

    async def judge_failure(self, request: Request, verdict: Verdict, gate: CrawlGate) -> None:
        """Raise HostDown if the host is at fault. Otherwise the URL uses up an attempt."""
        assert gate.last_turn is not None
        host, began = gate.last_turn
        availability, now = host.availability, trio.current_time()
        is_excused = verdict.reason is Reason.TIMEOUT and availability.excuses_timeout(
            request.url, began, now, is_alone=host.active < 2
        )
        if not await self.check(host, request):
            if verdict.is_no_answer:
                await self._judge_unproven(host, request, verdict, began)
        elif host.pacer.given_up(now):
            return
        elif is_excused:
            raise HostDown(0.0)
        elif verdict.reason is Reason.HTTP_STATUS:
            count, since = availability.note_gateway_error(request.url, now)
            if count >= SUSPICIOUS_URLS and now - since < self._max_outage:
                host.pacer.penalty = max(host.pacer.penalty, SUSPICIOUS_GAP)
                # The wait grows, or these URLs would starve the rest of the queue.
                raise HostDown(max(SUSPICIOUS_RETRY, now - since))

    def park_with_its_target(self, host: Host, down: HostDown) -> None:
        """Count a redirect to a host that is down. After enough in a row, pause `host` too."""
        if not host.availability.is_down:
            host.redirects_to_an_outage += 1
            if host.redirects_to_an_outage >= REDIRECTS_TO_AN_OUTAGE:
                host.pacer.pause_until(trio.current_time() + down.seconds)

    async def check(self, host: Host, request: Request) -> bool:
        """Raise HostDown if the host is down and worth waiting for.

        Returns False if it cannot be probed, since it has never given a good answer in this job.
        """
        availability, asked_at = host.availability, trio.current_time()
        async with host.probe_lock:
            if availability.probe_url is None:
                availability.probe_url = (await self._job.host_state(host.name)).probe_url
            if availability.probe_url is None:
                return False
            if availability.answered_at >= asked_at or host.pacer.given_up(trio.current_time()):
                return True
            host.raise_if_parked()
            verdict = await self._probe(request, availability.probe_url)
            if verdict.suggests_an_outage:
                await self._park(host, verdict, asked_at)
            else:
                self._hosts.note_answer(host, asked_at)
        return True

    async def _judge_unproven(
        self, host: Host, request: Request, verdict: Verdict, began: float
    ) -> None:
        """For a host that has served no page yet: probe its robots.txt or home page instead."""
        availability, origin = host.availability, origin_of(request.url)
        if verdict.unreachable and availability.has_robots:
            robots = f"{origin}/robots.txt"
            if (await self._probe(request, robots)).unreachable:
                self._hosts.note_answer(host, began)  # so that the job stores the probe URL
                availability.note_good_answer(robots, is_page=False)
                await self.check(host, request)
                return
        if not availability.note_unproven_failure(verdict, began, trio.current_time()):
            return
        async with host.probe_lock:
            if availability.probe_url or host.pacer.given_up(trio.current_time()):
                return
            if availability.allows_home_page and not verdict.unreachable:
                home = await self._probe(request, f"{origin}/", _HOME_PAGE_TIMEOUT)
                if not home.suggests_an_outage:
                    availability.note_good_answer(f"{origin}/", is_page=False)
                    self._hosts.note_answer(host, trio.current_time())
                    return
            error = f"The host is down. {verdict.error}"
            host.pacer.give_up(verdict, error, trio.current_time() + GIVEN_UP_FOR)
            self._hosts.report(host)

    async def _probe(self, request: Request, url: str, timeout: float | None = None) -> Verdict:
        is_plain = Capability.PLAIN in self._renderer.capabilities
        probe = on_behalf_of(request, url, plain=is_plain, truncate=0 if is_plain else None)
        probe = attrs.evolve(probe, headers={**probe.headers, "cache-control": "no-cache"})
        gate = self._new_gate()
        gate.timeout = timeout or gate.timeout
        return await judge_render(self._renderer.render(probe, gate), url)

    async def _park(self, host: Host, verdict: Verdict, asked_at: float) -> None:
        """Raises HostDown, unless the outage has lasted so long that the host is given up."""
        if verdict.retry_after:
            host.learn(verdict, asked_at)
        down_for = (await self._job.host_state(host.name)).down_for
        now = trio.current_time()
        since = asked_at if down_for is None else now - down_for
        was_down = host.availability.is_down
        is_waited_for = host.availability.note_failed_probe(since, now, self._max_outage)
        self._hosts.note_outage(host)
        if not is_waited_for:
            error = f"The host has been down for over {self._max_outage:g} s (--max-outage)."
            logger.warning("Giving up on %s, which is still down (--max-outage).", host.name)
            host.pacer.give_up(verdict, f"{error} {verdict.error}", now + GIVEN_UP_FOR)
            return
        if not was_down:
            logger.warning(
                "%s is down, and its URLs wait for up to %g s (--max-outage). %s",
                host.name,
                self._max_outage,
                verdict.error,
            )
        # Longer than the host's own pause, so that the next try goes to another of its URLs.
        raise HostDown(1.5 * (host.availability.next_probe - now))

"""Probing a host whose URL has failed, and parking its queue while it is down."""

import logging
from collections.abc import Callable

import trio

from trawl._engine.politeness import CrawlGate, Host, HostDown, Hosts
from trawl._engine.verdicts import Verdict, judge_render
from trawl._model.page_options import Capability
from trawl._model.renderer import Renderer
from trawl._model.request import Request, on_behalf_of
from trawl._store.job import Job

GIVEN_UP_FOR = 60.0

logger = logging.getLogger("trawl")


class Prober:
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
            if availability.answered_at < asked_at and not host.pacer.given_up(trio.current_time()):
                host.raise_if_parked()
                await self._probe(host, availability.probe_url, request, asked_at)
        return True

    def count_unproven_failure(self, host: Host, verdict: Verdict, began: float) -> None:
        now = trio.current_time()
        if host.availability.note_unproven_failure(began, now, refused=verdict.unreachable):
            host.pacer.give_up(verdict, f"The host is down. {verdict.error}", now + GIVEN_UP_FOR)
            self._hosts.report(host)

    async def _probe(self, host: Host, url: str, request: Request, asked_at: float) -> None:
        is_plain = Capability.PLAIN in self._renderer.capabilities
        probe = on_behalf_of(request, url, plain=is_plain, truncate=0 if is_plain else None)
        gate = self._new_gate()
        verdict = await judge_render(self._renderer.render(probe, gate), url)
        if not verdict.suggests_an_outage:
            self._hosts.note_answer(host, asked_at)
            return
        if verdict.retry_after:
            host.pacer.learn(verdict, asked_at, trio.current_time())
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

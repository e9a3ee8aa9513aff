"""One claim's attempt: robots.txt, the host's turn, the render, and what comes of it."""

import functools
import logging
import math
import random
from contextlib import ExitStack

import attrs
import trio

from trawl._engine.endings import Endings
from trawl._engine.frontier import Frontier
from trawl._engine.gate import CrawlGate
from trawl._engine.hosts import Host, Hosts
from trawl._engine.intake import Intake
from trawl._engine.ledger import Ledger
from trawl._engine.parts import Parts
from trawl._engine.robots import NoRobots, Robots
from trawl._engine.verdicts import Verdict, backoff, judge_error, judge_page
from trawl._engine.visits import Visits
from trawl._model.budget import Budget
from trawl._model.errors import Reason, RenderError
from trawl._model.request import Request
from trawl._model.task import (
    MAX_CRASHES,
    SUSPECT_AFTER,
    Batch,
    Claim,
    Demand,
    Finished,
    Kind,
    Postponed,
)
from trawl._plugin.extraction import Extraction

logger = logging.getLogger("trawl")


class Attempts:
    def __init__(self, parts: Parts, hosts: Hosts, budget: Budget, intake: Intake) -> None:
        self._job = parts.job
        self._files = parts.files
        self._settings = settings = parts.settings
        self._hosts = hosts
        self._intake = intake
        self._robots = Robots(parts.job, parts.files, hosts, budget, settings)
        self._frontier = Frontier(settings)
        self._endings = Endings(self._frontier, parts.earlier, settings)
        self._new_gate = new_gate = functools.partial(CrawlGate, hosts, budget, settings.timeout)
        self.visits = Visits(parts.plugins, parts.renderer, settings, self._frontier, new_gate)
        extraction = Extraction(settings.extract, settings.each)
        self._extract = (lambda page: extraction.apply(page)[0]) if settings.extract else None
        self._one_suspect = trio.Lock()
        self.awaiting_robots: dict[tuple[int, int], float] = {}  # since when, by claim
        self.ledger = Ledger()

    async def make(self, claim: Claim) -> Finished | Postponed:
        if claim.task.refusal is not None:
            return await self._endings.of(claim, judge_error(RenderError(*claim.task.refusal)))
        if claim.crashes >= MAX_CRASHES:
            error = f"This page was caught in {MAX_CRASHES} crashes, and the last took its worker."
            return await self._conclude(claim, judge_error(RenderError(Reason.CRASHED, error)), 0.0)
        request = self._intake.request_for(claim.task)
        if request is None:
            return Postponed(claim, math.inf)
        if self._extract is not None:
            request = attrs.evolve(request, extract=self._extract)
        host = self._hosts[claim.task.host]
        try:
            return await self._ask(claim, request, host)
        finally:
            # Also if nothing was fetched: the store then gives the unused turn to the next URL.
            self._hosts.report(host)

    async def _ask(self, claim: Claim, request: Request, host: Host) -> Finished | Postponed:
        if verdict := host.pacer.given_up(trio.current_time()):
            return await self._endings.of(claim, verdict)
        self.awaiting_robots[claim.key] = trio.current_time()
        try:
            if claim.task.kind is Kind.ROBOTS:
                rules = await self._robots.rules(request, request.url)
                found = self._frontier.from_robots(claim.task, rules.sitemaps)
                return Finished(claim, None, found=found.tasks, tally=found.tally)
            await self._robots.permit(request, request.url)
        except RenderError as error:
            retryable = isinstance(error, NoRobots)
            return await self._endings.of(claim, judge_error(error), retryable=retryable)
        finally:
            del self.awaiting_robots[claim.key]
        if not host.is_ready():
            return Postponed(claim)
        if claim.crashes < SUSPECT_AFTER:
            return await self._render(claim, request, host)
        if self._one_suspect.locked():
            return Postponed(claim, backoff(1, random.random()))
        async with self._one_suspect:
            if self._job.is_shared:
                # Counted ahead, in case it kills the worker. Any other ending undoes that.
                charged = attrs.evolve(claim, crashes=claim.crashes + 1)
                await self._job.exchange(Batch(renewed=[charged]), Demand(0, 0, 0))
            return await self._render(claim, request, host)

    async def _render(self, claim: Claim, request: Request, host: Host) -> Finished | Postponed:
        via = list(request.via)  # with each hop, so that robots.txt is guarded as its page is

        async def permit(url: str) -> None:
            self._frontier.check_redirect(claim.task, url)
            await self._robots.permit(attrs.evolve(request, via=via), url)
            via.append(url)

        with ExitStack() as until_its_turn:
            until_its_turn.enter_context(host.expecting())
            gate = self._new_gate(permit, until_its_turn.close)
            try:
                if request.plain or self._frontier.is_named_sitemap(claim.task):
                    file = attrs.evolve(request, plain=True)
                    verdict = judge_page(await self._files.render(file, gate))
                else:
                    verdict = await self.visits.make(claim.task, request, gate)
            except RenderError as error:
                verdict = judge_error(error)
        if gate.last_turn is not None:
            last_host, began = gate.last_turn
            last_host.pacer.learn(verdict, began, trio.current_time())
            self._hosts.report(last_host)
        self.ledger.note_attempt(gate.elapsed, verdict.reason)
        return await self._conclude(claim, verdict, gate.elapsed)

    async def _conclude(
        self, claim: Claim, verdict: Verdict, elapsed: float
    ) -> Finished | Postponed:
        if verdict.reason is Reason.CRASHED and claim.crashes + 1 < MAX_CRASHES:
            claim = attrs.evolve(claim, crashes=claim.crashes + 1)
            pause = backoff(1, random.random())
        else:
            claim = attrs.evolve(claim, attempts=claim.attempts + 1)
            if not verdict.may_pass or claim.attempts > self._settings.retries:
                return await self._endings.of(claim, verdict, elapsed=elapsed)
            pause = backoff(claim.attempts, random.random())
        self.ledger.retries += 1
        logger.info("Retrying %s in %.1f s. %s", claim.task.url, pause, verdict.error)
        return Postponed(claim, pause)

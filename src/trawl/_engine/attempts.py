"""One claim's attempt: robots.txt, the host's turn, the render, and what comes of it."""

import functools
import logging
import math
import random
from contextlib import ExitStack
from datetime import UTC, datetime

import attrs
import trio

from trawl._engine.gate import CrawlGate
from trawl._engine.hosts import Host, Hosts
from trawl._engine.intake import Intake
from trawl._engine.robots import NoRobots, Robots
from trawl._engine.verdicts import Verdict, backoff, judge_error, judge_page
from trawl._model.errors import Reason, RenderError
from trawl._model.renderer import Renderer
from trawl._model.request import Request
from trawl._model.result import Outcome, Result
from trawl._model.settings import CrawlSettings
from trawl._model.task import Claim, Finished, Postponed

# A crash takes bystanders too. Those caught in several go one at a time, which clears them.
SUSPECT_AFTER = 2
MAX_CRASHES = 5

logger = logging.getLogger("trawl")


class Attempts:
    def __init__(
        self,
        renderer: Renderer,
        robots: Robots,
        hosts: Hosts,
        intake: Intake,
        settings: CrawlSettings,
    ) -> None:
        self._renderer = renderer
        self._robots = robots
        self._hosts = hosts
        self._intake = intake
        self._settings = settings
        self._one_suspect = trio.Lock()
        self.awaiting_robots: dict[int, float] = {}  # since when, by claim
        self.retries = 0

    async def make(self, claim: Claim) -> Finished | Postponed:
        if claim.task.refusal is not None:
            return _finished(claim, judge_error(RenderError(*claim.task.refusal)), retryable=False)
        request = self._intake.request_for(claim.task)
        if request is None:
            return Postponed(claim, math.inf)
        host = self._hosts[claim.task.host]
        try:
            return await self._ask(claim, request, host)
        finally:
            # Also if nothing was fetched: the store then gives the unused turn to the next URL.
            self._hosts.report(host)

    async def _ask(self, claim: Claim, request: Request, host: Host) -> Finished | Postponed:
        if verdict := host.pacer.given_up(trio.current_time()):
            return _finished(claim, verdict, retryable=True)
        self.awaiting_robots[claim.seq] = trio.current_time()
        try:
            await self._robots.permit(request, request.url)
        except RenderError as error:
            return _finished(claim, judge_error(error), retryable=isinstance(error, NoRobots))
        finally:
            del self.awaiting_robots[claim.seq]
        if not host.is_ready():
            return Postponed(claim)
        if claim.crashes < SUSPECT_AFTER:
            return await self._render(claim, request, host)
        if self._one_suspect.locked():
            return Postponed(claim, backoff(1, random.random()))
        async with self._one_suspect:
            return await self._render(claim, request, host)

    async def _render(self, claim: Claim, request: Request, host: Host) -> Finished | Postponed:
        permit = functools.partial(self._robots.permit, request)
        with ExitStack() as until_its_turn:
            until_its_turn.enter_context(host.expecting())
            gate = CrawlGate(self._hosts, self._settings.timeout, permit, until_its_turn.close)
            try:
                verdict = judge_page(await self._renderer.render(request, gate))
            except RenderError as error:
                verdict = judge_error(error)
        if gate.last_turn is not None:
            last_host, began = gate.last_turn
            last_host.pacer.learn(verdict, began, trio.current_time())
            self._hosts.report(last_host)
        return self._conclude(claim, verdict, gate.elapsed)

    def _conclude(self, claim: Claim, verdict: Verdict, elapsed: float) -> Finished | Postponed:
        if verdict.reason is Reason.CRASHED and claim.crashes + 1 < MAX_CRASHES:
            claim, pause = (
                attrs.evolve(claim, crashes=claim.crashes + 1),
                backoff(1, random.random()),
            )
        else:
            claim = attrs.evolve(claim, attempts=claim.attempts + 1)
            if not verdict.may_pass or claim.attempts > self._settings.retries:
                failed = verdict.outcome in (Outcome.FAILED, Outcome.BLOCKED)
                return _finished(claim, verdict, retryable=failed, elapsed=elapsed)
            pause = backoff(claim.attempts, random.random())
        self.retries += 1
        logger.info("Retrying %s in %.1f s. %s", claim.task.url, pause, verdict.error)
        return Postponed(claim, pause)


def _finished(
    claim: Claim,
    verdict: Verdict,
    *,
    retryable: bool,
    elapsed: float = 0.0,
) -> Finished:
    result = Result(
        url=claim.task.url,
        outcome=verdict.outcome,
        reason=verdict.reason,
        error=verdict.error,
        page=verdict.page,
        backend=verdict.page.backend if verdict.page else verdict.backend,
        attempts=claim.attempts,
        elapsed=round(elapsed, 3),
        fetched_at=datetime.now(UTC),
    )
    return Finished(claim, result, retryable)

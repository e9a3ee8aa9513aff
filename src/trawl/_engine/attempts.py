"""One claim's attempt: robots.txt, the host's turn, the render, and what comes of it."""

import functools
import logging
import math
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import attrs
import trio

from trawl._engine.endings import Endings, QueueFound
from trawl._engine.frontier import Frontier
from trawl._engine.gate import CrawlGate
from trawl._engine.hosts import Host, Hosts
from trawl._engine.ledger import Ledger
from trawl._engine.outages import HostDown
from trawl._engine.parts import Parts
from trawl._engine.probes import Prober
from trawl._engine.robots import Robots
from trawl._engine.verdicts import Verdict, as_page_failure, backoff, judge_error, judge_page
from trawl._engine.visits import Visits
from trawl._model.budget import Budget
from trawl._model.errors import Reason, RenderError
from trawl._model.request import Request
from trawl._model.result import Outcome
from trawl._model.task import (
    MAX_CRASHES,
    SUSPECT_AFTER,
    Batch,
    Claim,
    Demand,
    Finished,
    Kind,
    Postponed,
    Task,
)
from trawl._plugin.extraction import Extraction

# A host is parked with another once so many of its URLs in a row have redirected to that one.
REDIRECTS_TO_AN_OUTAGE = 8

logger = logging.getLogger("trawl")


class Attempts:
    """Takes each claim to its ending. Whatever goes wrong with one URL fails that URL alone."""

    def __init__(
        self,
        parts: Parts,
        hosts: Hosts,
        budget: Budget,
        queue_found: QueueFound,
        on_waiting: Callable[[], None],
    ) -> None:
        self._job = parts.job
        self._files = parts.files
        self._settings = settings = parts.settings
        self._hosts = hosts
        self._intake = parts.intake
        self._on_waiting = on_waiting
        self._new_gate = new_gate = functools.partial(CrawlGate, hosts, budget, settings.timeout)
        self._prober = Prober(parts.job, parts.renderer, hosts, new_gate, settings.max_outage)
        self._robots = Robots(parts.job, parts.files, hosts, self._prober, new_gate, settings)
        self._frontier = Frontier(settings, parts.intake.task_for_followed)
        self._endings = Endings(self._frontier, parts.earlier, settings, queue_found)
        self.visits = Visits(parts.plugins, parts.renderer, settings, self._frontier, new_gate)
        extraction = Extraction(settings.extract, settings.each)
        self._extract = (lambda page: extraction.apply(page)[0]) if settings.extract else None
        self._one_suspect = trio.Lock()
        self._recovering_texts = trio.Lock()
        # Since when each claim has waited for robots.txt or a probe, and so holds no session.
        self.waiting: dict[tuple[int, int], float] = {}
        self.ledger = Ledger()

    async def make(self, claim: Claim) -> Finished | Postponed:
        try:
            with as_page_failure(claim.task.url):
                return await self._make(claim)
        except HostDown as down:
            return Postponed(claim, down.seconds)
        except RenderError as error:
            return await self._endings.of(claim, judge_error(error))

    async def _make(self, claim: Claim) -> Finished | Postponed:
        task = claim.task
        if task.refusal is not None:
            raise RenderError(*task.refusal)
        if claim.crashes >= MAX_CRASHES:
            error = f"This page was caught in {MAX_CRASHES} crashes, and the last took its worker."
            return await self._conclude(claim, judge_error(RenderError(Reason.CRASHED, error)))
        if not self._intake.can_fetch(task):
            return Postponed(claim, math.inf)
        if not self._intake.has_fill_texts(task):
            await self._recover_fill_texts(task)
        host = self._hosts[task.host]
        try:
            return await self._ask(claim, host)
        finally:
            # Also if nothing was fetched: the store then gives the unused turn to the next URL.
            self._hosts.report(host)

    async def _recover_fill_texts(self, task: Task) -> None:
        """A job does not store them, so run the handlers again that queued this task."""
        async with self._recovering_texts:
            if task.followed_from and not self._intake.has_fill_texts(task):
                parent = await self._job.finished_task(task.followed_from)
                result = parent and await self._job.result_of(parent)
                if parent and result and result.page:
                    for request in await self.visits.followed_from(parent, result.page):
                        self._intake.task_for_followed(parent, request)
        if not self._intake.has_fill_texts(task):
            raise RenderError(
                Reason.ACTION_FAILED,
                "A job does not store the text of a Fill, and the handler that queued this URL "
                "did not give it again. Put the Fill in the actions of this URL's own handler.",
            )

    async def _ask(self, claim: Claim, host: Host) -> Finished | Postponed:
        if verdict := host.pacer.given_up(trio.current_time()):
            return await self._endings.of(claim, verdict)
        request = self._intake.request_for(claim.task)
        with self._waiting(claim):
            if claim.task.kind is Kind.ROBOTS:
                rules = await self._robots.rules(request, request.url)
                found = self._frontier.from_robots(claim.task, rules.sitemaps)
                return await self._endings.without_a_record(claim, found)
            await self._robots.permit(request, request.url)
            if host.availability.is_down and request.method != "GET":
                await self._prober.check(host, request)  # since this could not be sent again
        if not host.is_ready():
            return Postponed(claim)
        if claim.crashes < SUSPECT_AFTER:
            return await self._fetch(claim, request, host)
        if self._one_suspect.locked():
            return Postponed(claim, backoff(1, random.random()))
        async with self._one_suspect:
            # Counted ahead, in case it kills the process. Any other ending undoes that.
            charged = attrs.evolve(claim, crashes=claim.crashes + 1)
            await self._job.exchange(Batch(renewed=[charged]), Demand(0, 0, 0))
            return await self._fetch(claim, request, host)

    async def _fetch(self, claim: Claim, request: Request, host: Host) -> Finished | Postponed:
        was_down = host.availability.is_down
        with host.working():
            verdict, gate = await self._render(claim.task, request, host)
            may_repeat = request.method == "GET" or (verdict.was_not_acted_on and not gate.hops)
            try:
                await self._tell_hosts(claim, request, verdict, gate)
                host.redirects_to_an_outage = 0
            except HostDown as down:
                self._park_with_its_target(host, gate, down)
                if may_repeat:
                    raise
        self.ledger.note_attempt(gate.elapsed, verdict.reason)
        is_over = not host.availability.is_down or host.pacer.given_up(trio.current_time())
        if was_down and is_over and may_repeat and verdict.suggests_an_outage:
            return Postponed(claim)  # it was sent before the host came back, or was given up
        if not may_repeat and (verdict.may_pass or verdict.reason is Reason.CRASHED):
            error = f"{verdict.error} The site may have acted on this POST, so it was sent once."
            verdict = attrs.evolve(verdict, error=error)
        return await self._conclude(claim, verdict, gate.elapsed, may_repeat=may_repeat)

    async def _render(self, task: Task, request: Request, host: Host) -> tuple[Verdict, CrawlGate]:
        via = list(request.via)  # with each hop, so that robots.txt is guarded as its page is

        async def permit(url: str) -> None:
            self._frontier.check_redirect(task, url)
            await self._robots.permit(attrs.evolve(request, via=via), url)
            via.append(url)

        with ExitStack() as until_its_turn:
            until_its_turn.enter_context(host.expecting())
            gate = self._new_gate(permit, until_its_turn.close)
            try:
                with as_page_failure(task.url):
                    verdict = await self._visit(task, request, gate)
            except RenderError as error:
                verdict = judge_error(error)
        if not gate.has_begun:
            verdict = attrs.evolve(verdict, unsent=True)
        return verdict, gate

    async def _visit(self, task: Task, request: Request, gate: CrawlGate) -> Verdict:
        if request.plain or self._frontier.is_named_sitemap(task):
            return judge_page(await self._files.render(attrs.evolve(request, plain=True), gate))
        if handlers := self.visits.handlers_for(task):
            request = self._intake.request_for(task, handlers)
        if self._extract is not None:
            request = attrs.evolve(request, extract=self._extract)
        return await self.visits.make(task, request, gate, handlers)

    async def _tell_hosts(
        self, claim: Claim, request: Request, verdict: Verdict, gate: CrawlGate
    ) -> None:
        """Have the host where the fetch ended learn from it. Raises HostDown if that is down."""
        if gate.outage is not None:
            raise gate.outage
        if gate.last_turn is None:
            return
        host, began = gate.last_turn
        if verdict.retry_after or not (host.availability.is_down and verdict.suggests_an_outage):
            host.pacer.learn(verdict, began, trio.current_time())
        self._hosts.report(host)
        if verdict.suggests_an_outage:
            with self._waiting(claim):
                self._on_waiting()
                if not await self._prober.check(host, request) and verdict.is_no_answer:
                    self._prober.count_unproven_failure(host, verdict, began)
        elif verdict.status is not None:
            if verdict.outcome is Outcome.OK or verdict.reason is Reason.PLUGIN_ERROR:
                is_page = verdict.status < 300 and request.method == "GET" and not request.plain
                host.availability.offer_probe_url(gate.last_url, is_page=is_page)
            self._hosts.note_answer(host, began)

    def _park_with_its_target(self, host: Host, gate: CrawlGate, down: HostDown) -> None:
        """Or a host that only redirects, as to its www, would be asked for its whole queue."""
        if gate.hops and not host.availability.is_down:
            host.redirects_to_an_outage += 1
            if host.redirects_to_an_outage >= REDIRECTS_TO_AN_OUTAGE:
                host.pacer.pause_until(trio.current_time() + down.seconds)

    async def _conclude(
        self, claim: Claim, verdict: Verdict, elapsed: float = 0.0, *, may_repeat: bool = True
    ) -> Finished | Postponed:
        if verdict.reason is Reason.CRASHED and may_repeat and claim.crashes + 1 < MAX_CRASHES:
            claim = attrs.evolve(claim, crashes=claim.crashes + 1)
            return self._retry(claim, verdict, backoff(1, random.random()))
        claim = attrs.evolve(claim, attempts=claim.attempts + 1)
        try:
            if finished := await self._endings.of_sitemap(claim, verdict):
                return finished
        except RenderError as error:
            verdict = judge_error(error)
        if verdict.may_pass and may_repeat and claim.attempts <= self._settings.retries:
            return self._retry(claim, verdict, backoff(claim.attempts, random.random()))
        return await self._endings.of(claim, verdict, elapsed=elapsed)

    def _retry(self, claim: Claim, verdict: Verdict, pause: float) -> Postponed:
        self.ledger.retries += 1
        logger.info("Retrying %s in %.1f s. %s", claim.task.url, pause, verdict.error)
        return Postponed(claim, pause)

    @contextmanager
    def _waiting(self, claim: Claim) -> Iterator[None]:
        self.waiting[claim.key] = trio.current_time()
        try:
            yield
        finally:
            del self.waiting[claim.key]

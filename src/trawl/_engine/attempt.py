"""One attempt at a claimed URL: robots.txt, the host's turn, the fetch, and any retry."""

import bisect
import collections
import functools
import logging
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import attrs
import trio

from trawl._config.settings import CrawlSettings
from trawl._content.login import is_login_redirect
from trawl._content.text import shorten
from trawl._content.urls import host_of
from trawl._engine.changes import Baseline, ChangeDetector
from trawl._engine.coordination import Coordinator
from trawl._engine.duplicates import CopyOrder
from trawl._engine.frontier import Frontier, Scope
from trawl._engine.handlers import PluginRunner
from trawl._engine.logouts import LogoutDetector
from trawl._engine.outages import OutageDetector
from trawl._engine.politeness import CrawlGate, Host, HostDown, Hosts
from trawl._engine.results import QueueFound, ResultBuilder
from trawl._engine.robots import JobRobots, RobotsCache, SharedPoliteness
from trawl._engine.tasks import TaskFactory
from trawl._engine.unchecked import UncheckedPages
from trawl._engine.verdicts import (
    Verdict,
    as_page_failure,
    backoff,
    judge_error,
    judge_page,
    logged_out,
    warn_of_soft_404,
)
from trawl._model.errors import Reason, RenderError
from trawl._model.page import Page
from trawl._model.page_use import Narrowing, PageUse
from trawl._model.renderer import Budget, Renderer
from trawl._model.request import Request, has_credentials
from trawl._model.result import Outcome, Result
from trawl._model.statistics import LATENCY_BOUNDS, Ending
from trawl._model.task import (
    MAX_CRASHES,
    SUSPECT_AFTER,
    Batch,
    Claim,
    ClaimRequest,
    Finished,
    Postponed,
    Task,
    TaskKind,
)
from trawl._plugin.plugin import Plugin
from trawl._store.job import Job

logger = logging.getLogger("trawl")


@attrs.frozen(kw_only=True)
class EngineResources:
    """What an Engine needs. Its caller opens and closes them."""

    job: Job
    coordinator: Coordinator
    settings: CrawlSettings
    renderer: Renderer
    files: Renderer  # fetches robots.txt and sitemaps
    plugins: Mapping[Plugin, Any]  # each with the state that its lifespan yielded
    baseline: Baseline | None  # what the pages are compared with
    replayed: Job | None
    task_factory: TaskFactory
    use: PageUse  # what is read of a page that no handler gets
    earlier_logouts: int  # URLs that were `logged_out` before this run
    shared: SharedPoliteness | None = None  # with the process's other runs
    scope: Scope | None = None


class AttemptRunner:
    """Makes one attempt at a claim: `run`, `_fetch_if_allowed`, `_fetch`, then `_conclude`.

    Each claim ends as Finished or Postponed. Whatever goes wrong with one URL fails it alone.
    """

    def __init__(
        self,
        resources: EngineResources,
        hosts: Hosts,
        budget: Budget,
        unchecked: UncheckedPages,
        queue_found: QueueFound,
        on_waiting: Callable[[], None],
    ) -> None:
        self._job = resources.job
        self._files = resources.files
        self._settings = settings = resources.settings
        self._hosts = hosts
        self._task_factory = resources.task_factory
        self._on_waiting = on_waiting
        self._new_gate = new_gate = functools.partial(CrawlGate, hosts, budget, settings.timeout)
        self._outages = OutageDetector(
            resources.job, resources.renderer, hosts, new_gate, settings.max_outage
        )
        self._robots = JobRobots(
            resources.job,
            resources.coordinator,
            self._outages,
            resources.shared.robots if resources.shared else RobotsCache(),
            resources.files,
            hosts,
            new_gate,
            settings,
        )
        self._frontier = Frontier(
            settings, resources.task_factory.task_for_followed, resources.scope
        )
        self._copies = CopyOrder(resources.replayed)
        baseline, narrowing = resources.baseline, Narrowing(settings.select, settings.main_content)
        self._changes = None if baseline is None else ChangeDetector(baseline, narrowing)
        # What is stored of a page has been through the middleware already.
        self._revalidates = not any(plugin._middleware for plugin in resources.plugins)
        self._results = ResultBuilder(
            self._frontier, self._copies, resources.job, self._changes, settings, queue_found
        )
        self.logouts = LogoutDetector(resources.renderer, new_gate, resources.earlier_logouts)
        self.plugins = PluginRunner(
            resources.plugins,
            resources.renderer,
            settings,
            self._frontier,
            new_gate,
            self._raise_if_down,
            self.logouts,
            self._passes_check,
            resources.use,
        )
        self._unchecked = unchecked
        self._suspect_lock = trio.Lock()
        self._recovering_texts = trio.Lock()
        # Claims that wait for robots.txt or a probe, and since when. They hold no session.
        self.waiting: dict[tuple[int, int], float] = {}
        self.counters = RunCounters()

    async def run(self, claim: Claim) -> Finished | Postponed:
        try:
            with as_page_failure(claim.task.url), self._copies.loading(claim.task):
                return await self._run(claim)
        except HostDown as down:
            return Postponed(claim, down.seconds)
        except RenderError as error:
            return await self._results.finish(claim, judge_error(error))

    async def _run(self, claim: Claim) -> Finished | Postponed:
        task = claim.task
        if task.refusal is not None:
            raise RenderError(*task.refusal)
        if claim.crashes >= MAX_CRASHES:
            error = f"This page was loading in {MAX_CRASHES} crashes. The last one ended trawl."
            return await self._conclude(claim, judge_error(RenderError(Reason.CRASHED, error)))
        if not self._task_factory.can_fetch(task):
            return Postponed(claim, math.inf)
        if not self._task_factory.has_fill_texts(task):
            await self._recover_fill_texts(task)
        host = self._hosts[task.host]
        try:
            return await self._fetch_if_allowed(claim, host)
        finally:
            # Report even if nothing was fetched, so the store gives the turn to the next URL.
            self._hosts.report(host)

    async def _recover_fill_texts(self, task: Task) -> None:
        """A job does not store a Fill's text, so rerun the handlers that queued this task."""
        async with self._recovering_texts:
            if task.followed_from and not self._task_factory.has_fill_texts(task):
                parent = await self._job.finished_task(task.followed_from)
                result = parent and await self._job.result_of(parent)
                if parent and result and result.page:
                    for request in await self.plugins.followed_from(parent, result.page):
                        self._task_factory.task_for_followed(parent, request)
        if not self._task_factory.has_fill_texts(task):
            raise RenderError(
                Reason.ACTION_FAILED,
                "A job does not store the text of a Fill, and the handler that queued this URL "
                "did not give it again. Put the Fill in the actions of this URL's own handler.",
            )

    async def _fetch_if_allowed(self, claim: Claim, host: Host) -> Finished | Postponed:
        if verdict := host.pacer.given_up(trio.current_time()):
            return await self._results.finish(claim, verdict)
        request = self._task_factory.request_for(claim.task)
        with self._waiting(claim):
            if claim.task.kind is TaskKind.ROBOTS:
                rules = await self._robots.rules(request, request.url)
                found = self._frontier.from_robots(claim.task, rules.sitemaps)
                return await self._results.finish_without_record(claim, found)
            await self._robots.permit(request, request.url)
            if host.availability.is_down and request.method != "GET":
                # Probe first, since a POST cannot be sent again.
                await self._outages.check(host, request)
        if not host.is_ready():
            return Postponed(claim)
        if claim.crashes < SUSPECT_AFTER:
            return await self._fetch(claim, request, host)
        if self._suspect_lock.locked():
            return Postponed(claim, backoff(1, random.random()))
        async with self._suspect_lock:
            # Count a crash in advance, in case this page kills the process. If it does not,
            # committing the claim overwrites the count.
            charged = attrs.evolve(claim, crashes=claim.crashes + 1)
            await self._job.commit_and_claim(Batch(renewed=[charged]), ClaimRequest(0, 0, 0))
            return await self._fetch(claim, request, host)

    async def _fetch(self, claim: Claim, request: Request, host: Host) -> Finished | Postponed:
        was_down = host.availability.is_down
        with host.working():
            verdict, gate = await self._render(claim.task, request, host)
            may_repeat = request.method == "GET" or (verdict.was_not_acted_on and not gate.hops)
            try:
                await self._update_host(claim, request, verdict, gate)
                host.redirects_to_an_outage = 0
            except HostDown as down:
                if gate.hops:
                    self._outages.park_with_its_target(host, down)
                if may_repeat:
                    raise
        self.counters.note_attempt(gate.elapsed, verdict.reason)
        is_over = not host.availability.is_down or host.pacer.given_up(trio.current_time())
        if was_down and is_over and may_repeat and verdict.suggests_an_outage:
            return Postponed(claim)  # it was sent before the host came back, or was given up
        if not may_repeat and (verdict.is_transient or verdict.reason is Reason.CRASHED):
            error = f"{verdict.error} The site may have acted on this POST, so it was sent once."
            verdict = attrs.evolve(verdict, error=error)
        return await self._conclude(claim, verdict, gate.elapsed, may_repeat=may_repeat)

    async def _render(self, task: Task, request: Request, host: Host) -> tuple[Verdict, CrawlGate]:
        via = list(request.via)  # grows with each redirect, for the address guard on robots.txt

        async def permit(url: str) -> None:
            try:
                self._frontier.check_redirect(task, url)
                await self._robots.permit(attrs.evolve(request, via=via), url)
            except RenderError as error:
                # A login page is often on another host, or closed to crawlers.
                is_refused = error.reason in (Reason.OUT_OF_SCOPE, Reason.ROBOTS)
                if is_refused and self._has_login(request) and is_login_redirect(task.url, url):
                    where = shorten(url, 200)
                    raise logged_out(f"The site redirected to a login page, at {where}.") from None
                raise
            via.append(url)

        with ExitStack() as until_its_turn:
            until_its_turn.enter_context(host.expecting())
            gate = self._new_gate(permit, until_its_turn.close)
            try:
                with as_page_failure(task.url):
                    verdict = await self._visit(task, request, gate)
            except RenderError as error:
                verdict = judge_error(error)
                if isinstance(error, HostDown):
                    gate.outage = error
        if not gate.has_begun:
            verdict = attrs.evolve(verdict, unsent=True)
        return verdict, gate

    def _has_login(self, request: Request) -> bool:
        has_shared_login = self._settings.storage_state is not None or self.plugins.logs_in
        return has_shared_login or has_credentials(request)

    async def _visit(self, task: Task, request: Request, gate: CrawlGate) -> Verdict:
        if request.plain or self._frontier.is_named_sitemap(task):
            file = await self._files.render(attrs.evolve(request, plain=True), gate)
            return warn_of_soft_404(judge_page(file))
        if handlers := self.plugins.handlers_for(task):
            request = self._task_factory.request_for(task, handlers)
        if self._changes is not None:
            request = await self._changes.prepared(task, request, revalidates=self._revalidates)
        return await self.plugins.run(task, request, gate, handlers)

    async def _passes_check(self, task: Task, page: Page) -> bool:
        assert page._check is not None
        return await self._unchecked.hold(page._check, self._hosts[task.host], len(page.body))

    async def _update_host(
        self, claim: Claim, request: Request, verdict: Verdict, gate: CrawlGate
    ) -> None:
        """Adjust the pace of the host where the fetch ended. Raises HostDown if that is down."""
        if gate.outage is not None:
            raise gate.outage
        if gate.last_turn is None:
            return
        host, began = gate.last_turn
        if verdict.retry_after or not (host.availability.is_down and verdict.suggests_an_outage):
            host.learn(verdict, began)
        self._hosts.report(host)
        if verdict.suggests_an_outage:
            with self._waiting(claim):
                self._on_waiting()
                await self._outages.judge_failure(request, verdict, gate)
        elif verdict.status is not None:
            self._outages.note_answer(request, verdict, gate)

    async def _raise_if_down(self, request: Request) -> None:
        await self._outages.check(self._hosts[host_of(request.url)], request)

    async def _conclude(
        self, claim: Claim, verdict: Verdict, elapsed: float = 0.0, *, may_repeat: bool = True
    ) -> Finished | Postponed:
        if verdict.reason is Reason.CRASHED and may_repeat and claim.crashes + 1 < MAX_CRASHES:
            claim = attrs.evolve(claim, crashes=claim.crashes + 1)
            return self._retry(claim, verdict, backoff(1, random.random()))
        claim = attrs.evolve(claim, attempts=claim.attempts + 1)
        try:
            if finished := await self._results.finish_sitemap(claim, verdict):
                return finished
        except RenderError as error:
            verdict = judge_error(error)
        if verdict.is_transient and may_repeat and claim.attempts <= self._settings.retries:
            return self._retry(claim, verdict, backoff(claim.attempts, random.random()))
        finished = await self._results.finish(claim, verdict, elapsed=elapsed)
        handled = self.plugins.tally_for(claim.task)
        return attrs.evolve(finished, tally={**finished.tally, **handled}) if handled else finished

    def _retry(self, claim: Claim, verdict: Verdict, pause: float) -> Postponed:
        self.counters.retries += 1
        logger.info("Retrying %s in %.1f s. %s", claim.task.url, pause, verdict.error)
        return Postponed(claim, pause)

    @contextmanager
    def _waiting(self, claim: Claim) -> Iterator[None]:
        self.waiting[claim.key] = trio.current_time()
        try:
            yield
        finally:
            del self.waiting[claim.key]


class RunCounters:
    """Counts what this run has done. The job's samples are taken from it."""

    def __init__(self) -> None:
        self.latency = [0] * len(LATENCY_BOUNDS)
        self.fetch_seconds = 0.0
        self.retries = self.crashes = 0
        self._endings: collections.Counter[tuple[str | None, Outcome, Reason | None]]
        self._endings = collections.Counter()

    @property
    def endings(self) -> tuple[Ending, ...]:
        return tuple(Ending(*kind, count) for kind, count in self._endings.items())

    def note_attempt(self, seconds: float, reason: Reason | None) -> None:
        self.latency[bisect.bisect_left(LATENCY_BOUNDS, seconds)] += 1
        self.fetch_seconds += seconds
        self.crashes += reason is Reason.CRASHED

    def note_results(self, results: Iterable[Result]) -> None:
        self._endings.update((result.backend, result.outcome, result.reason) for result in results)

"""Running crawls and batches: starting, resuming, cancelling and stopping them."""

import functools
import logging
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, suppress
from typing import TypeVar

import attrs
import msgspec
import trio

from trawl._api.feeds import feed_iterable
from trawl._api.jobs import open_kept
from trawl._api.runner import CrawlRunner
from trawl._api.scraper import Scraper
from trawl._content.urls import origin_of
from trawl._engine.engine import Signal
from trawl._model.errors import BrowserError, Reason, SetupError, StorageError
from trawl._model.request import Request
from trawl._model.result import Outcome, Result
from trawl._model.statistics import OVER_CAP
from trawl._model.task import Cursor
from trawl._service import schema
from trawl._service.answers import AnswerFile, AnswerKind, JobStatus, StoredAnswer, open_answers
from trawl._service.documents import source_url_of, to_document
from trawl._service.errors import ApiError, busy, for_callers, is_disallowed, stopping
from trawl._service.folder import JobFolder
from trawl._service.options import JobPlan, plan_job, scrape_options_of
from trawl._service.settings import MAX_RUNNING_JOBS
from trawl._store import sqlite

JobRequest = schema.CrawlRequest | schema.BatchRequest

_KINDS: dict[str, type[JobRequest]] = {"crawl": schema.CrawlRequest, "batch": schema.BatchRequest}
_SWEEP_INTERVAL = 60.0
_SPARE_URLS = 500  # beyond twice its limit, a crawl that finds only duplicates gives up
_SECRETS_LOST = (
    "The service restarted, and this job needs headers, typed text or a URL's password, which are "
    "never stored. Its documents so far are kept. Send the request again."
)

_T = TypeVar("_T")

logger = logging.getLogger("trawl")


@attrs.define(eq=False)
class UnfinishedJob:
    id: str
    request: JobRequest
    plan: JobPlan
    listed: Sequence[Request]
    runner: CrawlRunner | None = None  # once it has its turn
    is_cancelled: bool = False
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    changed: Signal = attrs.Factory(Signal)
    ended: trio.Event = attrs.Factory(trio.Event)


class JobManager:
    """Runs the folder's unfinished jobs. A job that has ended takes no memory."""

    def __init__(
        self,
        nursery: trio.Nursery,
        scraper: Scraper,
        folder: JobFolder,
        max_jobs: int,
        on_fatal: Callable[[SetupError], None],
    ) -> None:
        self.folder = folder
        self.unfinished: dict[str, UnfinishedJob] = {}
        self._nursery = nursery
        self._scraper = scraper
        self._max_jobs = max_jobs
        self._on_fatal = on_fatal
        self.is_stopping = False
        self._creating = trio.Lock()
        self._turns = trio.Semaphore(MAX_RUNNING_JOBS)
        self._converters = trio.CapacityLimiter(2)  # more threads would only slow the event loop

    @property
    def pending_urls(self) -> int:
        runs = (job.runner and job.runner.statistics() for job in self.unfinished.values())
        return sum(run.pending for run in runs if run)

    async def submit(
        self, request: JobRequest, plan: JobPlan, listed: Sequence[Request], key: str | None
    ) -> str:
        """Returns the job's id. The same request with the same idempotency `key` starts none."""
        kind = "crawl" if isinstance(request, schema.CrawlRequest) else "batch"
        has_secrets = plan.page.options.fill_texts or any(each.headers for each in listed)
        stored = None if has_secrets else msgspec.json.encode(request)
        # With a reused key, another request must not get the first one's documents.
        name = f"{kind} {key} {stored or [each.url for each in listed]!r}"
        id = str(uuid.uuid5(uuid.NAMESPACE_URL, name) if key else uuid.uuid4())
        async with self._creating:
            is_known = await trio.to_thread.run_sync(self.folder.has, id)
            if is_known:
                return id
            if self.is_stopping:
                raise stopping()
            if len(self.unfinished) >= self._max_jobs:
                raise busy(f"{self._max_jobs:,} unfinished crawls and batches (--max-jobs)")
            total = len({each.url for each in listed})
            with trio.CancelScope(shield=True):  # a job that is stored must also run
                await trio.to_thread.run_sync(self.folder.create, id, kind, stored, total)
                await self._nursery.start(self._run, UnfinishedJob(id, request, plan, listed))
        return id

    async def resume_all(self) -> int:
        """Returns how many jobs go on."""
        for id in await trio.to_thread.run_sync(self.folder.abandoned):
            _, (kind, body) = await trio.to_thread.run_sync(
                self.folder.read, id, AnswerFile.request
            )
            if body is None:
                await self._end(id, JobStatus.FAILED, _SECRETS_LOST)
                continue
            try:
                request = schema.parse_body(body, _KINDS[kind])
                plan = plan_job(request, self._scraper)
                urls = request.urls if isinstance(request, schema.BatchRequest) else [request.url]
                job = UnfinishedJob(id, request, plan, [plan.page.listed(url) for url in urls])
            except ApiError as error:
                await self._end(id, JobStatus.FAILED, error.message)
            else:
                with suppress(StorageError):  # another service has taken it meanwhile
                    await self._nursery.start(self._run, job)
        return len(self.unfinished)

    async def cancel(self, id: str) -> None:
        if job := self.unfinished.get(id):
            job.is_cancelled = True
            job.scope.cancel()
            await job.ended.wait()
        state, _ = await trio.to_thread.run_sync(self.folder.read, id, lambda _: None)
        if state.status is JobStatus.SCRAPING:
            raise ApiError(409, "conflict", "Another service runs this job. Cancel it there.")
        if state.status is not JobStatus.CANCELLED:
            raise ApiError(409, "conflict", f"The job has already {state.status}.")

    async def stop(self) -> None:
        """Let the pages in flight finish. The jobs go on when the service starts again."""
        self.is_stopping = True
        for job in list(self.unfinished.values()):
            if job.runner is None or not job.runner.stop():
                job.scope.cancel()
        for job in list(self.unfinished.values()):
            await job.ended.wait()

    async def keep_removing_expired(self) -> None:
        while True:
            await trio.to_thread.run_sync(self.folder.remove_expired, abandon_on_cancel=True)
            await trio.sleep(min(_SWEEP_INTERVAL, max(1.0, self.folder.expire_after / 2)))

    async def _run(self, job: UnfinishedJob, task_status: trio.TaskStatus[None]) -> None:
        # The lock keeps a second service on the same folder away from this job.
        async with _in_thread(sqlite.write_lock(self.folder.answers_path(job.id))):
            self.unfinished[job.id] = job
            task_status.started()
            try:
                status, error = await self._outcome(job)
                if status is not JobStatus.SCRAPING:
                    await self._end(job.id, status, error)
            finally:
                del self.unfinished[job.id]
                job.ended.set()
                job.changed.send()

    async def _outcome(self, job: UnfinishedJob) -> tuple[JobStatus, str | None]:
        try:
            with job.scope:
                async with self._turns:
                    if await self._crawl(job):
                        return JobStatus.COMPLETED, None
                    if not self.is_stopping:
                        return JobStatus.FAILED, "Some URLs were left. The service's log says why."
        except BrowserError as error:
            self._on_fatal(error)
        except SetupError as error:
            return JobStatus.FAILED, for_callers(str(error))
        except Exception:  # one job's bug must not end the others
            logger.exception("The job %s met an unexpected error.", job.id)
            return JobStatus.FAILED, "trawl met an unexpected error. The service's log has it."
        return JobStatus.CANCELLED if job.is_cancelled else JobStatus.SCRAPING, None

    async def _crawl(self, job: UnfinishedJob) -> bool:
        """Whether it came to its end. URLs that `limit` does not count make room for others."""
        if (limit := job.plan.limit) is None:
            return await self._crawl_up_to(job, None)
        async with open_kept(self.folder.job_path(job.id)) as stored:
            cap: int = (await stored.get("caps") or {}).get("pages", limit)
        while await self._crawl_up_to(job, cap):
            state, _ = await trio.to_thread.run_sync(self.folder.read, job.id, lambda _: None)
            room = min(limit - state.completed - state.errors, 2 * limit + _SPARE_URLS - cap)
            run = job.runner and job.runner.statistics()
            if room <= 0 or not (run and OVER_CAP in run.tally):
                return True
            if self.is_stopping:
                break
            cap += room
        return False

    async def _crawl_up_to(self, job: UnfinishedJob, cap: int | None) -> bool:
        plan = job.plan
        uncounted = (AnswerKind.DISALLOWED, AnswerKind.OMITTED) if cap else ()
        job.runner = self._scraper.new_runner(
            {**plan.settings, "max_pages": cap, "job": self.folder.job_path(job.id)},
            plan.page.options,
            plan.page.visitor,
            plan.scope,
            concurrency=job.request.max_concurrency,
        )
        most = cap or len(job.listed)
        feed = functools.partial(feed_iterable, job.listed)
        async with (
            _in_thread(open_answers(self.folder.answers_path(job.id))) as answers,
            job.runner.stream(feed) as (_, engine, delivery, _),
        ):
            while True:
                taken = await delivery.take()
                convert = functools.partial(_answers_for, taken, job)
                converted = await trio.to_thread.run_sync(
                    convert, limiter=self._converters, abandon_on_cancel=True
                )
                run = engine.statistics()
                # What is pending includes sitemaps, which the limit does not count.
                known = max(run.done, min(run.done + run.pending, most))
                await trio.to_thread.run_sync(answers.add, converted, known, uncounted)
                if not taken:
                    return engine.is_complete
                delivery.confirm(Cursor(taken[-1][0]), len(taken))
                self._scraper.counters.note_results(result for _, result in taken)
                job.changed.send()

    async def _end(self, id: str, status: JobStatus, error: str | None) -> None:
        if error is not None:
            logger.warning("The job %s failed. %s", id, error)
        try:
            await trio.to_thread.run_sync(self.folder.read, id, lambda f: f.end(status, error))
        except (StorageError, ApiError) as why:
            logger.warning("The end of the job %s was not stored. %s", id, why)


def _answers_for(taken: Sequence[tuple[int, Result]], job: UnfinishedJob) -> list[StoredAnswer]:
    answers = ((seq, *_answer_for(seq, result, job)) for seq, result in taken)
    return [StoredAnswer(seq, kind, msgspec.json.encode(body)) for seq, kind, body in answers]


def _answer_for(seq: int, result: Result, job: UnfinishedJob) -> tuple[AnswerKind, object]:
    is_crawl = job.plan.limit is not None
    is_a_copy = job.plan.drops_copies and result.duplicate_of
    if is_a_copy or result.reason is Reason.OUT_OF_SCOPE or (is_crawl and _is_a_guess(result, job)):
        return AnswerKind.OMITTED, None
    if is_disallowed(result):
        return AnswerKind.DISALLOWED, source_url_of(result)
    asked = job.listed[0].url if is_crawl else result.url
    try:
        return AnswerKind.DOCUMENT, to_document(result, scrape_options_of(job.request), asked)
    except ApiError as error:
        code, message = error.code, error.message
    except Exception:  # one page's trouble costs one page
        logger.exception("No document could be made of %s.", result.url)
        code, message = Reason.INTERNAL_ERROR, "trawl met an unexpected error on this page."
    about = {"id": f"{job.id}:{seq}", "timestamp": result.fetched_at, "url": source_url_of(result)}
    return AnswerKind.ERROR, {**about, "code": code, "error": message}


def _is_a_guess(result: Result, job: UnfinishedJob) -> bool:
    """Whether it is a failed look for sitemaps, which says nothing that the pages do not."""
    if result.outcome is Outcome.OK or result.url == job.listed[0].url:
        return False
    path = result.url.removeprefix(origin_of(result.url))
    return path == "/robots.txt" or (path == "/sitemap.xml" and result.outcome is Outcome.BLOCKED)


@asynccontextmanager
async def _in_thread(manager: AbstractContextManager[_T]) -> AsyncIterator[_T]:
    """Enter and leave a blocking context manager off the event loop."""
    stack = ExitStack()
    try:
        yield await trio.to_thread.run_sync(stack.enter_context, manager)
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(stack.close)

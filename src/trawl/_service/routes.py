"""The endpoints."""

import collections
import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

import attrs
import msgspec
import trio
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from starlette.requests import Request as HttpRequest
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router, WebSocketRoute
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from trawl._api.mapping import map_site
from trawl._api.scraper import Scraper
from trawl._content.urls import host_of, without_credentials
from trawl._engine.verdicts import judge_error
from trawl._model.errors import Reason, RenderError
from trawl._model.nurseries import open_background
from trawl._model.request import Request
from trawl._report import metrics
from trawl._service import options, schema
from trawl._service.answers import PAGE_DOCUMENTS, AnswerFile, AnswerKind, JobState, JobStatus
from trawl._service.documents import to_document
from trawl._service.errors import ApiError, bad_request, busy, failure_of, unsupported
from trawl._service.jobs import JobManager
from trawl._service.middleware import json_response
from trawl._service.openapi import openapi_document

QUEUE_TIMEOUT = 90.0  # that a scrape with no `timeout` may wait for a session and its host
_TIME_TO_EXPLAIN = 0.5  # after a `timeout`, for the page's own error, which says what it awaited
_SMALL_PAGE = 2**16  # bytes; a larger one is converted in a thread
_ADDRESS_CHECK_TIME = 3.0  # for a whole job. Each URL is checked again when it is fetched.
_SERVICE_RESTART = 1012  # a WebSocket's close code
_HOSTED_ONLY = (
    *("search", "extract", "agent", "browser", "monitor", "parse", "team", "concurrency-check"),
    *("crawl/params-preview", "scrape/"),
)

_B = TypeVar(
    "_B", schema.ScrapeRequest, schema.BatchRequest, schema.CrawlRequest, schema.MapRequest
)


class Endpoints:
    """Each turns a request into calls of the scraper or of the jobs, and holds no crawl logic."""

    def __init__(self, scraper: Scraper, jobs: JobManager, max_queue: int) -> None:
        # These series start at 0, or Prometheus's `increase()` would miss the first of each.
        self.responses = collections.Counter(dict.fromkeys((200, 429, 500, 503), 0))
        self._scraper = scraper
        self._jobs = jobs
        self._max_queue = max_queue
        self._open_requests = 0
        self._sampling = trio.Lock()

    def router(self) -> Router:
        routes: list[Route | WebSocketRoute] = [
            Route("/v2/scrape", self.scrape, methods=["POST"]),
            Route("/v2/map", self.map, methods=["POST"]),
            Route("/v2/crawl", self.crawl, methods=["POST"]),
            Route("/v2/batch/scrape", self.batch, methods=["POST"]),
            Route("/v2/crawl/active", self.active),
            Route("/v2/crawl/params-preview", _hosted_only, methods=["POST"]),
            Route("/healthz", self.health),
            Route("/metrics", self.metrics),
            Route("/openapi.json", self.openapi),
        ]
        for job in ("/v2/crawl/{id}", "/v2/batch/scrape/{id}"):
            routes += [
                Route(job, self.status),
                Route(job, self.cancel, methods=["DELETE"]),
                Route(f"{job}/errors", self.errors),
                WebSocketRoute(job, self.watch),
            ]
        return Router(routes, redirect_slashes=False, default=_no_such_route)

    async def scrape(self, http: HttpRequest) -> Response:
        given = _body(http, schema.ScrapeRequest)
        plan = options.plan_page(given, self._scraper)
        request = attrs.evolve(plan.options.merge(plan.listed(given.url)), _visitor=plan.visitor)
        longest = plan.timeout + (_TIME_TO_EXPLAIN if given.timeout else QUEUE_TIMEOUT)
        with self._in_queue():
            with trio.move_on_after(longest) as timer:
                result = await self._scraper.scrape(request, timeout=plan.timeout)
            if timer.cancelled_caught:
                message = "The page was not ready in time, counting its wait for a turn (timeout)."
                raise failure_of(judge_error(RenderError(Reason.TIMEOUT, message)))
            convert = functools.partial(to_document, result, given, request.url)
            is_small = result.page is None or len(result.page.body) <= _SMALL_PAGE
            if is_small and not (given.include_tags or given.exclude_tags):
                document = convert()
            else:
                document = await trio.to_thread.run_sync(convert, abandon_on_cancel=True)
        return json_response({"success": True, "data": document})

    async def map(self, http: HttpRequest) -> Response:
        given = _body(http, schema.MapRequest)
        options.check_limit(given.limit)
        options.request_for(given.url)
        try:
            with self._in_queue():
                found = await map_site(
                    self._scraper,
                    given.url,
                    limit=given.limit,
                    sitemap=given.sitemap,
                    subdomains=given.include_subdomains,
                    ignore_query=given.ignore_query_parameters,
                    timeout=options.seconds_of(given.timeout),
                )
        except RenderError as error:
            raise failure_of(judge_error(error)) from None
        if found.failure is not None:
            raise failure_of(found.failure)
        links = [_without_none(attrs.asdict(link)) for link in found.links]
        warning = " ".join(found.warnings) or None
        return json_response(_without_none({"success": True, "links": links, "warning": warning}))

    async def crawl(self, http: HttpRequest) -> Response:
        given = _body(http, schema.CrawlRequest)
        plan = options.plan_job(given, self._scraper)
        listed = [plan.page.listed(given.url)]
        for refusal in (await self._refusals(listed)).values():
            raise refusal
        return json_response(await self._submit(http, given, plan, listed))

    async def batch(self, http: HttpRequest) -> Response:
        given = _body(http, schema.BatchRequest)
        plan = options.plan_job(given, self._scraper)
        listed, invalid = await trio.to_thread.run_sync(_parse_urls, given.urls, plan.page)
        refusals = await self._refusals(list(listed.values()))
        private = {u: r for u, one in listed.items() if (r := refusals.get(host_of(one.url)))}
        if private and not given.ignore_invalid_urls:
            raise next(iter(private.values()))
        invalid |= private
        listed = {url: request for url, request in listed.items() if url not in invalid}
        if invalid and (given.ignore_invalid_urls is False or not listed):
            raise next(iter(invalid.values()))
        given.urls = list(listed)
        started = await self._submit(http, given, plan, list(listed.values()))
        return json_response(started | {"invalidURLs": list(map(without_credentials, invalid))})

    async def status(self, http: HttpRequest) -> Response:
        after, skip = _number(http, "after", 0), _number(http, "skip", 0)
        limit = max(1, _number(http, "limit", PAGE_DOCUMENTS))
        state, (documents, last, has_more) = await self._documents(http, after, skip, limit)
        following = str(http.url.replace_query_params(after=last, limit=limit))
        data = {"next": following if has_more else None, "data": list(map(msgspec.Raw, documents))}
        return json_response({"success": True, **self._progress(state), **data})

    async def errors(self, http: HttpRequest) -> Response:
        def read(answers: AnswerFile) -> dict[str, list[msgspec.Raw]]:
            kinds = {"errors": AnswerKind.ERROR, "robotsBlocked": AnswerKind.DISALLOWED}
            return {name: [*map(msgspec.Raw, answers.first_of(k))] for name, k in kinds.items()}

        id = http.path_params["id"]
        _, lists = await trio.to_thread.run_sync(self._jobs.folder.read, id, read)
        return json_response({"success": True, **lists})

    async def cancel(self, http: HttpRequest) -> Response:
        await self._jobs.cancel(http.path_params["id"])
        return json_response({"success": True, "status": JobStatus.CANCELLED})

    async def active(self, _: HttpRequest) -> Response:
        crawls = [
            {"id": job.id, "teamId": "trawl", "url": job.listed[0].url}
            for job in self._jobs.unfinished.values()
            if isinstance(job.request, schema.CrawlRequest)
        ]
        return json_response({"success": True, "crawls": crawls})

    async def watch(self, socket: WebSocket) -> None:
        state, _ = await self._documents(socket, 0, 0, 0)
        await socket.accept()
        with suppress(WebSocketDisconnect):
            async with open_background() as nursery:

                async def cancel_once_it_leaves() -> None:
                    while (await socket.receive())["type"] != "websocket.disconnect":
                        pass
                    nursery.cancel_scope.cancel()

                nursery.start_soon(cancel_once_it_leaves)
                await self._send_job(socket, state)

    async def health(self, _: HttpRequest) -> Response:
        return PlainTextResponse("ok\n")

    async def metrics(self, _: HttpRequest) -> Response:
        async with self._sampling:  # it reads every browser process
            sample = await self._scraper.sample(self._jobs.pending_urls)
        text = metrics.exposition(sample, list(self._own_metrics()))
        return Response(text, media_type=metrics.CONTENT_TYPE)

    async def openapi(self, _: HttpRequest) -> Response:
        return json_response(openapi_document())

    @contextmanager
    def _in_queue(self) -> Iterator[None]:
        if self._open_requests >= self._max_queue:
            raise busy(f"{self._max_queue:,} open scrapes and maps (--max-queue)")
        self._open_requests += 1
        try:
            yield
        finally:
            self._open_requests -= 1

    async def _refusals(self, listed: Sequence[Request]) -> dict[str, ApiError]:
        """The hosts that the address guard refuses."""
        refusals = {}
        by_host = iter({host_of(request.url): request.url for request in listed}.items())

        async def check_some() -> None:
            for host, url in by_host:
                await trio.lowlevel.checkpoint()
                try:
                    await self._scraper.check_address(url)
                except RenderError as error:
                    if error.reason is Reason.ADDRESS_REFUSED:
                        refusals[host] = failure_of(judge_error(error))

        with trio.move_on_after(_ADDRESS_CHECK_TIME):
            async with trio.open_nursery() as nursery:
                for _ in range(8):
                    nursery.start_soon(check_some)
        return refusals

    async def _submit(
        self,
        http: HttpRequest,
        given: schema.CrawlRequest | schema.BatchRequest,
        plan: options.JobPlan,
        listed: Sequence[Request],
    ) -> dict[str, object]:
        id = await self._jobs.submit(given, plan, listed, http.headers.get("x-idempotency-key"))
        url = http.url.replace(path=f"{http.url.path}/{id}", query="")
        return {"success": True, "id": id, "url": str(url)}

    async def _documents(
        self, http: HttpRequest | WebSocket, after: int, skip: int, limit: int
    ) -> tuple[JobState, tuple[list[bytes], int, bool]]:
        read = functools.partial(AnswerFile.documents, after=after, skip=skip, limit=limit)
        return await trio.to_thread.run_sync(self._jobs.folder.read, http.path_params["id"], read)

    def _progress(self, state: JobState) -> dict[str, object]:
        expires_at = datetime.fromtimestamp(int(self._jobs.folder.expires_at(state)), UTC)
        lost = state.errors + state.disallowed
        warning = f"URLs that gave no document: {lost:,}. The job's /errors lists them."
        progress = {
            "status": state.status,
            "total": state.total,
            "completed": state.completed,
            "creditsUsed": 0,
            "expiresAt": expires_at,
            "error": state.error,
            # Clients show a job's warning, but not its error.
            "warning": state.error or (warning if lost else None),
        }
        return _without_none(progress)

    async def _send_job(self, socket: WebSocket, state: JobState) -> None:
        async def send(kind: str, **fields: object) -> None:
            await socket.send_text(msgspec.json.encode({"type": kind, **fields}).decode())

        # A client stops at any other status, and the documents are still to come.
        await send("catchup", data=self._progress(state) | {"status": JobStatus.SCRAPING})
        after = 0
        while True:
            state, (documents, after, has_more) = await self._documents(socket, after, 0, 10)
            for document in documents:
                await send("document", data=msgspec.Raw(document))
            if not has_more and state.status is not JobStatus.SCRAPING:
                break
            if not documents:
                job = self._jobs.unfinished.get(socket.path_params["id"])
                if job is None and self._jobs.is_stopping:
                    await socket.close(_SERVICE_RESTART)
                    return
                with trio.move_on_after(0.5):
                    await (job.changed if job else trio.Event()).wait()
        kinds = {JobStatus.COMPLETED: "done", JobStatus.FAILED: "error"}
        await send(
            kinds.get(state.status, "catchup"), data=self._progress(state), error=state.error
        )
        await socket.close()

    def _own_metrics(self) -> Iterator[Metric]:
        responses = CounterMetricFamily("trawl_responses", "Responses sent.", labels=["status"])
        for status, count in sorted(self.responses.items()):
            responses.add_metric([str(status)], count)
        yield responses
        yield GaugeMetricFamily("trawl_open_requests", "Scrapes and maps.", self._open_requests)
        jobs = len(self._jobs.unfinished)
        yield GaugeMetricFamily("trawl_unfinished_jobs", "Crawls and batches.", jobs)


def _body(http: HttpRequest, kind: type[_B]) -> _B:
    # A web page can send any other type without asking first.
    if http.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise ApiError(415, "bad_request", "Send the body with `Content-Type: application/json`.")
    return schema.parse_body(http.scope["body"], kind)


def _parse_urls(
    urls: Sequence[str], plan: options.PagePlan
) -> tuple[dict[str, Request], dict[str, ApiError]]:
    listed, invalid = {}, {}
    for url in urls:
        try:
            listed[url] = plan.listed(url)
        except ApiError as error:
            invalid[url] = error
    return listed, invalid


def _number(http: HttpRequest, name: str, default: int) -> int:
    text = http.query_params.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 16):
        raise bad_request(f"{name} must be a whole number.")
    return int(text)


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


async def _hosted_only(http: HttpRequest) -> Response:
    raise _refusal_of(http.url.path)


async def _no_such_route(scope: Scope, receive: Receive, send: Send) -> None:
    raise _refusal_of(scope["path"])


def _refusal_of(path: str) -> ApiError:
    remedy = "It has /v2/scrape, /v2/batch/scrape, /v2/crawl and /v2/map: see /openapi.json."
    if path.removeprefix("/v2/").startswith(_HOSTED_ONLY) and path != "/v2/scrape/":
        return unsupported(path[:100], remedy)
    return ApiError(404, "not_found", f"The service has no {path[:100]}. {remedy}")

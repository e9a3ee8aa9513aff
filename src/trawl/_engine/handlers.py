"""A request's way through the plugins: login, middleware, the renderer, then the handlers."""

import collections
import functools
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, cast

import attrs
import trio

from trawl._config.settings import CrawlSettings, with_defaults
from trawl._content.urls import origin_of
from trawl._engine.frontier import Frontier
from trawl._engine.logins import GatedTab, RaiseIfDown, SharedLogin
from trawl._engine.logouts import LogoutDetector
from trawl._engine.verdicts import (
    LARGE_PAGE,
    Verdict,
    as_page_failure,
    is_logged_out,
    judge_content,
    judge_error,
    judge_page,
    logged_out,
)
from trawl._model.errors import (
    ConfigError,
    Reason,
    RenderError,
    SetupError,
    TrawlError,
)
from trawl._model.headers import Headers
from trawl._model.page import Page, ignoring_params, is_pdf, with_pdf_read
from trawl._model.page_options import Capability
from trawl._model.page_use import PageUse
from trawl._model.renderer import Gate, Renderer, Tab, refuse_unsupported
from trawl._model.request import (
    Request,
    has_credentials,
    identity_of,
    note_credentials,
)
from trawl._model.result import Outcome
from trawl._model.statistics import HANDLED
from trawl._model.task import Task
from trawl._plugin.loading import describe, report, source_of
from trawl._plugin.plugin import Finish, Handler, Middleware, Plugin, Render, Visit
from trawl._store.job import Job

MOST_FIRST_FAILURES = 12  # then the crawl stops, if the function has never succeeded
OWN_LOGINS = 2  # new logins that one expired page may cause
LOGINS_FOR_A_PAGE = 8  # tries of one page, counting logins that other pages cause
MAX_PDF_READERS = 4  # processes at once
_EXPIRED = "Even after new logins, this page counts as expired."

logger = logging.getLogger("trawl")


def check_plugins(plugins: Sequence[Plugin], renderer: Renderer, settings: CrawlSettings) -> None:
    has = renderer.capabilities
    refuse_unsupported(settings.needs, has, "This crawl")
    if sum(plugin._login is not None for plugin in plugins) > 1:
        raise ConfigError(
            "A crawl has one login, but several plugins bring one; leave out the rest."
        )
    for plugin in plugins:
        if plugin._login is not None and Capability.STORED not in has:
            refuse_unsupported(
                {Capability.LIVE, Capability.LOGIN}, has, f"The login of {plugin.name}"
            )
        for handler in plugin._handlers:
            refuse_unsupported(handler.needs, has, f"The handler {handler.name}")


@asynccontextmanager
async def open_lifespans(plugins: Sequence[Plugin]) -> AsyncIterator[dict[Plugin, Any]]:
    states: dict[Plugin, Any] = dict.fromkeys(plugins)
    block_error: BaseException | None = None
    try:
        async with AsyncExitStack() as stack:
            for plugin in plugins:
                if plugin._lifespan is not None:
                    states[plugin] = await stack.enter_async_context(plugin._lifespan())
            try:
                yield states
            except Exception as error:
                # Hidden from the lifespans, so that they clean up and cannot swallow or wrap it.
                block_error = error
    except SetupError:
        raise
    except Exception as error:
        if block_error is None:
            raise ConfigError(f"A plugin's lifespan failed. {report(error, None)}") from error
        logger.warning("A plugin's lifespan failed: %s", describe(error, None), exc_info=error)
    if block_error is not None:
        raise block_error


async def _judge(page: Page, request: Request) -> Verdict:
    page = note_credentials(page, request)
    if len(page.body) > LARGE_PAGE:
        return await trio.to_thread.run_sync(judge_content, page)
    return judge_content(page)


def _is_dead_end(request: Request, page: Page) -> bool:
    is_expired = request.is_dead_end
    return (is_expired is not None and is_expired(page)) or is_logged_out(request, page)


class PluginRunner:
    """Takes a request through the plugins and the renderer. A plugin's error fails one page."""

    def __init__(
        self,
        plugins: Mapping[Plugin, Any],  # each with the state that its lifespan yielded
        renderer: Renderer,
        settings: CrawlSettings,
        frontier: Frontier,
        new_gate: Callable[[], Gate],
        raise_if_down: RaiseIfDown,
        logouts: LogoutDetector,
        passes_check: Callable[[Task, Page], Awaitable[bool]],
        use: PageUse,
    ) -> None:
        self._passes_check = passes_check
        self._raise_if_down = raise_if_down
        self._logouts = logouts
        self._plugins = plugins
        self._renderer = renderer
        # TaskFactory has already added the headers, to the requests that may have them.
        self._settings = attrs.evolve(settings, header=Headers())
        self._frontier = frontier
        self._pdf_readers = trio.CapacityLimiter(min(os.cpu_count() or 1, MAX_PDF_READERS))
        self._middleware = [function for plugin in plugins for function in plugin._middleware]
        self._whole_use = attrs.evolve(use, is_whole=True)  # a plugin may read anything
        sees_all_pages = self._middleware or any(plugin._finish for plugin in plugins)
        self._use = self._whole_use if sees_all_pages else use
        self._failures: collections.Counter[object] = collections.Counter()
        self._has_worked: set[object] = set()
        self._warned_of: set[Handler] = set()
        self._logins: dict[str | None, SharedLogin] | None = None  # by the password of a listed URL
        for plugin in plugins:
            # Stored pages need no login.
            if plugin._login is not None and Capability.STORED not in renderer.capabilities:
                state, timeout = settings.storage_state, settings.handler_timeout
                self._logins = collections.defaultdict(
                    functools.partial(
                        SharedLogin,
                        plugin._login,
                        renderer,
                        state,
                        new_gate,
                        timeout,
                        raise_if_down,
                    )
                )

    @property
    def logs_in(self) -> bool:
        return self._logins is not None

    def handlers_for(self, task: Task) -> list[Handler]:
        handlers = [
            h for plugin in self._plugins if (h := plugin._handler_for(task.url, task.handler))
        ]
        is_lost = task.handler not in (None, *(handler.name for handler in handlers))
        # A replayed job may have been crawled with other plugins.
        if is_lost and Capability.STORED not in self._renderer.capabilities:
            raise RenderError(Reason.PLUGIN_ERROR, f"No plugin has the handler {task.handler}.")
        return handlers

    def tally_for(self, task: Task) -> dict[str, int]:
        """Count the handlers that match, so that the summary can name those that never do."""
        matches = (plugin._handler_for(task.url, task.handler) for plugin in self._plugins)
        return {HANDLED + handler.name: 1 for handler in matches if handler}

    async def followed_from(self, task: Task, page: Page) -> list[Request]:
        """The requests that the handlers follow from a stored page. Live handlers are skipped."""
        handlers = [handler for handler in self.handlers_for(task) if not handler.live]
        visits = [await self._handle(handler, task, page) for handler in handlers]
        return [followed.request for visit in visits for followed in visit._followed]

    async def run(
        self, task: Task, request: Request, gate: Gate, handlers: Sequence[Handler]
    ) -> Verdict:
        for handler in reversed(handlers):
            request = handler.options.merge(request)
            self._warn_of_withheld_headers(handler, request)
        request = with_defaults(request, self._settings)
        refuse_unsupported(request.needs, self._renderer.capabilities, "This request")
        try:
            request, verdict = await self._visit_logged_in(task, request, gate, handlers)
        except RenderError as error:
            if error.reason is Reason.LOGGED_OUT:
                verdict = judge_error(error)
            elif error.unauthorized and (self.logs_in or has_credentials(request)):
                verdict = attrs.evolve(judge_error(logged_out(error.message)), page=error.page)
            else:
                raise
        if Capability.STORED not in self._renderer.capabilities:
            await self._logouts.note(request, verdict)
        return verdict

    async def _visit_logged_in(
        self, task: Task, request: Request, gate: Gate, handlers: Sequence[Handler]
    ) -> tuple[Request, Verdict]:
        """Renew a plugin's login as needed. The request is returned with the one that served."""
        if self._logins is None:
            return request, await self._visit(task, request, gate, handlers)
        logins = self._logins[dict(identity_of(request).secrets).get("authorization")]
        renewals = 0
        for _ in range(LOGINS_FOR_A_PAGE):
            login = await logins.current(request)
            request = attrs.evolve(request, login=login, is_dead_end=logins.is_expired)
            verdict = await self._visit(task, request, gate, handlers)
            if verdict.error != _EXPIRED:
                if verdict.reason is not Reason.LOGGED_OUT:
                    logins.worked()
                return request, verdict
            if renewals == OWN_LOGINS:
                break
            renewals += logins.discard(login)
        return request, attrs.evolve(verdict, error=_EXPIRED + logins.ending)

    async def finish(self, job: Job) -> None:
        count = 0

        async def keep(items: list[dict[str, Any]]) -> None:
            nonlocal count
            after, count = count, count + len(items)
            await job.put_final_items(after, items)

        await keep([])
        for plugin, state in self._plugins.items():
            for function in plugin._finish:
                results = Finish(job.results, keep, state)
                try:
                    await function(results)
                except SetupError:
                    raise
                except Exception as error:
                    where = report(error, source_of(function))
                    raise ConfigError(
                        f"The plugin {plugin.name} failed at the end. {where}"
                    ) from error
                await results._flush()

    async def _visit(
        self, task: Task, request: Request, gate: Gate, handlers: Sequence[Handler]
    ) -> Verdict:
        is_expired = request.is_dead_end
        async with AsyncExitStack() as stack:
            render: Render = functools.partial(self._renderer.render, gate=gate)
            tab = None
            if any(handler.live for handler in handlers):
                tab = cast(
                    Tab,
                    GatedTab(
                        await stack.enter_async_context(self._renderer.lease()), gate, request
                    ),
                )
                render = tab.goto
            render = functools.partial(self._render_or_fail, render)
            for function in reversed(self._middleware):
                render = functools.partial(self._call_middleware, function, render)
            is_dead_end = functools.partial(_is_dead_end, request)
            use = self._whole_use if handlers else self._use
            asked = attrs.evolve(request, is_dead_end=is_dead_end, _use=use)
            page = await render(asked)
            if page._check is not None:
                if not await self._passes_check(task, page):
                    page = await render(attrs.evolve(asked, _has_failed_check=True))
                page = attrs.evolve(page, _check=None)
            page = ignoring_params(page, self._settings.ignore_param)
            verdict = await _judge(page, request)
            is_from_site = verdict.reason is not Reason.CHALLENGE and page.status < 500
            if self._logins and is_from_site and is_expired and is_expired(page):
                return Verdict(Outcome.FAILED, Reason.LOGGED_OUT, _EXPIRED, page, page.status)
            if tab is None or verdict.reason is not Reason.CONSENT:
                return await self._run_handlers(verdict, handlers, task, tab, request)
            # A live handler may answer the form, so what counts is the page that it leaves.
            handled = await self._run_handlers(judge_page(page), handlers, task, tab, request)
            verdict = await _judge(await tab.snapshot(), request)
            return verdict if verdict.reason else attrs.evolve(handled, page=verdict.page)

    async def _run_handlers(
        self,
        verdict: Verdict,
        handlers: Sequence[Handler],
        task: Task,
        tab: Tab | None,
        request: Request,
    ) -> Verdict:
        page = verdict.page if handlers and verdict.outcome is Outcome.OK else None
        if page is None or not 200 <= page.status < 300:
            return verdict
        try:
            visits = [await self._handle(handler, task, page, tab, request) for handler in handlers]
        except RenderError as error:
            if error.reason is not Reason.PLUGIN_ERROR:
                raise
            return attrs.evolve(
                verdict, outcome=Outcome.FAILED, reason=error.reason, error=error.message
            )
        return attrs.evolve(verdict, visits=visits)

    async def _render_or_fail(self, render: Render, request: Request) -> Page:
        """Turn a backend's bug into a RenderError here, so that the middleware is not blamed."""
        with as_page_failure(request.url):
            page = await render(request)
            if not is_pdf(page):
                return page
            async with self._pdf_readers:
                return await with_pdf_read(page)

    def _warn_of_withheld_headers(self, handler: Handler, request: Request) -> None:
        if handler.headers.keys() - request.headers.keys() and handler not in self._warned_of:
            self._warned_of.add(handler)
            logger.warning(
                "The headers of %s are not sent to %s, which is not a listed site. To send them "
                "there, name it in the handler's glob.",
                handler.name,
                origin_of(request.url),
            )

    async def _call_middleware(
        self, function: Middleware, render: Render, request: Request
    ) -> Page:
        try:
            page = await function(request, render)
            if not isinstance(page, Page):
                raise TypeError(f"{function.__name__} must return a Page, not {page!r:.40}")
        except TrawlError:
            raise
        except Exception as error:
            raise self._failure(function, error) from error
        self._has_worked.add(function)
        return page

    async def _handle(
        self,
        handler: Handler,
        task: Task,
        page: Page,
        tab: Tab | None = None,
        crawl_request: Request | None = None,
    ) -> Visit:
        state, timeout = self._plugins[handler.plugin], self._settings.handler_timeout
        visit = Visit(
            page,
            data=task.data,
            depth=task.depth,
            state=state,
            tab=tab if handler.live else None,
            in_scope=functools.partial(self._frontier.in_scope, task),
            _handler=handler.name,
        )
        try:
            with trio.move_on_after(timeout) as scope:
                await handler.function(visit)
            if scope.cancelled_caught:
                raise TimeoutError(
                    f"{handler.name} took more than {timeout:g} s (--handler-timeout)"
                )
        except SetupError:
            raise
        except Exception as error:
            # A live tab's crash is the browser's fault, so the page is retried.
            if isinstance(error, RenderError) and error.reason is Reason.CRASHED:
                raise
            if handler.live and crawl_request is not None:
                await self._raise_if_down(crawl_request)
            raise self._failure(handler.function, error) from error
        self._has_worked.add(handler.function)
        return visit

    def _failure(self, function: Callable[..., object], error: Exception) -> TrawlError:
        message = describe(error, source_of(function))
        self._failures[function] += 1
        level = logging.WARNING if self._failures[function] == 1 else logging.INFO
        logger.log(level, "A plugin failed: %s", message, exc_info=error)
        if self._failures[function] >= MOST_FIRST_FAILURES and function not in self._has_worked:
            return ConfigError(
                f"A plugin has failed on all of its first {MOST_FIRST_FAILURES} pages. {message}"
            )
        return RenderError(Reason.PLUGIN_ERROR, message)

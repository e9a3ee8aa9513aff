"""Choosing the cheapest method for a page, and checking it against a full load."""

import functools
import logging
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

import attrs
import trio

from trawl._backends.auto.comparison import PageFingerprint, difference_of
from trawl._backends.auto.methods import Method, Why, methods_on
from trawl._backends.auto.route import RETRY_AFTER_STATUSES, Route, Served
from trawl._backends.auto.sampling import BatchCheck, SampleBatch
from trawl._backends.auto.verifier import SAMPLES, PageGroup, UrlPatternStats, Verifier
from trawl._model.errors import Reason, RenderError
from trawl._model.page import LoadReport
from trawl._model.renderer import Renderer
from trawl._model.request import Request
from trawl._model.shortcuts import Shortcut

MOST_WAITS = 2  # of one page, for the samples of others

_WRONG_PAGE, _NEEDLESS_DOUBT = 2, 0.25  # misses
_NO_BETTER_IN_A_BROWSER = (Reason.TIMEOUT, Reason.TOO_LARGE, Reason.ADDRESS_REFUSED)

InSession = Callable[[Route, Renderer | Method, Why], Awaitable[Served]]
"""Fetches once a browser session is free."""

logger = logging.getLogger("trawl")


@attrs.frozen
class _MethodPage:
    """A method's page, with what it is judged by."""

    method: Method
    served: Served
    fingerprint: PageFingerprint
    pattern: str
    stats: UrlPatternStats
    group: PageGroup
    batch: SampleBatch
    number: int  # in that batch

    def record(self, difference: str | None, request: Request) -> bool:
        """Take it as a sample. Returns whether it agreed with its full load."""
        name, group = self.method.name, self.group
        agrees = difference is None
        is_typical = group.record(self.fingerprint, matched=agrees, now=trio.current_time())
        if agrees:
            self.batch.pass_up_to(self.number)
            if group.matches == SAMPLES:
                message = "With %s, %d samples of %s in a row matched a full load."
                logger.info(message, name, SAMPLES, self.pattern)
            return True
        for batch in group.batches.values() if is_typical else ():
            batch.fail_all()
        message = "%s needs a full load: with %s, this sample of %s differs in its %s."
        logger.info(message, request.url, name, self.pattern, difference)
        return False


class MethodChooser:
    """A page goes to the first method that accepts it and has worked for its URL pattern.

    The method's page stands only if the verifier trusts it. Otherwise the page is a sample: it is
    loaded in full, and the two are compared.
    """

    def __init__(
        self,
        http: Renderer,
        local: Renderer,
        verifier: Verifier,
        in_session: InSession,
        count: Callable[[Served], None],
    ) -> None:
        self._methods = methods_on(http, local)
        self._verifier = verifier
        self._local = local
        self._in_session = in_session
        self._count = count  # for a page that is held, once it has passed its check

    async def serve(self, route: Route) -> Served:
        if route.request._has_failed_check:
            return await self._in_session(route, self._local, Why.LOADED_AGAIN)
        url, why, served = route.request.url, Why.ASKED_FOR, None
        pattern = route.site.pattern_of(url)
        candidates: list[_MethodPage] = []
        failed: list[UrlPatternStats] = []
        for method in (method for method in self._methods if method.accepts(route.request)):
            stats = self._verifier.pattern_stats(method.name, pattern)
            if not stats.should_try():
                message = "Skipping %s for %s: recent pages of %s failed or differed with it."
                logger.info(message, method.name, url, pattern)
                why = Why.SCRIPTED
                continue
            try:
                tried = await self._fetch_by(method, route, why)
            except RenderError as error:
                if method.shortcuts:  # the browser has met this error as in a full load
                    raise
                if error.reason is Reason.TIMEOUT:
                    stats.record_timeout()
                if error.unreachable or error.reason in _NO_BETTER_IN_A_BROWSER:
                    raise
                logger.info("Rendering %s: %s failed. %s", url, method.name, error)
                why = Why.HTTP_FAILED
                failed.append(stats)
                continue
            if served := self._served_as_it_is(route, method, tried, stats):
                break
            candidate = self._candidate(route, method, tried, stats)
            if served := await self._served_on_trust(route, candidate):
                failed += (earlier.stats for earlier in candidates)
                candidates = []
                break
            candidates.append(candidate)
            if not candidate.group.template.is_hopeless(candidate.fingerprint):
                break  # its sample is worth a full load
            why = Why.SCRIPTED
        if served is None:
            served = await self._sample(route, candidates, why)
        else:
            served = self._compare(route, candidates, served)
        for stats in failed:  # only if the page could be had: else the method was not at fault
            stats.record(success=False)
        return served

    async def _fetch_by(self, method: Method, route: Route, why: Why) -> Served:
        """`why` is for a full load, which a browser may make in the method's place."""
        if not method.shortcuts:
            return await route.fetch(method, method.why)
        served = await self._in_session(route, method, why)
        return attrs.evolve(served, why=method.why) if served.page._load.taken else served

    def _served_as_it_is(
        self, route: Route, method: Method, tried: Served, stats: UrlPatternStats
    ) -> Served | None:
        """A full load, a block or a file needs no sample."""
        page = tried.page
        if tried.why is not method.why:
            return self._loaded_in_full(route, method, tried, stats)
        if page.status in RETRY_AFTER_STATUSES and not route.may_retry:
            return tried
        if tried.is_blocked:
            if page.status != 429:  # which is about our rate, whatever the method
                stats.record(success=False)
            return tried
        if page.html is None and page.body and 200 <= page.status < 300:
            stats.record(success=True)
            return attrs.evolve(tried, why=Why.NOT_HTML)
        return None

    def _loaded_in_full(
        self, route: Route, method: Method, full: Served, stats: UrlPatternStats
    ) -> Served:
        """The browser had no app to move, or doubted what the app built."""
        request, report = route.request, full.page._load
        if report.doubt is None:
            stats.try_next()
            has_no_app = Shortcut.IN_APP in method.shortcuts and full.why is not Why.OVERFLOW
            return attrs.evolve(full, why=Why.FIRST_LOAD) if has_no_app else full
        logger.info("Loaded %s in full, without %s: %s.", request.url, method.name, report.doubt)
        if report.doubted is None:
            stats.record(success=False)
        elif difference_of(report.doubted, full.page, request):
            stats.record(success=False, weight=_WRONG_PAGE)
        else:  # it is a sample that agrees, though one that saved nothing
            doubted = attrs.evolve(full, page=report.doubted)
            self._candidate(route, method, doubted, stats).record(None, request)
            stats.record(success=False, weight=_NEEDLESS_DOUBT)
        return Served(attrs.evolve(full.page, _load=LoadReport()), Why.IN_DOUBT, full.is_blocked)

    def _candidate(
        self, route: Route, method: Method, served: Served, stats: UrlPatternStats
    ) -> _MethodPage:
        page, request = served.page, route.request
        pattern = route.site.pattern_of(page.final_url)
        fingerprint = method.fingerprint(page, request, pattern)
        group = self._verifier.group(method.name, pattern, page, fingerprint, request)
        batch = group.batches.setdefault(page._load.app, SampleBatch())
        return _MethodPage(
            method, served, fingerprint, pattern, stats, group, batch, batch.next_number()
        )

    async def _served_on_trust(self, route: Route, candidate: _MethodPage) -> Served | None:
        """In a crawl, the page carries a check, which it must pass before anything reads it."""
        served, group, fingerprint = candidate.served, candidate.group, candidate.fingerprint
        is_held = route.request._use is not None and served.page.status < 500
        for _ in range(MOST_WAITS):
            if group.should_await_samples(fingerprint, is_held=is_held):
                await group.template.running.wait()
        if not group.trusts(fingerprint, trio.current_time(), is_held=is_held):
            return None
        candidate.stats.record(success=True)
        if not is_held:
            return served
        served = attrs.evolve(served, page=attrs.evolve(served.page))  # without its parsed tree
        sample = functools.partial(
            self._sample, route, [attrs.evolve(candidate, served=served)], Why.SAMPLED
        )
        count = functools.partial(self._count, served)
        check = BatchCheck(candidate.batch, candidate.number, sample, count)
        return attrs.evolve(served, page=attrs.evolve(served.page, _check=check))

    async def _sample(self, route: Route, candidates: list[_MethodPage], why: Why) -> Served:
        """Load the page in full, and judge by that what the methods gave."""
        with ExitStack() as stack:
            for one in candidates:
                message = "Rendering %s to check %s on %s."
                logger.info(message, route.request.url, one.method.name, one.pattern)
                stack.enter_context(one.group.template.running.one(one.fingerprint.traits))
                if Shortcut.IN_APP in one.method.shortcuts:
                    request = attrs.evolve(route.request, _shortcuts=Shortcut.KEEP_APP)
                    route = attrs.evolve(route, request=request)
            return self._compare(route, candidates, await self._in_session(route, self._local, why))

    def _compare(self, route: Route, candidates: list[_MethodPage], full: Served) -> Served:
        if full.why is Why.OVERFLOW or full.is_blocked:
            return full  # it is no reference to compare with
        request = route.request
        agreements = []
        for one in candidates:
            if not full.page.status >= 500 > one.served.page.status:
                agrees = one.record(difference_of(one.served.page, full.page, request), request)
                one.stats.record(success=agrees and not one.fingerprint.is_incomplete)
                agreements.append(agrees)
        if not agreements or full.why is Why.IN_DOUBT:
            return full
        return attrs.evolve(full, why=Why.SAMPLED if any(agreements) else Why.SCRIPTED)

"""A kept job's pages again, with no browser and no network."""

from contextlib import AbstractAsyncContextManager

import attrs

from trawl._model.errors import Reason, RenderError, attributed_to
from trawl._model.page import Page
from trawl._model.page_options import Capability
from trawl._model.renderer import OPEN_GATE, Gate, Tab, no_tab
from trawl._model.request import Request, normalized
from trawl._model.statistics import RendererStatistics
from trawl._model.task import Task
from trawl._store.job import Job

# The crawl finds these outcomes from the page. With any other, the page is only evidence.
_JUDGED_AGAIN = (None, Reason.HTTP_STATUS, Reason.PLUGIN_ERROR)


class ReplayRenderer:
    """Whatever a request asks for, it gets the page as it was stored, or the same failure."""

    concurrency = 16
    capabilities = frozenset(Capability) - {Capability.LIVE}

    def __init__(self, job: Job) -> None:
        self._job = job

    async def render(self, request: Request, gate: Gate = OPEN_GATE) -> Page:
        request = normalized(request)
        result = await self._job.result_of(Task(request.url, request.method, request.body))
        with attributed_to("replay"):
            if result is None:
                raise RenderError(Reason.NOT_STORED, "The replayed job does not have this page.")
            page = result.page and attrs.evolve(result.page, backend="replay")
            if page is None or result.reason not in _JUDGED_AGAIN:
                error = RenderError(result.reason or Reason.NOT_STORED, result.error or "")
                error.page = page
                raise error
            if page.final_url != request.url:
                await gate.check(page.final_url)
        return page

    def lease(self) -> AbstractAsyncContextManager[Tab]:
        raise no_tab()

    def statistics(self) -> RendererStatistics:
        return RendererStatistics()

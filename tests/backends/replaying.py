"""Replay, dressed for the conformance suite: each page is first recorded by a real backend."""

import itertools
from datetime import UTC, datetime

import trawl
from trawl._engine.verdicts import judge_error, judge_page
from trawl._model.request import normalized
from trawl._model.task import Batch, ClaimRequest, Finished, Task
from trawl._store.job import open_job


class Replaying:
    def __init__(self, recorder, folder):
        self._recorder = recorder
        self._paths = (folder / f"{number}.trawl" for number in itertools.count())
        self.concurrency = recorder.concurrency
        self.capabilities = recorder.capabilities - {trawl.Capability.LIVE}

    async def render(self, request, gate=trawl.OPEN_GATE):
        path = next(self._paths)
        await self._record(normalized(request), gate, path)
        async with trawl.open_renderer(replay=path) as replay:
            return await replay.render(request, gate)

    def lease(self):
        raise trawl.SetupError("A replay has no tab.")

    def statistics(self):
        return trawl.RendererStatistics()

    async def _record(self, request, gate, path):
        try:
            verdict = judge_page(await self._recorder.render(request, gate))
        except trawl.RenderError as error:
            verdict = judge_error(error)
        ending = {name: getattr(verdict, name) for name in ("outcome", "reason", "error", "page")}
        result = trawl.Result(url=request.url, fetched_at=datetime.now(UTC), **ending)
        task, one = Task(request.url, request.method, request.body), ClaimRequest(1, 1, 0)
        async with open_job(path, write=True) as job:
            [claim] = (await job.commit_and_claim(Batch(added=[task]), one)).claims
            await job.commit_and_claim(Batch(finished=[Finished(claim, result)]), one)

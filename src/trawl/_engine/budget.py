"""The cap on billed calls, counted in the job, so that it outlasts the process."""

import uuid

from trawl._model.budget import Bill, Budget
from trawl._store.job import Job


class JobBudget(Budget):
    def __init__(self, job: Job, cap: int | None, used: int) -> None:
        super().__init__(cap, used)
        self._job = job
        self._worker = uuid.uuid4().hex

    async def _take(self, bill: Bill) -> tuple[bool, bool]:
        return await self._job.reserve_call(self._name(bill), self.cap)

    async def _settle(self, bill: Bill) -> None:
        await self._job.settle_call(self._name(bill), free=bill.free)

    def _name(self, bill: Bill) -> str:
        return f"{self._worker}:{id(bill)}"

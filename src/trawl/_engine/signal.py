"""Waking tasks when shared state has changed."""

from collections.abc import Callable

import trio


class Signal:
    def __init__(self) -> None:
        self._lot = trio.lowlevel.ParkingLot()

    def send(self) -> None:
        self._lot.unpark_all()

    async def wait(self) -> None:
        await self._lot.park()

    async def until(self, condition: Callable[[], object]) -> None:
        await trio.lowlevel.checkpoint()
        while not condition():
            await self._lot.park()

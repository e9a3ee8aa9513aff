"""Many small questions to the store, asked as one."""

from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import attrs
import trio

_V = TypeVar("_V")
_R = TypeVar("_R")


@attrs.define
class _Round(Generic[_V, _R]):
    given: dict[str, _V] = attrs.Factory(dict)
    answer: list[_R] = attrs.Factory(list)


class Gathered(Generic[_V, _R]):
    """Calls that come while one is under way go together in the next, and share its answer."""

    def __init__(self, ask: Callable[[dict[str, _V]], Awaitable[_R]]) -> None:
        self._ask = ask
        self._lock = trio.StrictFIFOLock()
        self._next: _Round[_V, _R] = _Round()

    async def __call__(self, key: str, value: _V) -> _R:
        ours = self._next
        ours.given[key] = value
        async with self._lock:
            if ours is self._next:
                self._next = _Round()
            if not ours.answer:
                ours.answer.append(await self._ask(ours.given))
        return ours.answer[0]

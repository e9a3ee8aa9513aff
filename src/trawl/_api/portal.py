"""Using trio from other threads. The blocking API and `trawl.aio` are both built on this.

Nothing here waits for trio. Each operation gives a future, and the caller waits in its own way.
"""

import contextvars
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, Generic, TypeVar

import trio

from trawl._model.nurseries import open_background

_T = TypeVar("_T")
_R = TypeVar("_R")


class TrioCall(Generic[_T]):
    """An async function that trio runs for another thread, with that thread's context variables.

    `future` is done only once the function has ended, even if it was cancelled. If it returned
    although its caller had cancelled it, `undo` gets the value that nobody will read.
    """

    def __init__(
        self, function: Callable[[], Awaitable[_T]], undo: Callable[[_T], None] | None = None
    ) -> None:
        self.future: Future[_T] = Future()
        self.context = contextvars.copy_context()
        self._function = function
        self._undo = undo
        self._scope = trio.CancelScope(shield=True)  # only its caller or its portal cancels it
        self._token: trio.lowlevel.TrioToken | None = None
        self._is_cancelled = self._is_refused = False

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._token is not None:
            _call_soon(self._token, self._cancel)

    def _cancel(self) -> None:
        self._scope.cancel()
        self.future.add_done_callback(self._undo_value)
        if self._is_refused:  # it need not wait to hear why
            _fail(self.future, _Interrupted())

    def _undo_value(self, future: Future[_T]) -> None:
        undo, self._undo = self._undo, None
        if undo is not None and future.exception() is None:
            undo(future.result())

    async def _run(self) -> _T:
        self._token = trio.lowlevel.current_trio_token()
        with self._scope:
            if not self._is_cancelled:
                return await self._function()
        raise _Interrupted


class Portal:
    """Runs the calls of other threads, for the length of `serving`.

    A call that comes later, or is still running then, fails with the error that `explain` gave.
    """

    def __init__(self, closed_message: str, after_call: Callable[[], None] = lambda: None) -> None:
        self._closed_message = closed_message
        self._after_call = after_call
        self.pid = os.getpid()
        self._calls: set[TrioCall[Any]] = set()
        self._nursery: trio.Nursery | None = None
        self._cause: Future[BaseException | None] = Future()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        self._token = trio.lowlevel.current_trio_token()
        self.thread = threading.current_thread()
        async with open_background() as self._nursery:
            try:
                yield
            finally:
                self._nursery = None
                for call in self._calls:
                    call._scope.cancel()

    def start(self, call: TrioCall[_T]) -> TrioCall[_T]:
        call._token = self._token
        if not self.call_soon(lambda: self._spawn(call)):
            self._refuse(call)
        return call

    def call_soon(self, function: Callable[[], object]) -> bool:
        """False if trio has ended. The function must not raise."""
        return _call_soon(self._token, function)

    def explain(self, failure: BaseException | None) -> None:
        """Say why it closes: for a failure, or because its block has ended. The first counts."""
        with suppress(InvalidStateError):
            self._cause.set_result(failure)

    def _spawn(self, call: TrioCall[Any]) -> None:
        if self._nursery is None:
            self._refuse(call)
        else:
            self._calls.add(call)
            call.context.run(self._nursery.start_soon, self._run, call)

    async def _run(self, call: TrioCall[Any]) -> None:
        try:
            try:
                value = await call._run()
            finally:
                self._calls.remove(call)
                call.context = contextvars.copy_context()
                self._after_call()
        except _Interrupted:
            self._refuse(call)
        except BaseException as error:  # noqa: ASYNC103  (raised again in the caller's thread)
            _fail(call.future, error)
        else:
            call.future.set_result(value)

    def _refuse(self, call: TrioCall[Any]) -> None:
        closed, call._is_refused = trio.ClosedResourceError(self._closed_message), True
        if call._is_cancelled:
            _fail(call.future, closed)
        else:
            self._cause.add_done_callback(
                lambda cause: _fail(call.future, cause.result() or closed)
            )


class HeldBlock(Generic[_T, _R]):
    """An `async with` block that trio holds open, until another thread closes it.

    It runs inside its `parent`, or else in a trio thread of its own. `observe` reads what callers
    may want to know without waiting, such as statistics.
    """

    value: _T

    def __init__(
        self,
        opening: Callable[[], AbstractAsyncContextManager[_T]],
        closed_message: str,
        observe: Callable[[_T], _R],
        parent: "HeldBlock[Any, Any] | None" = None,
    ) -> None:
        self.portal = Portal(closed_message, self._note_state)
        self.opened: Future[None] = Future()  # fails as `ended` does, if it never opens
        self._opening = opening
        self._observe = observe
        self.parent = parent
        self._holding = TrioCall(self._hold)
        self._thread: threading.Thread | None = None
        self._left = trio.Event()
        self._has_raised = False
        self.ended = self._holding.future
        self.ended.add_done_callback(self._note_end)

    def open(self) -> None:
        if self.parent is not None:
            self.parent.portal.start(self._holding)
        else:
            self._thread = threading.Thread(target=self._run_thread, name="trawl", daemon=True)
            try:
                self._thread.start()
            except RuntimeError as error:  # the system allows no more threads
                self._thread = None
                self.ended.set_exception(error)

    def close(self, error: BaseException | None) -> TrioCall[None]:
        """End it as `error` would end a block on trio. Cancel the call to hurry it."""
        self.portal.explain(None)
        if self.opened.done() and not self.ended.done() and isinstance(error, Exception | None):
            self._has_raised = error is not None
            self.portal.call_soon(self._left.set)
        else:
            self._holding.cancel()
        return self._holding

    def join(self) -> None:
        """Once it has ended, its thread has nothing left to do but exit."""
        if self._thread is not None and self.ended.done():
            self._thread.join()

    def state(self, timeout: float | None) -> _R:
        """What `observe` gives now. If trio is busy for too long, what it gave after a call."""
        noted = threading.Event()

        def note() -> None:
            with suppress(Exception):  # it would end trio, and the next call raises it anyway
                self._note_state()
            noted.set()

        if threading.current_thread() is self.portal.thread:
            note()
        elif self.portal.call_soon(note):
            noted.wait(timeout)
        return self._state

    def _note_state(self) -> None:
        if not self.ended.done():
            self._state = self._observe(self.value)

    def _run_thread(self) -> None:
        try:
            self._holding.context.run(trio.run, self._holding._run)
        except BaseException as error:  # noqa: ASYNC103  (raised again in the caller's thread)
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)

    async def _hold(self) -> None:
        try:
            async with self._opening() as self.value, self.portal.serving():
                self._note_state()
                self.opened.set_result(None)
                await self._left.wait()
                if self._has_raised:
                    raise _Interrupted
        except _Interrupted:
            pass
        finally:
            if self.opened.done():
                self._note_state()

    def _note_end(self, ended: Future[None]) -> None:
        error = ended.exception()
        self.portal.explain(error)
        _fail(self.opened, error or _Interrupted())


class _Interrupted(Exception):
    """Ends a call or a block whose caller has an exception of its own to raise."""


def _call_soon(token: trio.lowlevel.TrioToken, function: Callable[[], object]) -> bool:
    try:
        token.run_sync_soon(function)
    except trio.RunFinishedError:
        return False
    return True


def _fail(future: Future[Any], error: BaseException) -> None:
    with suppress(InvalidStateError):
        future.set_exception(error)

"""/metrics and /healthz, served by the crawl's own event loop: if that is stuck, so are they."""

import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from http import HTTPStatus

import h11
import trio

from trawl._config.settings import Address
from trawl._model.errors import SetupError
from trawl._model.nurseries import open_background
from trawl._model.statistics import Sample
from trawl._report import metrics

PATIENCE = 10.0  # with one client
MAX_CLIENTS = 64

TakeSample = Callable[[], Awaitable[Sample | None]]


@asynccontextmanager
async def serve_metrics(address: Address, take_sample: TakeSample) -> AsyncIterator[Address]:
    """Yields the address, with the port that the system chose if it was 0."""
    listeners = await _listen(address)
    async with AsyncExitStack() as stack:
        for listener in listeners:
            await stack.enter_async_context(listener)
        nursery = await stack.enter_async_context(open_background())
        await nursery.start(trio.serve_listeners, _Endpoint(take_sample).converse, listeners)
        yield Address(*listeners[0].socket.getsockname()[:2])


async def _listen(address: Address) -> list[trio.SocketListener]:
    try:
        return await trio.open_tcp_listeners(address.port, host=address.host)
    except (socket.gaierror, UnicodeError):
        why = "The host's name was not found"
    except OSError as error:
        why = os.strerror(error.errno or 0)
    raise SetupError(
        f"Metrics cannot be served at {address}: {why}. Give --metrics another address."
    )


class _Endpoint:
    def __init__(self, take_sample: TakeSample) -> None:
        self._take_sample = take_sample
        self._sampling = trio.Lock()  # a sample visits every process of the browsers
        self._clients: dict[trio.CancelScope, None] = {}

    async def converse(self, stream: trio.abc.Stream) -> None:
        """One request a connection."""
        if len(self._clients) >= MAX_CLIENTS:
            # Idle clients must neither use up the crawl's files nor lock a health check out.
            self._clients.pop(oldest := next(iter(self._clients)))
            oldest.cancel()
        connection = h11.Connection(h11.SERVER)
        with (
            trio.move_on_after(PATIENCE) as scope,
            suppress(trio.BrokenResourceError, h11.RemoteProtocolError),
        ):
            self._clients[scope] = None
            try:
                while (request := connection.next_event()) is h11.NEED_DATA:
                    connection.receive_data(bytes(await stream.receive_some()))
                if isinstance(request, h11.Request):
                    events = _response(request, *await self._answer(request))
                    await stream.send_all(b"".join(connection.send(e) or b"" for e in events))
            finally:
                self._clients.pop(scope, None)

    async def _answer(self, request: h11.Request) -> tuple[HTTPStatus, bytes]:
        if request.method not in (b"GET", b"HEAD"):
            return HTTPStatus.METHOD_NOT_ALLOWED, b"Use GET.\n"
        match request.target.partition(b"?")[0]:
            case b"/healthz":
                return HTTPStatus.OK, b"ok\n"
            case b"/metrics":
                async with self._sampling:
                    return HTTPStatus.OK, metrics.exposition(await self._take_sample())
        return HTTPStatus.NOT_FOUND, b"Ask for /metrics or /healthz.\n"


def _response(request: h11.Request, status: HTTPStatus, body: bytes) -> list[h11.Event]:
    fields = {
        "content-type": metrics.CONTENT_TYPE,
        "content-length": str(len(body)),
        "allow": "GET, HEAD",
        "connection": "close",
    }
    head = h11.Response(status_code=status, reason=status.phrase, headers=list(fields.items()))
    return [head, *([] if request.method == b"HEAD" else [h11.Data(body)]), h11.EndOfMessage()]

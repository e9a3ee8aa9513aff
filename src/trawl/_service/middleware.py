"""What happens around every request: the access check, reading its body, and its errors."""

import collections
import logging
from collections.abc import Callable

import msgspec
import trio
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trawl._model.errors import BrowserError, ConfigError, SetupError
from trawl._model.nurseries import open_background
from trawl._service.access import check_access
from trawl._service.errors import ApiError, bad_request, over_limit, stopping
from trawl._service.settings import CLIENT_TIMEOUT, MAX_BODY_SIZE

_HEADERS = {"x-content-type-options": "nosniff", "cache-control": "no-store"}
_HEADERS_BY_STATUS = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "5"},
}

logger = logging.getLogger("trawl")


def json_response(body: object, status: int = 200) -> Response:
    headers = _HEADERS | _HEADERS_BY_STATUS.get(status, {})
    return Response(msgspec.json.encode(body), status, headers, "application/json")


class _Exchange:
    """One HTTP request. Its work is cancelled if the client leaves before the response begins."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self.work = trio.CancelScope()
        self.status: int | None = None
        self.has_left = False
        self._receive = receive
        self._send = send
        self._body: bytearray | None = bytearray()  # None once it is not wanted
        self._body_is_decided = trio.Event()
        self._body_has_ended = trio.Event()

    async def listen(self) -> None:
        """This never stops taking messages, since hypercorn waits for room for them."""
        while (message := await self._receive())["type"] == "http.request":
            if self._body is not None:
                self._body += message["body"]
                if len(self._body) > MAX_BODY_SIZE:
                    self._body = None
                    self._body_is_decided.set()
            if not message["more_body"]:
                self._body_is_decided.set()
                self._body_has_ended.set()
        self._body_has_ended.set()
        if self.status is None:
            self.has_left = True
            self.work.cancel()

    async def read_body(self, headers: Headers) -> bytes:
        if int(headers.get("content-length", 0)) <= MAX_BODY_SIZE:
            with trio.move_on_after(CLIENT_TIMEOUT) as timer:
                await self._body_is_decided.wait()
            if timer.cancelled_caught:
                raise ApiError(408, "slow_client", f"The body took over {CLIENT_TIMEOUT:g} s.")
            if self._body is not None:
                return bytes(self._body)
        raise over_limit("The body", MAX_BODY_SIZE, "bytes")

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status, self._body = message["status"], None
        elif not self._body_has_ended.is_set():
            # Closing now would reset a client that is still sending, and it would miss the answer.
            await self._send({**message, "more_body": True})
            with trio.move_on_after(CLIENT_TIMEOUT):
                await self._body_has_ended.wait()
            message = {"type": "http.response.body"}
        await self._send(message)


class RequestGuard:
    """ASGI middleware. The app finds a request's whole body in `scope["body"]`."""

    def __init__(
        self,
        app: ASGIApp,
        key: str | None,
        responses: collections.Counter[int],
        on_fatal: Callable[[SetupError], None],
    ) -> None:
        self._app = app
        self._key = key
        self._responses = responses
        self._on_fatal = on_fatal
        self._open: set[_Exchange] = set()

    def give_up(self) -> None:
        """Answer every request that is still being worked on with 503."""
        for exchange in self._open:
            if exchange.status is None:
                exchange.work.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            try:
                check_access(scope["path"], Headers(scope=scope), self._key)
                await self._app(scope, receive, send)
            except ApiError as error:
                await json_response(error.body, error.status)(scope, receive, send)
            return
        exchange = _Exchange(receive, send)
        async with open_background() as nursery:
            nursery.start_soon(exchange.listen)
            refusal = await self._answer(scope, exchange)
            if refusal is not None and exchange.status is None and not exchange.has_left:
                await json_response(refusal.body, refusal.status)(scope, _nothing, exchange.send)
        if exchange.status is not None:
            self._responses[exchange.status] += 1

    async def _answer(self, scope: Scope, exchange: _Exchange) -> ApiError | None:
        headers = Headers(scope=scope)
        if headers.get("x-forwarded-proto") == "https":  # for the URLs in responses
            scope["scheme"] = "https"
        self._open.add(exchange)
        try:
            with exchange.work:
                check_access(scope["path"], headers, self._key)
                scope["body"] = await exchange.read_body(headers)
                scope["app"] = self  # with one, Starlette raises its 405, and does not send it
                await self._app(scope, _nothing, exchange.send)
                return None
            return stopping()
        except ApiError as error:
            return error
        except HTTPException as error:
            return ApiError(error.status_code, "bad_request", f"{error.detail}. See /openapi.json.")
        except ConfigError as error:  # such as a selector that only Chromium refuses
            return bad_request(str(error))
        except SetupError as error:
            if isinstance(error, BrowserError):
                self._on_fatal(error)
            else:
                logger.warning("%s", error)
            return ApiError(503, "unavailable", str(error))
        except Exception:
            logger.exception("A request met an unexpected error.")
            return ApiError(500, "internal_error", "trawl met an unexpected error. Its log has it.")
        finally:
            self._open.remove(exchange)


async def _nothing() -> Message:
    await trio.sleep_forever()

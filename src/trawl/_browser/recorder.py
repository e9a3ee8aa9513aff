"""Keeping what a page fetches, for Request.capture and Request.archive."""

import logging
from contextlib import suppress

import attrs

from trawl._browser.interception import Paused
from trawl._content import globs, media
from trawl._model.actions import Evaluate, Fill, Press
from trawl._model.credentials import Identity
from trawl._model.errors import Reason, RenderError
from trawl._model.page import Resource
from trawl._model.request import Request, identity_of

_CALLS = ("XHR", "Fetch")
# A body is held back until it is whole, which these may never be.
_STREAMS = ("event-stream", "x-mixed-replace", "ndjson", "stream+json", "json-seq")

logger = logging.getLogger("trawl")


@attrs.define
class _Shelf:
    room: int
    resources: list[Resource] = attrs.Factory(list)
    overflowed: bool = False

    def add(self, resource: Resource, whatever_its_size: bool = False) -> None:
        size = len(resource.body) + len(resource.request_body)
        if whatever_its_size or size <= self.room:
            self.room = max(0, self.room - size)
            self.resources.append(resource)
        else:
            self.overflowed = True


class Recorder:
    def __init__(self, request: Request, limit: int) -> None:
        self._request = request
        self._limit = limit
        self._captured, self._archived = _Shelf(limit), _Shelf(limit)

    def results(self) -> tuple[tuple[Resource, ...], tuple[Resource, ...]]:
        """What was captured, and what was archived."""
        if self._captured.overflowed or self._archived.overflowed:
            message = "Not all that %s fetched is kept; raise --max-body-size."
            logger.warning(message, self._request.url)
        return tuple(self._captured.resources), tuple(self._archived.resources)

    def wants(self, paused: Paused) -> bool:
        if paused.status is None or not (self._request.archive or self.captures(paused)):
            return False
        media_type = media.declared_type(paused.response_headers.get("content-type", "")) or ""
        streams = paused.kind in ("Media", "EventSource") or media_type.endswith(_STREAMS)
        return not streams and paused.method not in ("HEAD", "OPTIONS")

    async def record(self, paused: Paused) -> None:
        """Keep a response and pass it on. Raises RenderError if its body is cut short."""
        if not paused.has_body:
            self.keep(paused, b"")
            paused.proceed(self._request)
        elif paused.announced_length > self._limit:
            self._archived.overflowed = True
            paused.proceed(self._request)
        else:
            try:
                await self.keep_and_pass_on(paused)
            except RenderError as error:
                paused.abort()
                if error.reason is not Reason.TOO_LARGE:
                    raise
                self._archived.overflowed = True

    async def keep_and_pass_on(self, paused: Paused, *, whatever_its_size: bool = False) -> None:
        if paused.kind == "Document":
            # One that we handed over would count as public, and be cut off from a private host.
            body = await paused.copy_body(self._limit)
            paused.proceed(self._request)
        else:
            body = await paused.take_body(self._limit)
            paused.answer_with(body)
        self.keep(paused, body, whatever_its_size=whatever_its_size)

    def keep(self, paused: Paused, body: bytes, *, whatever_its_size: bool = False) -> None:
        assert paused.status is not None
        keeps_request = self._keeps_request(paused)
        resource = Resource(
            url=paused.url,
            status=paused.status,
            headers=paused.response_headers,
            body=body,
            method=paused.method,
            request_type=paused.request_type if keeps_request else "",
            request_body=paused.request_body if keeps_request else b"",
        )
        if self._request.archive:
            self._archived.add(resource, whatever_its_size)
        if self.captures(paused):
            # The declared type is no guide: JSON often comes as text/plain or text/html.
            with suppress(ValueError, RecursionError):
                resource.json()
                self._captured.add(resource)

    def _keeps_request(self, paused: Paused) -> bool:
        """Not if credentials or an action may have given the page a secret to send."""
        request = self._request
        if not request.archive or paused.method == "GET":
            return False
        types = any(isinstance(action, Fill | Press | Evaluate) for action in request.actions)
        return (
            not (types or identity_of(request) != Identity()) or paused.request_body == request.body
        )

    def captures(self, paused: Paused) -> bool:
        return paused.kind in _CALLS and any(
            globs.matches(glob, paused.url) for glob in self._request.capture
        )

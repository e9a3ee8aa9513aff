"""Whether a page still waits for requests that may bring content. No I/O.

Pings, polls and streams must not hold a page up, while chains and bursts of calls must.
"""

import math

import attrs

_COUNTED_TYPES = ("XHR", "Fetch", "Script")
_ALWAYS_COUNTED = 2  # for each URL without its query
_COUNTED_IN_A_CHAIN = 10
_CHAIN_GAP = 0.06
_LONG_POLL = 3.0
_UNREAD_BODY = 1.0  # a body that no script reads never finishes


@attrs.define
class _Endpoint:
    count: int = 0
    last_active: float = -math.inf


@attrs.define
class _Request:
    endpoint: _Endpoint
    counts_until: float
    answered: bool = False


@attrs.define
class Traffic:
    changes: int = 0  # counted starts and ends so far
    _endpoints: dict[str, _Endpoint] = attrs.Factory(dict)
    _in_flight: dict[str, _Request] = attrs.Factory(dict)

    def started(self, request_id: str, url: str, kind: str, now: float) -> None:
        if kind not in _COUNTED_TYPES or request_id in self._in_flight:
            return
        endpoint = self._endpoints.setdefault(url.partition("?")[0], _Endpoint())
        chained = now - endpoint.last_active <= _CHAIN_GAP
        if endpoint.count < (_COUNTED_IN_A_CHAIN if chained else _ALWAYS_COUNTED):
            endpoint.count += 1
            endpoint.last_active = now
            self._in_flight[request_id] = _Request(endpoint, now + _LONG_POLL)
            self.changes += 1

    def answered(self, request_id: str, kind: str, now: float) -> None:
        if request := self._in_flight.get(request_id):
            request.answered = True
            request.endpoint.last_active = now
            request.counts_until = now + (_UNREAD_BODY if kind == "Fetch" else _LONG_POLL)

    def ended(self, request_id: str, now: float) -> None:
        if request := self._in_flight.pop(request_id, None):
            request.endpoint.last_active = now
            self.changes += 1

    def forget(self, now: float) -> None:
        """Count each endpoint from nothing again, and give up on long polls for good."""
        self._endpoints.clear()
        self._in_flight = {
            key: request for key, request in self._in_flight.items() if request.counts_until > now
        }

    @property
    def busy_until(self) -> float:
        """When the last request in flight stops counting, if nothing else happens."""
        return max(
            (request.counts_until for request in self._in_flight.values()), default=-math.inf
        )

    @property
    def unanswered(self) -> bool:
        """Whether some request has had no reply yet, however long it has taken."""
        return any(not request.answered for request in self._in_flight.values())

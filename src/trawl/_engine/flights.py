"""The claims that this worker has in flight, and when each must be renewed or given up."""

import math
from collections.abc import Collection, Iterable

import attrs
import trio

from trawl._engine.holding import RENEWALS
from trawl._model.task import Claim

# A page is given up a little before its claim lapses, so that it never overlaps its successor.
_USABLE = 0.9


@attrs.define
class _Flight:
    claim: Claim
    since: float
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)


class Flights:
    def __init__(self, claim_timeout: float = math.inf) -> None:
        self._timeout = claim_timeout
        self._flights: dict[tuple[int, int], _Flight] = {}

    def __len__(self) -> int:
        return len(self._flights)

    def add(self, claim: Claim, asked_at: float) -> None:
        flight = self._flights[claim.key] = _Flight(claim, asked_at)
        flight.scope.deadline = asked_at + _USABLE * self._timeout

    def scope_of(self, claim: Claim) -> trio.CancelScope:
        return self._flights[claim.key].scope

    def remove(self, claim: Claim) -> None:
        del self._flights[claim.key]

    def take_all(self) -> list[Claim]:
        flights, self._flights = self._flights, {}
        return [flight.claim for flight in flights.values()]

    def to_renew(self, now: float) -> list[Claim]:
        due, long_ago = [], now - self._timeout / RENEWALS
        for flight in self._flights.values():  # the longest unrenewed first
            if flight.since > long_ago:
                break
            due.append(flight.claim)
        return due

    def note_renewals(
        self, asked: Iterable[Claim], renewed: Collection[tuple[int, int]], asked_at: float
    ) -> None:
        for claim in asked:
            if flight := self._flights.pop(claim.key, None):
                self._flights[claim.key], flight.since = flight, asked_at
                is_ours = claim.key in renewed
                flight.scope.deadline = asked_at + _USABLE * self._timeout if is_ours else -math.inf

"""What passes between the engine and the store."""

import hashlib
from typing import Any

import attrs
import msgspec

from trawl._content.urls import host_of
from trawl._model.errors import Reason
from trawl._model.request import WaitUntil
from trawl._model.result import Result


class Task(msgspec.Struct, frozen=True, omit_defaults=True):
    """A queued URL, as the job stores it. Its field names are part of the job format."""

    url: str
    wait: WaitUntil | None = None
    wait_for: str | None = None
    data: dict[str, Any] = {}
    referrer: str | None = None
    depth: int = 0
    has_headers: bool = False  # the headers themselves stay in the process
    refusal: tuple[Reason, str] | None = None  # why it will not be fetched at all

    @property
    def id(self) -> str:
        # What is left of an empty or overlong line is too little to tell it from another.
        vague = self.refusal and (not self.url or self.url.endswith("…"))
        identity = f"{self.url} {self.refusal}" if vague else self.url
        return hashlib.blake2b(identity.encode(), digest_size=16).hexdigest()

    @property
    def host(self) -> str:
        return "" if self.refusal else host_of(self.url)


@attrs.frozen
class Claim:
    """The right to fetch a task. The store accepts its ending only with this token."""

    seq: int
    token: int
    task: Task
    attempts: int
    crashes: int


@attrs.frozen
class Finished:
    claim: Claim
    result: Result
    retryable: bool  # whether `trawl retry` should pick it up


@attrs.frozen
class Postponed:
    """A claim handed back. After infinite `seconds` it is due when it is listed again."""

    claim: Claim
    seconds: float = 0.0


@attrs.frozen
class Pace:
    """A host's gap between starts, and the pause before its next one, in seconds."""

    gap: float
    pause: float


@attrs.frozen
class Cursor:
    """How far a reader of results has come. `mark` is the reader's own note of that place."""

    seq: int = 0
    mark: Any = None


@attrs.define
class Batch:
    """Everything that one transaction writes."""

    added: list[Task] = attrs.Factory(list)
    finished: list[Finished] = attrs.Factory(list)
    postponed: list[Postponed] = attrs.Factory(list)
    paces: dict[str, Pace] = attrs.Factory(dict)
    cursors: dict[str, Cursor] = attrs.Factory(dict)


@attrs.frozen
class Demand:
    """How many claims the engine wants, and the hosts that its free sessions were last on."""

    count: int
    per_host: int
    delay: float
    preferred: tuple[str, ...] = ()


@attrs.frozen
class Supply:
    claims: list[Claim]
    added: int
    next_due: float | None  # seconds until waiting alone brings more; None if it never does

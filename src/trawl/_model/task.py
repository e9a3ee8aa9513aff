"""What passes between the engine and the store."""

import enum
import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import attrs
import msgspec

from trawl._content.urls import host_of
from trawl._model.errors import Reason
from trawl._model.page_options import StoredOptions
from trawl._model.result import Result
from trawl._model.statistics import JobStatistics

# Longer than any real host name. One in a link can be too long for a database index.
LONGEST_HOST = 300
LONGEST_PROBE_URL = 2000
LONGEST_PAUSE = 900.0  # if a host asks for more, its URLs end without being fetched
# A crash takes unrelated pages with it. After this many, pages run one at a time to find the cause.
SUSPECT_AFTER = 2
MAX_CRASHES = 5


class TaskKind(enum.StrEnum):
    PAGE = "page"
    SITEMAP = "sitemap"
    ROBOTS = "robots"  # read for the sitemaps that it names


class Task(StoredOptions, frozen=True):
    """A queued URL, as the job stores it. Its field names are part of the job format."""

    url: str
    method: str = "GET"
    body: bytes | None = None
    content_type: str | None = None
    plain: bool = False
    truncate: int | None = None
    data: dict[str, Any] = msgspec.field(default_factory=dict)
    kind: TaskKind = TaskKind.PAGE
    is_named: bool = False  # robots.txt or an index names this sitemap; it is not a guess
    handler: str | None = None
    seed: str | None = None  # the listed URL that it descends from; None if it is listed itself
    referrer: str | None = None
    via: tuple[str, ...] = ()  # other pages that led here, such as where the referrer ended
    depth: int = 0
    secrets: str | None = None  # the id of the listed task whose credentials it needs
    followed_from: str | None = None  # the id of the task whose handler gave it a Fill's text
    refusal: tuple[Reason, str] | None = None  # why it will not be fetched at all

    @property
    def id(self) -> str:
        identity = self.url.encode()
        if self.refusal and (not self.url or self.url.endswith("…")):
            # What is left of an empty or overlong line is too little to tell it from another.
            identity += f" {self.refusal[1]}".encode()
        elif self.kind is not TaskKind.PAGE:
            identity += f" {self.kind} {self.seed}".encode()
        elif self.method != "GET":
            identity += f" {self.method} ".encode() + (self.body or b"")
        return hashlib.blake2b(identity, digest_size=16).hexdigest()

    @property
    def host(self) -> str:
        return "" if self.refusal else host_of(self.url)[:LONGEST_HOST]

    @property
    def counts_as_a_page(self) -> bool:
        return self.kind is TaskKind.PAGE and self.refusal is None

    @property
    def is_over_a_cap(self) -> bool:
        return self.refusal is not None and self.refusal[0] is Reason.BUDGET

    def replace(self, **changes: object) -> "Task":
        return msgspec.structs.replace(self, **changes)


def mark_of_sitemap(url: str) -> str:
    """An id that a job has seen once it has read this sitemap."""
    return Task(url, kind=TaskKind.SITEMAP, seed="read").id


@attrs.frozen
class Claim:
    """The right to fetch a task. Finishing or postponing the task takes this token."""

    seq: int
    token: int
    task: Task
    attempts: int
    crashes: int

    @property
    def key(self) -> tuple[int, int]:
        return self.seq, self.token


@attrs.frozen
class PageIdentity:
    """Two results are copies of one page if they share `address` and their content, or a key."""

    address: str  # a hash of where the page is, and of what was taken from it
    content_key: str | None  # None if the job can read the page again, should it need this
    keys: tuple[str, ...] = ()
    better_urls: tuple[str, ...] = ()  # that would make a better original, the best first


@attrs.frozen
class Finished:
    claim: Claim
    result: Result | None  # None for a sitemap
    retryable: bool = False  # whether `trawl retry` should pick it up
    found: Sequence[Task] = ()
    tally: Mapping[str, int] = attrs.Factory(dict)
    has_descendants: bool = False  # in `found`, or queued ahead of it
    identity: PageIdentity | None = None
    item_sources: Sequence[str] = ()  # for each item, its handler's key, or "" for --extract
    is_a_sitemap: bool = False  # that has been read
    replaces_previous: bool = False  # the version from an earlier pass is no longer needed


@attrs.frozen
class Postponed:
    """A claim handed back for `seconds`. If that is infinite, until its URL is listed again."""

    claim: Claim
    seconds: float = 0.0


@attrs.frozen
class HostReport:
    """What a worker tells the job of a host. Times are in seconds."""

    gap: float  # between two starts
    pause: float  # before the next one
    asked: float = 0.0  # the pause that the host itself asked for, which no worker may shorten
    probe_url: str | None = None  # set if it answered since the last report; ends an outage
    down_for: float | None = None


@attrs.frozen
class HostState:
    """What the job knows of a host, from all of its runs and workers."""

    probe_url: str | None  # None if it has never given a good answer
    down_for: float | None


@attrs.frozen
class Cursor:
    """How far a reader of results has come. `mark` is whatever it needs to resume there."""

    seq: int = 0
    mark: Any = None


@attrs.frozen
class Caps:
    """The most pages in a job, in all and on one host, and the most links from a listed URL."""

    pages: int | None = None
    pages_per_host: int | None = None
    depth: int | None = None

    def is_too_deep(self, task: Task) -> bool:
        return self.depth is not None and task.kind is TaskKind.PAGE and task.depth > self.depth


@attrs.define
class Batch:
    """Everything that one transaction writes."""

    added: list[Task] = attrs.Factory(list)
    found: list[Task] = attrs.Factory(list)  # by claims that found too many for one commit
    finished: list[Finished] = attrs.Factory(list)
    postponed: list[Postponed] = attrs.Factory(list)
    renewed: list[Claim] = attrs.Factory(list)
    hosts: dict[str, HostReport] = attrs.Factory(dict)
    cursors: dict[str, Cursor] = attrs.Factory(dict)
    caps: Caps = attrs.Factory(Caps)
    bodies: str | None = None  # the --bodies folder or bucket, if any


@attrs.frozen
class ClaimRequest:
    """How many claims the engine wants, and the hosts that its free sessions were last on."""

    count: int
    per_host: int
    delay: float
    preferred: tuple[str, ...] = ()
    held: Mapping[str, int] = attrs.Factory(dict)  # by host, its claims that fetch nothing now


@attrs.frozen
class CommitResult:
    """What the store accepted of a batch."""

    added: int  # how many of the listed tasks were new
    finished: Sequence[Finished]  # those whose claims had not been lost
    renewed: Collection[tuple[int, int]]  # the keys of the claims that were renewed


@attrs.frozen
class ClaimResponse:
    claims: list[Claim]
    committed: CommitResult
    next_due: float | None  # seconds until a claim may be due; None if waiting will not help
    job: JobStatistics

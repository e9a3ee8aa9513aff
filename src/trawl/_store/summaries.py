"""Summaries of a job of any size, for `status` and the report."""

import collections
import random
from collections.abc import Iterator, Sequence

import attrs
import msgspec

from trawl._content.urls import host_of
from trawl._model.errors import Reason
from trawl._model.result import Change, Outcome
from trawl._model.statistics import Sample
from trawl._store import codec
from trawl._store.job import Job, _transaction
from trawl._store.metadata import step_of
from trawl._store.results import PASS_START

MOST_READ = 50_000  # records for one reason; beyond that, a random sample is read
HOSTS = 5
EXAMPLES = 3  # to aim for in a group; each host shown gets at least one
DIFF_LINES = 60
_CHUNK = 2000


@attrs.frozen
class Example:
    url: str
    error: str


@attrs.frozen
class HostShare:
    host: str | None  # None for lines that are not URLs
    count: int
    examples: Sequence[Example]


@attrs.frozen
class FailureGroup:
    """The URLs that share an outcome other than ok, and a reason."""

    outcome: Outcome
    reason: Reason
    count: int
    hosts: Sequence[HostShare]  # those with the most such URLs
    has_other_hosts: bool
    is_estimate: bool  # whether the counts by host come from a sample


class _TaskUrl(msgspec.Struct):
    url: str


class _RecordError(msgspec.Struct):
    error: str | None = None


@_transaction(write=False)
def sample_before(job: Job, later: Sample, seconds: float) -> Sample | None:
    """The latest sample of the same run that is at least `seconds` older than `later`."""
    rows = job._db.execute(
        "SELECT data FROM sample WHERE worker = :worker AND step < :step "
        "ORDER BY step DESC LIMIT 1",
        worker=later.worker,
        step=step_of(later.elapsed - seconds),
    )
    return msgspec.json.decode(rows[0][0], type=Sample) if rows else None


@_transaction(write=False)
def failure_groups(job: Job, reason: Reason, counts: dict[Outcome, int]) -> list[FailureGroup]:
    """`counts` has the job's own figures for the outcomes that have this reason."""
    rows = job._db.execute("SELECT seq FROM result WHERE reason = :reason", reason=reason.value)
    read = random.Random(0).sample(rows, MOST_READ) if len(rows) > MOST_READ else rows
    by_host: dict[str, dict[str | None, list[int]]] = collections.defaultdict(dict)
    for seq, outcome, spec in _select(job, "seq, outcome, spec", sorted(seq for (seq,) in read)):
        by_host[outcome].setdefault(_host_in(spec), []).append(seq)
    found = []
    for outcome, count in counts.items():
        largest = sorted(by_host[outcome].items(), key=lambda host: -len(host[1]))
        seen = sum(len(seqs) for _, seqs in largest)
        each = max(1, EXAMPLES // max(1, len(largest)))
        hosts = [
            HostShare(host, round(count * len(seqs) / seen), _examples(job, seqs[:each]))
            for host, seqs in largest[:HOSTS]
        ]
        found.append(
            FailureGroup(outcome, reason, count, hosts, len(largest) > HOSTS, seen != count)
        )
    return found


@attrs.frozen
class ChangedPage:
    url: str
    lines: Sequence[str]  # the first of its diff
    more_lines: int


@_transaction(write=False)
def pages_with(job: Job, change: Change, most: int) -> list[ChangedPage]:
    """The first few with this `change`, in the order of their URLs."""
    pages: list[ChangedPage] = []
    after = 0
    # LIKE finds them without decoding every record. An item can match it too.
    while len(pages) < most and (
        rows := job._db.execute(
            f"SELECT seq, spec, record FROM result WHERE seq > greatest(:after, {PASS_START}) "
            "AND record LIKE :pattern ORDER BY seq LIMIT :most",
            after=after,
            pattern=f'%"change":"{change}"%',
            most=most - len(pages),
        )
    ):
        after = rows[-1][0]
        for _, spec, record in rows:
            own, diff = codec.change_in(record)
            if own is change:
                url, lines = msgspec.json.decode(spec, type=_TaskUrl).url, (diff or "").splitlines()
                pages.append(ChangedPage(url, lines[:DIFF_LINES], max(0, len(lines) - DIFF_LINES)))
    return sorted(pages, key=lambda page: page.url)


def _select(job: Job, columns: str, seqs: Sequence[int]) -> Iterator[tuple[int, str, str]]:
    for start in range(0, len(seqs), _CHUNK):
        listed = ", ".join(map(str, seqs[start : start + _CHUNK]))
        yield from job._db.execute(
            f"SELECT {columns} FROM result WHERE seq IN ({listed}) ORDER BY seq"
        )


def _host_in(spec: str) -> str | None:
    url = msgspec.json.decode(spec, type=_TaskUrl).url
    return host_of(url) or None if url.startswith(("http://", "https://")) else None


def _examples(job: Job, seqs: Sequence[int]) -> list[Example]:
    decode = msgspec.json.decode
    return [
        Example(decode(spec, type=_TaskUrl).url, decode(record, type=_RecordError).error or "")
        for _, spec, record in _select(job, "seq, spec, record", seqs)
    ]

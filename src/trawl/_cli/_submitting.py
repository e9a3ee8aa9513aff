"""--submit, and what it did in words."""

import functools
import shlex
from collections.abc import Collection, Mapping, Sequence

import trio

from trawl._api.submissions import submit
from trawl._cli._summary import count
from trawl._cli._terminal import say, showing_the_log
from trawl._content.text import printable
from trawl._model.errors import Reason


def submit_and_tell(
    sources: Sequence[str], options: Mapping[str, object], retry: Collection[Reason] | None = None
) -> None:
    with showing_the_log():
        done = trio.run(functools.partial(submit, sources, options, retry=retry))
    known = f", and left out {count(done.duplicates, 'duplicate')}" if done.duplicates else ""
    say(f"Queued {count(done.queued, 'URL')}{known}. The job has {done.pending:,} pending.")
    if done.left_to_workers:
        say(f"Not stored, since each worker has its own: {', '.join(done.left_to_workers)}.")
    say(f"On each machine, run: trawl worker {printable(shlex.quote(done.job))}")

"""Small answers about a large job, for `status` and the report."""

import msgspec

from trawl._model.sample import Sample
from trawl._store.job import Job, _transaction
from trawl._store.samples import step_of


@_transaction(write=False)
def sample_before(job: Job, later: Sample, seconds: float) -> Sample | None:
    """The latest sample of the same run that is older by at least so many seconds."""
    rows = job._db.execute(
        "SELECT data FROM sample WHERE worker = :worker AND step < :step "
        "ORDER BY step DESC LIMIT 1",
        worker=later.worker,
        step=step_of(later.elapsed - seconds),
    )
    return msgspec.json.decode(rows[0][0], type=Sample) if rows else None

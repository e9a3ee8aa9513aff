"""Statistics for machines. The keys are public, so they are only ever added to."""

import attrs

from trawl._model.statistics import BILLED, CrawlStatistics, JobStatistics


def job_fields(job: JobStatistics) -> dict[str, object]:
    by_count = sorted(job.endings.items(), key=lambda ending: -ending[1])
    return {
        "done": job.done,
        "pending": job.pending,
        "outcomes": dict(job.outcomes),
        "reasons": [
            {"outcome": outcome, "reason": reason, "count": count}
            for (outcome, reason), count in by_count
            if reason and count
        ],
        "billed_calls": job.tally.get(BILLED, 0),
    }


def run_fields(crawl: CrawlStatistics) -> dict[str, object]:
    done, pool = crawl.done - crawl.done_before, crawl.renderer.pool
    return {
        "done": done,
        "elapsed": round(crawl.elapsed, 3),
        "rate": round(done / crawl.elapsed, 3) if crawl.elapsed else 0.0,
        "retries": crawl.retries,
        "duplicates": crawl.duplicates,
        "billed_calls": crawl.renderer.billed_calls,
        "free_calls": crawl.renderer.free_calls,
        "pool": pool and attrs.asdict(pool),
    }

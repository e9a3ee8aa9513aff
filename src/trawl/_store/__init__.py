"""The job: a crawl's stored state."""

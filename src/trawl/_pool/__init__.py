"""A pool of anything, with a hard ceiling, leases and recycling."""

from trawl._pool.pool import Pool, open_pool

__all__ = ["Pool", "open_pool"]

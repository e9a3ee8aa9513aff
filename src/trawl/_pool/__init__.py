"""A pool of anything."""

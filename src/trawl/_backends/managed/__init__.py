"""The managed backend: the Crawlbase API."""

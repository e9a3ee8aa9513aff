"""`trawl serve`: Firecrawl's v2 API. Only `settings` can be imported without the extra."""

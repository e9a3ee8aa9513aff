"""URL lists, as people save them."""

from trawl._inputs.sources import check_sources, read_sources

__all__ = ["check_sources", "read_sources"]

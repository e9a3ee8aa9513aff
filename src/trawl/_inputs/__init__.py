"""URL lists, as people save them."""

"""Sessions, and how many of them run at once."""

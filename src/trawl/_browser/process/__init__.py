"""Browser processes and their contexts."""

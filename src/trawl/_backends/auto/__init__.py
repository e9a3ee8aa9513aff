"""The auto backend."""

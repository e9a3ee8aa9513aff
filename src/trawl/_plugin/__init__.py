"""Plugins: what their authors write, and how they are found."""

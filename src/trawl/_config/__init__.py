"""Settings, and their parsing."""

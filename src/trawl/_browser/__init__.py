"""Chromium: processes, sessions, tabs, navigation and readiness."""

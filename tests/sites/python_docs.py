"""Python's documentation, as Debian's python3-doc installs it."""

from pathlib import Path

from tests.sites.folder import open_folder

DOCS = Path("/usr/share/doc/python3/html")


def open_python_docs():
    """An async context manager that yields the base URL."""
    if not (DOCS / "index.html").is_file():
        raise RuntimeError(f"{DOCS} is missing. Run tests/setup.sh.")
    return open_folder(DOCS)

"""Python's documentation, as Debian's python3-doc installs it."""

import mimetypes
from pathlib import Path
from urllib.parse import unquote

from trawl.testing._server import Reply, serve

DOCS = Path("/usr/share/doc/python3/html")


def open_python_docs():
    """An async context manager that yields the base URL."""
    if not (DOCS / "index.html").is_file():
        raise RuntimeError(f"{DOCS} is missing. Run tests/setup.sh.")
    return serve(_answer)


async def _answer(incoming):
    # The name is checked, not where it leads: the site's jQuery is a link to another package.
    parts = unquote(incoming.path).split("/")
    file = DOCS.joinpath(*parts)
    if file.is_dir():
        file /= "index.html"
    if ".." in parts or not file.is_file():
        return Reply("<title>Not found</title>", 404)
    content_type, _ = mimetypes.guess_type(file)
    return Reply(file.read_bytes(), content_type=content_type or "application/octet-stream")

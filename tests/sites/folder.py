"""A folder of files as a site."""

import functools
import mimetypes
from urllib.parse import unquote

from trawl.testing._server import Reply, serve


def open_folder(folder):
    """An async context manager that yields the base URL."""
    return serve(functools.partial(answer_from, folder))


async def answer_from(folder, incoming):
    # The name is checked, not where it leads: Debian's jQuery is a link to another package.
    parts = unquote(incoming.path).split("/")
    file = folder.joinpath(*parts)
    if file.is_dir():
        file /= "index.html"
    if ".." in parts or not file.is_file():
        return Reply("<title>Not found</title>", 404)
    content_type, _ = mimetypes.guess_type(file)
    return Reply(file.read_bytes(), content_type=content_type or "application/octet-stream")

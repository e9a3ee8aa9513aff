"""What a browser does with a POST."""

from collections.abc import Iterable, Mapping

from trawl._model.page import Redirect
from trawl._model.request import Request, headers_for

FORM = "application/x-www-form-urlencoded"


def content_type(request: Request) -> str:
    return request.headers.get("content-type", FORM)


def is_still_posted(request: Request, hops: Iterable[Redirect]) -> bool:
    """Any redirect but 307 and 308 turns a POST into a GET."""
    return request.method == "POST" and all(hop.status in (307, 308) for hop in hops)


def headers_to(url: str, request: Request, *, posted: bool) -> Mapping[str, str]:
    """The request's headers for `url`. The type of its body goes where the body goes."""
    headers = headers_for(request, url)
    if request.method != "POST":
        return headers
    others = {name: value for name, value in headers.items() if name != "content-type"}
    return {**others, "content-type": content_type(request)} if posted else others

"""Which cookies pass between the pages of a session.

A link such as `/language/fi` sets a cookie that would change every later page. So a page that a
crawl found by itself is *isolated*: its cookies last only for its own redirects and calls.
"""

import re

from trawl._model.request import Request, has_credentials

# Without one of these, each page would have to pass a bot check again.
_CLEARANCE = re.compile(
    r"_*cf_|datadome|_abck|bm_|ak_bmsc|_px|incap_ses|visid_incap|reese84|aws-waf-token|__ddg"
    r"|sucuri_|.*anubis"
)
_PREFERENCE = re.compile(
    r"lang|locale|i18n|lng|culture|currency|country|region|theme|(?<![a-z])hl(?![a-z])", re.I
)


def passes_on_cookie(request: Request, name: str) -> bool:
    """Whether later pages get a cookie that this one sets. Any but a preference may be a login."""
    if not request._is_isolated:
        return True
    if has_credentials(request):
        return not _PREFERENCE.search(name)
    return bool(_CLEARANCE.match(name))


def inherits_cookie(request: Request, name: str) -> bool:
    """A URL that looks like a switch gets no session id, as the server may keep the choice."""
    if not request._is_isolated or has_credentials(request):
        return True
    is_switch = _PREFERENCE.search(request.url.split("/", 3)[3])
    return not is_switch or bool(_CLEARANCE.match(name))

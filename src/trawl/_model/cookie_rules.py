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
_LOGIN = re.compile(r"sess|sid|auth|token|csrf|xsrf|jwt|log(?:ged)?[-_]?in|remember", re.I)
# `/language/fi`, `/setlocale?to=fi`, `?currency=eur` and `/region/fi`, but not `/region/alps`.
_SWITCH = re.compile(
    r"(?<![a-z])(?:(?:set|switch|change|select)[-_]?(?:lang|locale|culture|curr|country|region|theme)"
    r"|(?:lang|language|locale|i18n|lng|hl|culture|currency)[/=?]|switch\?"
    r"|(?:lang|language|locale|country|region)[-_/=][a-z]{2}(?![a-z])|theme[/=](?:dark|light))",
    re.I,
)


def passes_on_cookie(request: Request, name: str) -> bool:
    """Whether later pages get a cookie that this one sets."""
    if not request._is_isolated:
        return True
    if _CLEARANCE.match(name):
        return True
    if not has_credentials(request) or _PREFERENCE.search(name):
        return False
    # A login that is renewed must not be lost, and its cookie may have any name.
    return not _is_a_switch(request) or bool(_LOGIN.search(name))


def inherits_cookie(request: Request, name: str) -> bool:
    """A switch gets no session id, as the server may keep the choice."""
    if not request._is_isolated or has_credentials(request):
        return True
    return not _is_a_switch(request) or bool(_CLEARANCE.match(name))


def _is_a_switch(request: Request) -> bool:
    return bool(_SWITCH.search(request.url.split("/", 3)[3]))

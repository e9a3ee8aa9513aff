"""The wire format of Crawlbase's Crawling API. No I/O.

It follows the published material. Where that contradicts itself, every reading is accepted.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import quote, unquote, urlencode

import attrs

from trawl._backends import refuse_defaults, refuse_flags
from trawl._config.settings import Device, RendererSettings
from trawl._content import css, media, urls
from trawl._content.selectors import is_xpath
from trawl._content.text import printable, shorten
from trawl._model.errors import AccountError, ConfigError, Reason, RenderError, UnsupportedRequest
from trawl._model.headers import Headers, retry_after
from trawl._model.page import Page, Redirect
from trawl._model.page_options import Action, Capability, Click, Scroll, Wait, WaitUntil
from trawl._model.request import Request, content_type, headers_to
from trawl._model.version import USER_AGENT
from trawl._net.cookies import SessionCookies
from trawl._net.dialer import refuse_guard_flags

SELECTOR_WAIT = 2.0  # the API cannot wait for a selector, only for a time
LONGEST_WAIT = 60.0
LONGEST_SCROLL = 60
# The API scrolls for a time. This makes a default Scroll the 8 s that are billed as one call.
SECONDS_A_SCROLL = 8 / Scroll().limit


ENDPOINT = "https://api.crawlbase.com/"

_WITH_A_BROWSER = frozenset(map(Capability, ["scripts", "click", "scroll", "wait", "screenshot"]))
_NOTHING_TO_CLICK = 595
_NEEDS_SCRIPTS = 207
_DELIVERED = (200, _NEEDS_SCRIPTS)
_REDIRECTS = (301, 302, 303, 307, 308)
_PASSED_ON = (404, 410, 451)  # the site's status, given as the verdict
_BILLED = (200, 201, 301, 302, 303, 307, 308, 404, 410)
_BLOCKED = (503, 525, 576, 705)
_UNREACHABLE = (521, 522, 523)
_IMPLIED_STATUS = {702: 429, 704: 500}
_NO_ANSWER = {
    0: (Reason.TIMEOUT, "got no answer from the site"),
    422: (Reason.INVALID_URL, "cannot read this URL"),
    515: (Reason.DNS, "found no address for the site"),
    521: (Reason.CONNECT, "found the site down"),
    522: (Reason.TIMEOUT, "timed out connecting to the site"),
    523: (Reason.CONNECT, "cannot reach the site from the country that it tried"),
    599: (Reason.CONNECT, "had a fault of its own"),
}
_REFUSALS = {
    401: "Crawlbase does not know the token in {}; copy it again from your dashboard.",
    402: "The Crawlbase account behind {} has no credit left; add some, then run this again.",
    403: "Crawlbase refuses the token in {}: it is of the other kind, the plan lacks an option "
    "that was asked for, or the account is blocked. Check your dashboard.",
}


@attrs.frozen
class Token:
    """One of the account's tokens. Its secret never shows in a repr, an error or a page."""

    variable: str
    secret: str = attrs.field(repr=False)
    renders: bool

    def redact(self, text: str) -> str:
        return text.replace(self.secret, "[token]")


@attrs.frozen
class Account:
    """The API's address, and which token serves which request. The two may be the same."""

    endpoint: str
    for_pages: Token
    for_files: Token

    def capabilities(self, *, send_cookies: bool) -> frozenset[Capability]:
        has = {Capability.PLAIN, *(_WITH_A_BROWSER if self.for_pages.renders else ())}
        if not self.for_files.renders:
            has.add(Capability.POST)
        if send_cookies:
            has.add(Capability.LOGIN)
        return frozenset(has)

    def token_for(self, request: Request) -> Token:
        return self.for_files if request.plain or request.method == "POST" else self.for_pages


def account_in(environ: Mapping[str, str]) -> Account:
    tokens = [
        Token(variable, secret, renders)
        for variable, renders in (("CRAWLBASE_JS_TOKEN", True), ("CRAWLBASE_TOKEN", False))
        if (secret := environ.get(variable, "").strip())
    ]
    if not tokens:
        raise ConfigError(
            "The managed backend needs a Crawlbase token. Set CRAWLBASE_JS_TOKEN, "
            "or CRAWLBASE_TOKEN for pages that need no JavaScript."
        )
    for token in tokens:
        if not token.secret.isascii() or quote(token.secret, safe="") != token.secret:
            raise ConfigError(f"{token.variable} holds more than a token; look for stray quotes.")
    return Account(_endpoint(environ.get("TRAWL_CRAWLBASE_URL") or ENDPOINT), tokens[0], tokens[-1])


def _endpoint(text: str) -> str:
    with suppress(urls.InvalidURL):
        url = urls.normalize(text)
        if not set(url) & set("@?#"):
            return url
    raise ConfigError(f"TRAWL_CRAWLBASE_URL must be a URL with no query, such as {ENDPOINT}")


def refuse_settings(settings: RendererSettings, account: Account) -> None:
    token = account.for_pages
    refuse_flags(settings, "managed", "viewport", "locale", "timezone", "block")
    refuse_guard_flags(settings, "the managed API")
    if settings.backend == "managed":  # under auto, these are for the other backends
        refuse_flags(settings, "managed", "proxy", "headed")
    if settings.insecure:
        raise ConfigError("Crawlbase checks certificates itself; drop --insecure.")
    if settings.max_redirects != RendererSettings().max_redirects:
        raise ConfigError("Crawlbase follows redirects itself; drop --max-redirects.")
    if settings.images and not token.renders:
        raise ConfigError("--images needs Crawlbase's browser; set CRAWLBASE_JS_TOKEN.")
    has = account.capabilities(send_cookies=settings.send_cookies)
    refuse_options(refuse_defaults(settings, has), token)


def refuse_options(request: Request, token: Token) -> None:
    waits = not request.plain and (request.wait or request.wait_for)
    if request.method == "POST" and (waits or request.actions or request.screenshot):
        raise UnsupportedRequest(
            "Crawlbase relays a POST without its browser, so with no wait, action or screenshot. "
            "Leave those out, or use --backend local."
        )
    if waits and not token.renders:
        raise UnsupportedRequest(
            "--wait and --wait-for need Crawlbase's browser; set CRAWLBASE_JS_TOKEN."
        )
    options_for(request.actions, request.wait_for)
    for name, value in request.headers.items():
        if "|" in name + value and name not in ("user-agent", "cookie"):
            raise UnsupportedRequest(
                f"Crawlbase cannot pass on the header {name}, which holds a '|'. "
                "Drop it, or use another backend."
            )


def options_for(actions: Sequence[Action], wait_for: str | None) -> dict[str, str]:
    """Actions as the API's options. Raises UnsupportedRequest for what it cannot express."""
    clicks = [action for action in actions if isinstance(action, Click)]
    scrolls = [action for action in actions if isinstance(action, Scroll)]
    waits = [action for action in actions if isinstance(action, Wait)]
    if list(actions) != [*clicks, *scrolls[:1], *waits]:
        raise _unsupported_action("can only click, then scroll once, then wait, in that order")
    options = {}
    if clicks:
        options["css_click_selector"] = "|".join(map(_selector, clicks))
    if scrolls:
        seconds = min(math.ceil(scrolls[0].limit * SECONDS_A_SCROLL), LONGEST_SCROLL)
        options |= {"scroll": "true", "scroll_interval": str(seconds)}
    pause = sum(map(_seconds, waits))
    if pause > LONGEST_WAIT:
        raise _unsupported_action(f"cannot wait longer than {LONGEST_WAIT:g} s")
    if milliseconds := math.ceil(1000 * (pause + (SELECTOR_WAIT if wait_for else 0))):
        options["page_wait"] = str(milliseconds)
    return options


def call_url(endpoint: str, token: Token, request: Request, settings: RendererSettings) -> str:
    jar = SessionCookies(request.login if settings.send_cookies else None)
    headers = dict(jar.added_to(headers_to(request.url, request, posted=False), request.url))
    agent = settings.user_agent or (settings.device or Device.DESKTOP).user_agent(USER_AGENT)
    options = {
        "token": token.secret,
        "url": request.url,
        "get_headers": "true",
        "country": settings.country,
        "user_agent": headers.pop("user-agent", None) or agent,
        "device": settings.device,
        "post_content_type": content_type(request) if request.method == "POST" else None,
        "cookies": headers.pop("cookie", None),
        "request_headers": "|".join(f"{name}:{value}" for name, value in headers.items()),
    }
    if token.renders and not request.plain:
        options |= options_for(request.actions, request.wait_for)
        if request.wait_for or request.wait in (None, WaitUntil.SETTLED):
            options["ajax_wait"] = "true"
        if request.screenshot:
            options["screenshot"] = "true"
    given = {name: value for name, value in options.items() if value}
    return f"{endpoint}?{urlencode(given, quote_via=quote, errors='surrogateescape')}"


@attrs.frozen
class ApiResponse:
    """The head of the API's response. `verdict` is its cb_status, and `original` the site's."""

    api_status: int
    headers: Headers

    @property
    def is_api_error(self) -> bool:
        """Whether this is the API's own error, with no report on the site."""
        names = ("cb_status", "pc_status", "original_status")
        return all(self._number(name) is None for name in names)

    @property
    def verdict(self) -> int:
        named = (self._number("cb_status"), self._number("pc_status"))
        return next((number for number in named if number is not None), self.api_status)

    @property
    def original(self) -> int | None:
        """What the URL that was asked for answered. Failures carry made-up values, such as 0."""
        status = self._number("original_status")
        return status if status is not None and 200 <= status <= 999 else None

    @property
    def redirected(self) -> bool:
        """If so, the verdict is all that is known of the final page's status."""
        return self.original in _REDIRECTS

    @property
    def needs_scripts(self) -> bool:
        return not self.is_api_error and self.verdict == _NEEDS_SCRIPTS

    @property
    def throttled(self) -> bool:
        """Whether the plan's rate limit refused the call. A site's 429 does not count."""
        return self.api_status == 429 and self.original is None

    @property
    def billed(self) -> bool:
        return (
            not self.is_api_error
            and self.verdict in _DELIVERED
            and (self.original or 200) in _BILLED
        )

    def _number(self, name: str) -> int | None:
        value = self.headers.get(name, "")
        return int(value) if value.isdecimal() and len(value) <= 4 else None


def page_of(response: ApiResponse, body: bytes, request: Request, token: Token) -> Page:
    """Raises RenderError if the response holds no page, and AccountError for a refused token."""
    # An error page may quote the query that it was asked.
    body = body.replace(token.secret.encode(), b"[token]")
    if response.api_status in _REFUSALS and response.original is None:
        raise AccountError(_REFUSALS[response.api_status].format(token.variable))
    if response.is_api_error:
        raise _api_error(response.api_status, body)
    if response.verdict == _NOTHING_TO_CLICK:
        clicks = [action for action in request.actions if isinstance(action, Click)]
        named = " or ".join(repr(click.selector) for click in clicks if not click.optional)
        raise RenderError(Reason.TIMEOUT, f"Crawlbase found no {named or 'element'} to click.")
    headers = {name: token.redact(value) for name, value in _site_headers(response.headers)}
    final_url = _final_url(token.redact(response.headers.get("url", "")), request.url, response)
    if response.verdict in _PASSED_ON:
        status = response.verdict
    elif response.verdict not in _DELIVERED:
        status, body = _status_behind_failure(response, headers), b""
    elif not response.redirected:
        status = response.original or 200
    elif final_url != request.url or _redirected_to_itself(request.url, headers, body):
        status = 200
    else:
        message = f"Crawlbase did not follow the page's {response.original} redirect to its end."
        raise RenderError(Reason.REDIRECT_LOOP, message)
    if response.redirected and "location" in headers:
        headers = {}  # they are the redirect's, and say nothing about the page
    if body and "content-type" in response.headers:
        headers.setdefault("content-type", response.headers["content-type"])
    # A browser's DOM comes as UTF-8, whatever its meta tag and the site's header still claim.
    rendered = token.renders and media.is_html(media.declared_type(headers.get("content-type", "")))
    return Page(
        url=request.url,
        final_url=final_url,
        status=status,
        headers=headers,
        body=body,
        encoding="utf-8" if rendered and _is_utf8(body) else None,
        redirects=(Redirect(request.url, response.original or 0),) if response.redirected else (),
        backend="managed",
    )


def _redirected_to_itself(url: str, headers: Mapping[str, str], body: bytes) -> bool:
    """Whether a redirect led to a page at its own URL, as after a POST or to set a cookie."""
    try:
        target = urls.normalize(headers.get("location", url), url)
    except urls.InvalidURL:
        return False
    return bool(body) and target.partition("#")[0] == url.partition("#")[0]


def _api_error(api_status: int, body: bytes) -> RenderError:
    said = shorten(printable(body[:1000].decode("utf-8", "replace")).strip(), 200)
    if api_status in (400, 414, 422):
        message = (
            f"Crawlbase rejected the request (HTTP {api_status}): {said or 'no reason given.'}"
        )
        return RenderError(Reason.INVALID_URL, message)
    if api_status < 499:
        message = f"The API answered HTTP {api_status} with no verdict. Check TRAWL_CRAWLBASE_URL."
        return RenderError(Reason.CONNECT, message)
    # Not even its 504 is a timeout, which would be mistaken for the site's silence.
    return RenderError(Reason.CONNECT, f"Crawlbase itself failed (HTTP {api_status}).")


def _status_behind_failure(response: ApiResponse, headers: Mapping[str, str]) -> int:
    """The site's own status, if that explains why there is no body. Otherwise, raises."""
    verdict, status = response.verdict, None if response.redirected else response.original
    if verdict in _NO_ANSWER:
        reason, what = _NO_ANSWER[verdict]
    elif verdict in _BLOCKED and status not in (403, 429):
        # With any other status, a block would look like a good page or an outage.
        message = f"The site blocked Crawlbase, or sent it a challenge (cb_status {verdict})."
        pause = retry_after(headers)
        raise RenderError(Reason.CHALLENGE, message, status=status, retry_after=pause)
    elif status is not None and (status in (403, 429) or 500 <= status <= 599):
        return status
    elif verdict in _IMPLIED_STATUS:
        return _IMPLIED_STATUS[verdict]
    elif status is not None and (400 <= status <= 499 or status in (204, 205)):
        return status
    else:
        reason, what = Reason.CONNECT, "could not fetch the page"
    unreachable = verdict in _UNREACHABLE
    error = RenderError(reason, f"Crawlbase {what} (cb_status {verdict}).", unreachable=unreachable)
    if response.redirected:  # so the host that was asked is up, and has seen the request
        error.unreachable = error.unsent = False
    raise error


def _site_headers(headers: Headers) -> Iterator[tuple[str, str]]:
    for field, value in headers.items():
        name = field.replace("_", "-")
        if name == "original-headers":
            yield from _fields_in_json(value)
        elif name.startswith("original-") and name != "original-status":
            yield name.removeprefix("original-").removeprefix("header-"), value


def _fields_in_json(text: str) -> list[tuple[str, str]]:
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(text), dict):
            return [
                (printable(name).lower(), printable(str(value))) for name, value in fields.items()
            ]
    return []


def _final_url(reported: str, asked: str, response: ApiResponse) -> str:
    address, mark, route = asked.partition("#")
    for text in (reported, unquote(reported)):
        with suppress(urls.InvalidURL):
            url, _ = urls.split_credentials(urls.normalize(text))
            # As in a browser, a route outlives a redirect that names no fragment of its own.
            keeps_route = url == address or (response.redirected and "#" not in url)
            return url + mark + route if keeps_route else url
    return asked


def _is_utf8(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return True


def _selector(click: Click) -> str:
    if is_xpath(click.selector) or css.parse(click.selector).marks:
        raise _unsupported_action(f"cannot click {click.selector!r}, which is not standard CSS")
    if "|" in click.selector:
        raise _unsupported_action(f"cannot click {click.selector!r}, which holds a '|'")
    return click.selector + ",body" * click.optional


def _seconds(wait: Wait) -> float:
    if isinstance(wait.until, str):
        raise _unsupported_action(
            f"cannot wait for {wait.until!r} between actions, only for a time"
        )
    return wait.until


def _unsupported_action(why: str) -> UnsupportedRequest:
    return UnsupportedRequest(f"Crawlbase {why}. Change the actions, or use --backend local.")

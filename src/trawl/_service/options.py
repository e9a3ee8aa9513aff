"""A request's options in trawl's own terms. What cannot be honoured is refused here. No I/O."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import attrs

from trawl._api.mapping import SitemapUse
from trawl._api.scopes import SiteScope
from trawl._api.scraper import Scraper
from trawl._content import css
from trawl._content.selectors import InvalidSelector, is_xpath
from trawl._content.text import shorten
from trawl._content.urls import without_credentials
from trawl._model import page_options as page
from trawl._model import parsing
from trawl._model.errors import ConfigError, RenderError
from trawl._model.headers import Headers
from trawl._model.renderer import DEFAULT_TIMEOUT
from trawl._model.request import Request, normalized
from trawl._model.visitor import Picture, Screen, Visitor
from trawl._service import schema, settings
from trawl._service.errors import ApiError, bad_request, over_limit, unsupported
from trawl._service.patterns import check_sizes, url_filter

SOURCE_URL = "sourceURL"  # in a record's data: the URL as the caller wrote it, if that differs

_SCROLL = """{{
  const selector = {selector};
  let box = selector ? document.querySelector(selector) : null;
  if (selector && !box) throw new Error(`Nothing matches ${{selector}}, to scroll.`);
  // As a wheel over it would, this moves the nearest box that scrolls.
  const scrolls = (one) => one.scrollHeight > one.clientHeight &&
    /auto|scroll|hidden/.test(getComputedStyle(one).overflowY);
  while (box && !scrolls(box)) box = box.parentElement;
  if (!box || box === document.documentElement) box = window;
  box.scrollBy({{ top: {sign} * (box.clientHeight ?? innerHeight), behavior: "instant" }});
}}"""
_NEEDS_A_BROWSER = "Leave it out, or start the service with --backend local."


@attrs.frozen
class PagePlan:
    """How each page of a request is loaded."""

    options: page.PageOptions
    headers: Headers
    visitor: Visitor
    timeout: float

    def listed(self, url: str) -> Request:
        """The request for one of the caller's URLs, without `options`."""
        return request_for(url, self.headers)


@attrs.frozen
class JobPlan:
    """What a crawl or a batch runs with."""

    page: PagePlan
    settings: dict[str, object]  # of trawl's own crawl
    scope: SiteScope
    limit: int | None = None  # of a crawl's documents and errors
    drops_copies: bool = False


def request_for(url: str, headers: Headers | None = None) -> Request:
    if len(url) > settings.MAX_URL_LENGTH:
        raise over_limit("A URL", settings.MAX_URL_LENGTH, "characters")
    source = without_credentials(url)
    try:
        request = normalized(Request(url, headers=headers or {}))
    except RenderError as error:
        message = f"The url {shorten(source, 200)!r} is refused. {error}"
        raise ApiError(400, error.reason.value, message) from None
    if source == request.url or "@" in url:
        return request
    return attrs.evolve(request, data={SOURCE_URL: source})


def plan_page(given: schema.ScrapeOptions, scraper: Scraper) -> PagePlan:
    _check_formats(given)
    pauses = [a.milliseconds or 0 for a in given.actions if isinstance(a, schema.WaitAction)]
    waits = (given.wait_for + sum(pauses)) / 1000
    if len(given.actions) > settings.MAX_ACTIONS:
        raise over_limit("actions", settings.MAX_ACTIONS, "actions")
    if waits > settings.MAX_WAIT:
        raise over_limit("The sum of waitFor and wait actions", settings.MAX_WAIT * 1000, "ms")
    actions: list[page.Action] = [page.Wait(given.wait_for / 1000)] if given.wait_for else []
    for index, action in enumerate(given.actions):
        with _naming(f"actions[{index}]"):
            actions.append(_action(action))
    shots = [each for each in given.formats if isinstance(each, schema.ScreenshotOptions)]
    if len(shots) > 1:
        raise unsupported("two screenshots in formats", "Take the others with actions.")
    options = page.PageOptions(
        wait=page.WaitUntil.LOAD if given.fast_mode else None,
        actions=actions,
        screenshot="screenshot" in given.format_names,
    )
    picture = _picture(shots[0] if shots else schema.ScreenshotOptions())
    visitor = Visitor(screen=Screen(given.mobile, _window_size(given)), picture=picture)
    _check_backend(given, scraper)
    try:
        headers = parsing.convert(
            parsing.headers, given.headers, "Each entry of headers", secret=True
        )
    except ConfigError as error:
        raise bad_request(str(error)) from None
    usual = (scraper.config.crawl.timeout or DEFAULT_TIMEOUT) + waits
    return PagePlan(
        options, headers, visitor, seconds_of(given.timeout) if given.timeout else usual
    )


def plan_job(given: schema.CrawlRequest | schema.BatchRequest, scraper: Scraper) -> JobPlan:
    plan = plan_page(scrape_options_of(given), scraper)
    common = {"timeout": plan.timeout, "screenshot": plan.options.screenshot}
    acting = schema.ClickAction | schema.PressAction | schema.ScriptAction
    if any(isinstance(action, acting) for action in scrape_options_of(given).actions):
        common["retries"] = 0  # the site may have acted on the first attempt
    if isinstance(given, schema.BatchRequest):
        if len(given.urls) > settings.MAX_BATCH_URLS:
            raise over_limit("urls", settings.MAX_BATCH_URLS, "URLs")
        return JobPlan(plan, dict(common), SiteScope())
    check_limit(given.limit)
    if given.ignore_robots_txt and not scraper.config.crawl.ignore_robots:
        remedy = "Only the operator can, with `trawl serve --ignore-robots`."
        raise unsupported("ignoreRobotsTxt", remedy)
    scope = SiteScope(
        whole_host=given.crawl_entire_domain,
        subdomains=given.allow_subdomains,
        external_links=given.allow_external_links,
        wants=url_filter(given),
    )
    crawl = {
        "follow": "host" if given.crawl_entire_domain else "prefix",
        "sitemap": given.sitemap is not SitemapUse.SKIP,
        "depth": 0 if given.sitemap is SitemapUse.ONLY else given.max_discovery_depth,
        "ignore_param": ["*"] if given.ignore_query_parameters else [],
        "delay": given.delay,
        "max_url_length": settings.MAX_URL_LENGTH,
    }
    plan = attrs.evolve(plan, visitor=attrs.evolve(plan.visitor, returns=True))
    return JobPlan(plan, {**common, **crawl}, scope, given.limit, given.deduplicate_similar_urls)


def scrape_options_of(given: schema.CrawlRequest | schema.BatchRequest) -> schema.ScrapeOptions:
    return given.scrape_options if isinstance(given, schema.CrawlRequest) else given


def check_limit(limit: int) -> None:
    if limit > settings.MAX_PAGES:
        raise over_limit("limit", settings.MAX_PAGES, "pages")


def seconds_of(timeout: int) -> float:
    if timeout > settings.MAX_TIMEOUT * 1000:
        raise over_limit("timeout", settings.MAX_TIMEOUT * 1000, "ms")
    return timeout / 1000


def _check_formats(given: schema.ScrapeOptions) -> None:
    if not given.remove_base64_images:
        raise unsupported("removeBase64Images: false", "Ask for rawHtml, which has those images.")
    if not given.parsers:
        raise unsupported("an empty list of parsers", "It reads every PDF as text.")
    for name, selectors in ("includeTags", given.include_tags), ("excludeTags", given.exclude_tags):
        check_sizes(selectors, name)
        for selector in (*selectors, ", ".join(selectors)) if selectors else ():
            if is_xpath(selector):
                raise unsupported(f"XPath in {name}", "Give a CSS selector.")
            try:
                css.parse(selector)
            except InvalidSelector as error:
                raise bad_request(f"{name} is refused. {error}") from None


def _check_backend(given: schema.ScrapeOptions, scraper: Scraper) -> None:
    backend = scraper.config.renderer.backend
    used = {"mobile": given.mobile}
    if backend == "http":
        used["waitFor"], used["actions"] = given.wait_for > 0, bool(given.actions)
        used["screenshot"] = "screenshot" in given.format_names
    if backend != "local" and (name := next(filter(used.get, used), None)):
        raise unsupported(f"{name} on the {backend} backend", _NEEDS_A_BROWSER)


def _action(action: schema.ApiAction) -> page.Action:
    match action:
        case schema.WaitAction(milliseconds=int(milliseconds), selector=None):
            return page.Wait(milliseconds / 1000)
        case schema.WaitAction(milliseconds=None, selector=str(selector)):
            return page.Wait(selector)
        case schema.WaitAction():
            raise ConfigError("A wait takes either milliseconds or a selector.")
        case schema.ClickAction():
            return page.Click(action.selector)
        case schema.WriteAction():
            return page.TypeText(":focus", action.text)
        case schema.PressAction():
            return page.Press(action.key)
        case schema.ScrollAction():
            sign = -1 if action.direction == "up" else 1
            return page.Evaluate(_SCROLL.format(selector=json.dumps(action.selector), sign=sign))
        case schema.ScriptAction():
            return page.Evaluate(action.script)
        case schema.ScrapeAction():
            return page.TakeCopy("html")
        case schema.PdfAction():
            return page.TakeCopy("pdf")
        case schema.ScreenshotOptions():
            return page.TakeCopy(_picture(action))


def _picture(shot: schema.ScreenshotOptions) -> Picture:
    return Picture(shot.full_page, shot.quality)


def _window_size(given: schema.ScrapeOptions) -> tuple[int, int] | None:
    shots = (s for s in (*given.formats, *given.actions) if isinstance(s, schema.ScreenshotOptions))
    sizes = {(shot.viewport.width, shot.viewport.height) for shot in shots if shot.viewport}
    if len(sizes) > 1:
        raise unsupported("more than one viewport for a page", "Send a request for each.")
    return next(iter(sizes), None)


@contextmanager
def _naming(option: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise bad_request(f"{option} is refused. {error}") from None

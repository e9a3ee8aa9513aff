"""Every setting, declared once, and the `Config` that holds them all."""

import enum
import functools
import re
from collections.abc import Mapping
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Any, NamedTuple, Self

import attrs

from trawl._config import network
from trawl._config.files import storage_state_in
from trawl._config.network import Proxy, proxies
from trawl._config.option import changed, option, options_of, pick
from trawl._content import urls
from trawl._content.urls import Follow
from trawl._model import parsing
from trawl._model.credentials import Credentials, StorageState
from trawl._model.headers import Headers
from trawl._model.location import CLAIM_TIMEOUT, JobLocation, bodies_location, job_location
from trawl._model.page_options import (
    Action,
    Capability,
    Click,
    ClickAll,
    PageOptions,
    Paginate,
    Scroll,
    Wait,
    WaitUntil,
)
from trawl._model.request import Request, with_credentials
from trawl._model.task import Caps

_ADDRESS = re.compile(r"(?:\[(?P<v6>[\w:.]+)\]:|(?P<host>[\w.-]+):)?(?P<port>\d{1,5})", re.ASCII)
# These depend on the machine or are secret, so a shared job does not store them.
PER_WORKER = (
    *("concurrency", "browser", "cdp", "max_session_age", "max_session_uses", "max_memory"),
    *("managed_rate", "max_time", "header", "storage_state", "proxy"),
)


class Device(enum.StrEnum):
    """What a page is shown on. It sets the viewport and the user agent."""

    DESKTOP = "desktop"
    TABLET = "tablet"
    MOBILE = "mobile"

    @property
    def viewport(self) -> tuple[int, int]:
        return {"desktop": (1280, 720), "tablet": (820, 1180), "mobile": (390, 844)}[self]

    @property
    def is_handheld(self) -> bool:
        return self is not Device.DESKTOP

    def user_agent(self, on_desktop: str) -> str:
        """Sites know a tablet by "Android", and a phone by that and "Mobile"."""
        if not self.is_handheld:
            return on_desktop
        platform = "Linux; Android 10; K"
        start, _, rest = on_desktop.partition("(")
        if rest.startswith("compatible"):
            return f"{start}({platform}{'; Mobile' * (self is Device.MOBILE)}) ({rest}"
        products = rest.partition(")")[2]
        if self is Device.MOBILE:
            products = products.replace(" Safari/", " Mobile Safari/")
        return f"{start}({platform}){products}"


class LogFormat(enum.StrEnum):
    TEXT = "text"
    JSON = "json"


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _address(value: object) -> Address:
    match = _ADDRESS.fullmatch(str(value).strip())
    if not match or int(match["port"]) > 65535:
        raise ValueError("a port, or a host and a port, such as 9100 or 0.0.0.0:9100")
    return Address(match["v6"] or match["host"] or "127.0.0.1", int(match["port"]))


def _extraction_field(value: object) -> str:
    from trawl._model.extraction import Field

    Field.parse(parsing.text(value))
    return str(value)


def _parameter_name(value: object) -> str:
    if not re.fullmatch(r"[^\s=&?#,]+", name := parsing.text(value)):
        raise ValueError("the name of one query parameter, such as ref or 'sort_*'")
    return name


# fmt: off


@attrs.frozen(kw_only=True)
class PageSettings:
    """Defaults for each request. A request overrides the crawl's, which override the renderer's."""

    wait: WaitUntil | None = option(
        None, parsing.one_of(WaitUntil), "Pages", metavar="WHEN", shapes_records=True,
        help="When to read a page: settled (the default), domcontentloaded or load.")
    wait_for: str | None = option(
        None, parsing.selector, "Pages", metavar="CSS", shapes_records=True,
        help="After --wait, go on waiting until this selector matches on a 2xx page.")
    header: Headers = option(
        Headers(), parsing.headers, "Pages", metavar="'NAME: VALUE'", short="-H",
        repeatable=True, secret=True,
        help="Send this header to each listed URL's own site. Repeatable.")
    timeout: float | None = option(
        None, parsing.positive, "Pages", metavar="S",
        help="The deadline for one fetch. Default: 30, up to 300 for a list, and 120 on managed.")
    click: tuple[str, ...] = option(
        (), parsing.each(parsing.selector), "Pages", metavar="CSS", repeatable=True,
        shapes_records=True,
        help="Click this, on the pages that have it. Repeatable.")
    scroll: bool = option(
        False, parsing.switch, "Pages", shapes_records=True,
        help="Scroll until nothing new comes, 50 times at most, and keep every row that passes.")
    click_all: tuple[str, ...] = option(
        (), parsing.each(parsing.selector), "Pages", metavar="CSS", repeatable=True,
        shapes_records=True,
        help="Open every match, such as each part of an accordion. Repeatable.")
    paginate: str | None = option(
        None, parsing.selector, "Pages", metavar="CSS", shapes_records=True,
        help="Click this 'next' or 'load more' control to the end, and keep every page's rows.")
    pause: float = option(
        0.0, parsing.seconds, "Pages", metavar="S", shapes_records=True,
        help="Wait this much longer before reading a page.")
    capture: tuple[str, ...] = option(
        (), parsing.globs, "Pages", metavar="GLOB", repeatable=True, shapes_records=True,
        help="Keep the JSON that a page fetches from URLs like this. Repeatable.")
    screenshot: bool = option(
        False, parsing.switch, "Pages", shapes_records=True,
        help="Keep a picture of each whole page.")
    pdf: bool = option(
        False, parsing.switch, "Pages", shapes_records=True,
        help="Keep each page as a PDF.")
    storage_state: StorageState | None = option(
        None, storage_state_in, "Pages", metavar="FILE", secret=True,
        help="Start logged in, from Playwright's storage state, JSON cookies or a cookies.txt.")

    @functools.cached_property
    def page_options(self) -> PageOptions:
        clicks = [Click(selector, optional=True) for selector in self.click]
        actions: list[Action] = [
            *clicks, *[Scroll()] * self.scroll, *map(ClickAll, self.click_all),
            *([Paginate(self.paginate)] if self.paginate else []),
            *[Wait(self.pause)] * (self.pause > 0)]
        return PageOptions(
            wait=self.wait, wait_for=self.wait_for, actions=actions, capture=self.capture,
            screenshot=self.screenshot, pdf=self.pdf)

    @property
    def needs(self) -> frozenset[Capability]:
        return self.page_options.needs | ({Capability.LOGIN} if self.storage_state else set())


@attrs.frozen(kw_only=True)
class RendererSettings(PageSettings):
    backend: str = option(
        "local", parsing.text, "Backend", metavar="NAME",
        help="local (your own Chromium, the default), managed (the Crawlbase API), http (no "
        "scripts) or auto (the cheapest that gets each page right).")
    replay: JobLocation | None = option(
        None, job_location, "Backend", metavar="JOB", shapes_records=True,
        help="Take the pages from this kept job, with no browser and no network.")
    concurrency: int | None = option(
        None, parsing.whole(1), "Backend", metavar="N", short="-c",
        help="Pages at once. Default: fitted to the machine, and 20 on managed.")
    max_managed: int | None = option(
        None, parsing.whole(0), "Backend", metavar="N",
        help="The most billed Crawlbase calls, over all runs of a job or of a pass. auto makes "
        "none without it.")
    overflow_after: float | None = option(
        None, parsing.seconds, "Backend", metavar="S",
        help="On auto, send a page to managed once it has waited this long for a session.")
    managed_rate: float = option(
        20.0, parsing.positive, "Backend", metavar="N",
        help="Calls a second that your Crawlbase plan allows. Default: 20.")
    country: str | None = option(
        None, parsing.country, "Backend", metavar="CC", shapes_records=True,
        help="Fetch from this country (managed only).")
    send_cookies: bool = option(
        False, parsing.switch, "Backend",
        help="Let a login's cookies go to the managed API. On auto, also passwords and headers.")
    device: Device | None = option(
        None, parsing.one_of(Device), "Pages", metavar="NAME", shapes_records=True,
        help="Show pages as on a desktop (the default), a tablet or a mobile.")
    viewport: parsing.Viewport | None = option(
        None, parsing.viewport, "Pages", metavar="WxH", shapes_records=True,
        help="The window's size. Default: the device's, 1280x720 on a desktop.")
    locale: str | None = option(
        None, parsing.locale, "Pages", metavar="TAG", shapes_records=True,
        help="The browser's language, such as de-DE.")
    timezone: str | None = option(
        None, parsing.timezone, "Pages", metavar="ZONE", shapes_records=True,
        help="The browser's time zone, such as Europe/Berlin.")
    block: tuple[network.Rule, ...] = option(
        (), parsing.each(network.rule), "Pages", metavar="X", repeatable=True,
        shapes_records=True,
        help="Keep pages from loading a resource type (image, media, font, stylesheet, script, "
        "xhr, frame), URLs like a glob, or the hosts in a file. Repeatable.")
    user_agent: str | None = option(
        None, parsing.header_value, "Pages", metavar="TEXT", shapes_records=True,
        help="Replace the user agent, which otherwise names trawl.")
    images: bool = option(
        False, parsing.switch, "Pages", shapes_records=True,
        help="Load images.")
    insecure: bool = option(
        False, parsing.switch, "Pages",
        help="Accept any TLS certificate.")
    proxy: tuple[Proxy, ...] = option(
        (), proxies, "Network", metavar="URL|FILE", repeatable=True, secret=True,
        help="Go through this http, https or socks5 proxy, or those in a file: one for each "
        "session. Repeatable.")
    public_only: bool = option(
        False, parsing.switch, "Network", shapes_records=True,
        help="Refuse private addresses even for the URLs that are listed.")
    deny_net: tuple[IPv4Network | IPv6Network, ...] = option(
        (), parsing.each(parsing.network), "Network", metavar="CIDR", repeatable=True,
        shapes_records=True,
        help="Never connect to these addresses. Repeatable.")
    browser: Path | None = option(
        None, parsing.path, "Browser", metavar="PATH",
        help="The browser to launch. Default: the headless shell, else Chromium or Chrome.")
    headed: bool = option(
        False, parsing.switch, "Browser",
        help="Show the browser's window. It needs a full Chromium or Chrome.")
    cdp: str | None = option(
        None, parsing.devtools_url, "Browser", metavar="URL", secret=True,
        help="Use the running browser at this ws:// or http:// DevTools address.")
    max_session_age: float = option(
        1800.0, parsing.seconds, "Browser", metavar="S",
        help="Replace a session, and so its cookies, at this age. Default: 1800.")
    max_session_uses: int = option(
        1000, parsing.whole(1), "Browser", metavar="N",
        help="Replace a session after this many pages; 1 isolates every page. Default: 1000.")
    max_memory: int | None = option(
        None, parsing.size, "Browser", metavar="SIZE",
        help="Memory for trawl and its browsers. Default: the container's or the machine's.")
    max_body_size: int = option(
        64 * 2**20, parsing.size, "Limits", metavar="SIZE",
        help="The largest body, after inflating or rendering. Default: 64MB.")
    max_redirects: int = option(
        19, parsing.whole(0), "Limits", metavar="N",
        help="Redirects for one URL. Default: 19, which is also Chromium's own limit.")


@attrs.frozen(kw_only=True, slots=False)  # with slots, no class could have it as a second base
class ContentSettings:
    """What is wanted of the pages. The outputs write that, and a comparison judges by it."""

    select: str | None = option(
        None, parsing.css_or_xpath, "Output", metavar="SELECTOR",
        help="Make markdown and text of these parts of a page only, such as main, and look for "
        "changes only there.")
    main_content: bool = option(
        False, parsing.switch, "Output",
        help="Keep only what a page is about, without its navigation, adverts and footer.")
    changed_only: bool = option(
        False, parsing.switch, "Changes",
        help="Write only the pages that are new, changed or gone.")


@attrs.frozen(kw_only=True)
class CrawlSettings(PageSettings, ContentSettings):
    job: JobLocation | None = option(
        None, job_location, "Output", metavar="PATH|URL",
        help="Keep the crawl's state in this file, or share it among workers in "
        "postgresql://host/database#name. The same command then resumes it.")
    bodies: str | None = option(
        None, bodies_location, "Output", metavar="DIR|URL", shapes_records=True,
        help="Keep the pages' bodies in this folder, or in s3://bucket/prefix, and not in the job.")
    follow: Follow | None = option(
        None, parsing.one_of(Follow), "Links", metavar="SCOPE", shapes_records=True,
        help="Follow links within each listed URL's prefix, host or site.")
    sitemap: bool = option(
        False, parsing.switch, "Links", shapes_records=True,
        help="Also crawl what each listed site's sitemaps name.")
    depth: int | None = option(
        None, parsing.whole(0), "Links", metavar="N", shapes_records=True,
        help="Go at most this many links away from a listed URL.")
    include: tuple[str, ...] = option(
        (), parsing.globs, "Links", metavar="GLOB", repeatable=True, shapes_records=True,
        help="Follow only links like this, such as '/docs/*'. Repeatable.")
    exclude: tuple[str, ...] = option(
        (), parsing.globs, "Links", metavar="GLOB", repeatable=True, shapes_records=True,
        help="Follow no link like this, such as '*.zip'. Repeatable.")
    ignore_param: tuple[str, ...] = option(
        (), parsing.each(_parameter_name), "Links", metavar="NAME", repeatable=True,
        shapes_records=True,
        help="Drop this query parameter from links, as utm_source and the like are. Repeatable.")
    max_pages: int | None = option(
        None, parsing.whole(1), "Links", metavar="N", shapes_records=True,
        help="Fetch at most this many pages.")
    max_pages_per_host: int | None = option(
        None, parsing.whole(1), "Links", metavar="N", shapes_records=True,
        help="Fetch at most this many pages of one host.")
    plugin: tuple[str, ...] = option(
        (), parsing.each(parsing.file_or_name), "Extraction", metavar="FILE|NAME", short="-p",
        repeatable=True,
        help="Run this plugin: a .py file, or one such as seo or broken-links. Repeatable.")
    extract: tuple[str, ...] = option(
        (), parsing.each(_extraction_field), "Extraction", metavar="NAME=SELECTOR[@ATTR]",
        repeatable=True, shapes_records=True,
        help="Put the first match's text, or attribute, in the page's item. A selector is CSS, or "
        "XPath if it starts with /, ./ or (. Repeatable.")
    each: str | None = option(
        None, parsing.css_or_xpath, "Extraction", metavar="SELECTOR", shapes_records=True,
        help="Make one item for each match, and --extract within it.")
    recrawl: bool = option(
        False, parsing.switch, "Changes",
        help="If the job is finished, crawl it again, and mark pages new, changed, same or gone.")
    changed_since: JobLocation | None = option(
        None, job_location, "Changes", metavar="JOB", shapes_records=True,
        help="Mark pages new, changed, same or gone, against this earlier job.")
    per_host: int = option(
        4, parsing.whole(1), "Politeness", metavar="N",
        help="Pages at once on one host. Default: 4.")
    delay: float = option(
        0.0, parsing.seconds, "Politeness", metavar="S",
        help="The least time between two starts on one host. Default: 0.")
    ignore_robots: bool = option(
        False, parsing.switch, "Politeness",
        help="Neither fetch nor obey robots.txt.")
    retries: int = option(
        2, parsing.whole(0), "Limits", metavar="N",
        help="Further attempts after a failure that may pass. Default: 2.")
    max_outage: float = option(
        900.0, parsing.seconds, "Limits", metavar="S",
        help="How long to wait for a host that has gone down, before its URLs fail. Default: 900.")
    handler_timeout: float = option(
        120.0, parsing.positive, "Limits", metavar="S",
        help="The deadline for a plugin's handler or login. Default: 120.")
    max_time: float | None = option(
        None, parsing.positive, "Limits", metavar="S",
        help="Stop after this long, and leave the rest to resume.")
    claim_timeout: int = option(
        CLAIM_TIMEOUT, parsing.whole(2), "Limits", metavar="S",
        help="Give a silent worker's pages to other workers after this long. Default: 40.")
    max_url_length: int = option(
        65536, parsing.whole(1), "Limits", metavar="N",
        help="The longest URL, in characters. Default: 65536.")
    max_robots_size: int = option(
        2**20, parsing.size, "Limits", metavar="SIZE",
        help="How much of a robots.txt is read. Default: 1MB.")

    @property
    def caps(self) -> Caps:
        return Caps(self.max_pages, self.max_pages_per_host, self.depth)


@attrs.frozen(kw_only=True)
class InputSettings:
    column: str | None = option(
        None, parsing.text, "Input", metavar="NAME",
        help="The column or JSON key that holds the URLs. Default: found by its content.")
    max_line_size: int = option(
        16 * 2**20, parsing.size, "Limits", metavar="SIZE",
        help="The longest line of a list. Default: 16MB.")


@attrs.frozen(kw_only=True)
class OutputSettings(ContentSettings):
    output: str | None = option(
        None, parsing.destination, "Output", metavar="FILE", short="-o",
        help="Write the records here: .jsonl, .jsonl.gz, .jsonl.zst, .csv, .parquet, .warc.gz, "
        "or FOLDER/ for Markdown. Default: JSON Lines on standard output.")
    format: str | None = option(
        None, parsing.text, "Output", metavar="NAME",
        help="The output's format, where its suffix does not tell: jsonl, csv, parquet, "
        "markdown, warc, or one that a package adds.")
    fields: tuple[str, ...] | None = option(
        None, parsing.names, "Output", metavar="A,B",
        help="The keys of each record, such as url,status,title,markdown,links.")
    chunks: int | None = option(
        None, parsing.whole(1), "Output", metavar="N",
        help="Add each page's Markdown to its items, in chunks of at most N characters.")
    items: str | None = option(
        None, parsing.destination, "Output", metavar="FILE",
        help="Write the items as flat rows: .csv, .jsonl or .parquet.")
    files: Path | None = option(
        None, parsing.path, "Output", metavar="DIR",
        help="Keep downloads, screenshots and PDFs in this folder.")
    force: bool = option(
        False, parsing.switch, "Output",
        help="Overwrite an output that belongs to no job.")


@attrs.frozen(kw_only=True)
class CommandSettings:
    max_failed: parsing.Allowance | None = option(
        None, parsing.allowance, "Limits", metavar="N|P%",
        help="Exit with 1 if more URLs than this end failed or blocked. Default: 0.")


@attrs.frozen(kw_only=True)
class SubmitSettings:
    submit: bool = option(
        False, parsing.switch, "Output",
        help="Only queue the work in a shared job, for `trawl worker` to do.")


@attrs.frozen(kw_only=True)
class WatchSettings:
    """How an operator watches a run. A job does not store these."""

    metrics: Address | None = option(
        None, _address, "Watching", metavar="HOST:PORT",
        help="Serve Prometheus metrics at /metrics, and /healthz. A port alone is on loopback.")
    log_format: LogFormat = option(
        LogFormat.TEXT, parsing.one_of(LogFormat), "Watching", metavar="text|json",
        help="With json, each line on standard error is a JSON object. Default: text.")
    verbose: bool = option(
        False, parsing.switch, "Watching", short="-v",
        help="Tell why each URL was retried, skipped, given up or sent to another backend.")


EVERY_GROUP = (
    RendererSettings, CrawlSettings, InputSettings, OutputSettings, CommandSettings, SubmitSettings,
    WatchSettings,
)


# fmt: on
@attrs.frozen(kw_only=True)
class Config:
    """Everything that a crawl is set to do. Each front end parses its options into one."""

    renderer: RendererSettings
    crawl: CrawlSettings
    input: InputSettings
    output: OutputSettings
    command: CommandSettings
    watch: WatchSettings
    submit: bool
    # What was set explicitly, even to its default. These override what a job has stored.
    given: Mapping[str, object] = attrs.field(repr=False)

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        # Two groups share the page settings, and a file or an iterator may be readable only once.
        page = pick(PageSettings, options)
        shared = options.keys() & options_of(PageSettings)
        options = {**options, **{name: getattr(page, name) for name in shared}}
        return cls(
            crawl=pick(CrawlSettings, options),
            renderer=pick(RendererSettings, options),
            input=pick(InputSettings, options),
            output=pick(OutputSettings, options),
            command=pick(CommandSettings, options),
            watch=pick(WatchSettings, options),
            submit=pick(SubmitSettings, options).submit,
            given=options,
        )

    @property
    def changed(self) -> frozenset[str]:
        """The renderer, crawl and output settings that differ from their defaults."""
        return frozenset(changed(self.renderer) | changed(self.crawl) | changed(self.output))


def with_defaults(request: Request, defaults: PageSettings) -> Request:
    """The default headers go to the listed URL's origin, and not to where its links lead."""
    if not request.plain:
        request = defaults.page_options.merge(request)
    # A plain request that no page led to may be for another site's robots.txt: no headers.
    if defaults.header and (request.via or not request.plain):
        home = request._credentials.home or {urls.origin_of((*request.via, request.url)[0])}
        request = with_credentials(request, Credentials.bind(defaults.header, home))
    if request.login is None and defaults.storage_state is not None:
        request = attrs.evolve(request, login=defaults.storage_state)
    return request

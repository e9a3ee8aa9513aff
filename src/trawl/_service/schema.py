"""The bodies of requests. Whatever is not declared here is refused by its name."""

import re
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, field

from trawl._api.mapping import SitemapUse
from trawl._content.text import shorten
from trawl._service.errors import bad_request, unsupported

_Count = Annotated[int, Meta(ge=1, le=2**31)]
_Whole = Annotated[int, Meta(ge=0, le=2**53)]
_Side = Annotated[int, Meta(ge=100, le=4096)]
_Quality = Annotated[int, Meta(ge=1, le=100)]

# What trawl cannot do, and clients may send as false.
_SWITCHES = frozenset(
    {"zeroDataRetention", "lockdown", "checkPromptInjection", "redactPII", "domainTools"}
    | {"landscape", "all"}
)
_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*?)`(?: - at `\$\.(.*)`)?", re.S)
_UNKNOWN_VALUE = re.compile(r"Invalid (?:enum )?value (.*) - at `\$\.(.*)`", re.S)


class _Body(
    msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True, kw_only=True
):
    pass


class WindowSize(_Body):
    width: _Side
    height: _Side


class ScreenshotOptions(_Body, tag="screenshot"):
    """As a format or as an action. With `quality` it is a JPEG, and otherwise a PNG."""

    full_page: bool = False
    quality: _Quality | None = None
    viewport: WindowSize | None = None


class MarkdownFormat(_Body, tag="markdown"):
    pass


class HtmlFormat(_Body, tag="html"):
    pass


class RawHtmlFormat(_Body, tag="rawHtml"):
    pass


class LinksFormat(_Body, tag="links"):
    pass


class ImagesFormat(_Body, tag="images"):
    pass


class WaitAction(_Body, tag="wait"):
    milliseconds: _Whole | None = None
    selector: str | None = None


class ClickAction(_Body, tag="click"):
    selector: str


class WriteAction(_Body, tag="write"):
    text: str


class PressAction(_Body, tag="press"):
    key: str


class ScrollAction(_Body, tag="scroll"):
    direction: Literal["up", "down"] = "down"
    selector: str | None = None


class ScriptAction(_Body, tag="executeJavascript"):
    script: str


class ScrapeAction(_Body, tag="scrape"):
    pass


class PdfAction(_Body, tag="pdf"):
    pass


class PdfParser(_Body):
    type: Literal["pdf"]
    mode: Literal["fast", "auto"] = "auto"


ApiFormat = (
    Literal["markdown", "html", "rawHtml", "links", "images", "screenshot"]
    | MarkdownFormat | HtmlFormat | RawHtmlFormat | LinksFormat | ImagesFormat | ScreenshotOptions
)  # fmt: skip
ApiAction = (
    WaitAction | ClickAction | WriteAction | PressAction | ScrollAction | ScriptAction
    | ScrapeAction | PdfAction | ScreenshotOptions
)  # fmt: skip


class _Labelled(_Body, kw_only=True):
    """With the names that a client gives itself."""

    origin: str | None = None
    integration: str | None = None


class ScrapeOptions(_Labelled, kw_only=True):
    """How a page is loaded, and what its document holds. Times are in milliseconds."""

    formats: tuple[ApiFormat, ...] = ("markdown",)
    only_main_content: bool = True
    include_tags: tuple[str, ...] = ()
    exclude_tags: tuple[str, ...] = ()
    headers: dict[str, str] = {}
    wait_for: _Whole = 0
    timeout: _Count | None = None
    actions: tuple[ApiAction, ...] = ()
    mobile: bool = False
    fast_mode: bool = False
    parsers: tuple[Literal["pdf"] | PdfParser, ...] = ("pdf",)
    remove_base64_images: bool = True
    proxy: Literal["basic", "auto"] = "basic"
    # Clients add these by themselves, so they are accepted. They change nothing.
    block_ads: bool = True
    max_age: _Whole = 0
    store_in_cache: bool = True
    skip_tls_verification: bool = False

    @property
    def format_names(self) -> set[str]:
        return {f if isinstance(f, str) else str(f.__struct_config__.tag) for f in self.formats}


class ScrapeRequest(ScrapeOptions, kw_only=True):
    url: str


class BatchRequest(ScrapeOptions, kw_only=True):
    urls: Annotated[list[str], Meta(min_length=1)]
    ignore_invalid_urls: bool | None = field(default=None, name="ignoreInvalidURLs")
    max_concurrency: _Count | None = None


class CrawlRequest(_Labelled, kw_only=True):
    """`delay` is in seconds."""

    url: str
    limit: _Count = 10_000
    max_discovery_depth: Annotated[int, Meta(ge=0, le=2**31)] | None = None
    include_paths: tuple[str, ...] = ()
    exclude_paths: tuple[str, ...] = ()
    regex_on_full_url: bool = field(default=False, name="regexOnFullURL")
    sitemap: SitemapUse = SitemapUse.INCLUDE
    crawl_entire_domain: bool = False
    allow_subdomains: bool = False
    allow_external_links: bool = False
    ignore_query_parameters: bool = False
    deduplicate_similar_urls: bool = field(default=True, name="deduplicateSimilarURLs")
    ignore_robots_txt: bool = False
    delay: Annotated[float, Meta(ge=0, le=900)] = 0
    max_concurrency: _Count | None = None
    scrape_options: ScrapeOptions = field(default_factory=ScrapeOptions)


class MapRequest(_Labelled, kw_only=True):
    url: str
    limit: _Count = 5000
    sitemap: SitemapUse = SitemapUse.INCLUDE
    include_subdomains: bool = True
    ignore_query_parameters: bool = False
    timeout: _Count = 60_000


_B = TypeVar("_B", bound=_Body)


def parse_body(body: bytes, kind: type[_B]) -> _B:
    try:
        return msgspec.convert(_without_unset(msgspec.json.decode(body)), kind)
    except msgspec.ValidationError as error:
        why = str(error)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise bad_request("The body is not JSON. Send one JSON object, in UTF-8.") from None
    if found := _UNKNOWN_FIELD.fullmatch(why):
        raise unsupported(f"the option {shorten('.'.join(filter(None, found.group(2, 1))), 100)}")
    if found := _UNKNOWN_VALUE.fullmatch(why):
        remedy = "/openapi.json lists what it takes."
        raise unsupported(f"{shorten(found[1], 100)} in {found[2]}", remedy)
    raise bad_request(f"{why.replace('`$.', '`')}. /openapi.json describes the request.")


def _without_unset(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_unset(item) for item in value]
    if isinstance(value, dict):
        return {
            name: _without_unset(item)
            for name, item in value.items()
            if item is not None and not (item is False and name in _SWITCHES)
        }
    return value

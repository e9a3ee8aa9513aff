"""A record as the API's document. No I/O."""

import base64
from typing import Any

from trawl._content import images
from trawl._content.document import Document, Element
from trawl._content.urls import origin_of
from trawl._model.credentials import is_within
from trawl._model.page import Page, base_of, document_of, ignoring_params, is_pdf
from trawl._model.result import Outcome, Result
from trawl._service import schema
from trawl._service.errors import SITE_FAILED, ApiError, failure_of, for_callers
from trawl._service.options import SOURCE_URL

_NOT_CONTENT = ("head", "script", "style", "noscript", "template")
_OPEN_GRAPH = ("title", "description", "url", "image", "audio", "video", "locale", "site_name")
_TAGS = {
    "keywords": 'meta[name="keywords" i]',
    "author": 'meta[name="author" i]',
    "publishedTime": 'meta[property="article:published_time"]',
    "modifiedTime": 'meta[property="article:modified_time"]',
}
_JS_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}


def source_url_of(result: Result) -> str:
    return str(result.data.get(SOURCE_URL, result.url))


def to_document(result: Result, options: schema.ScrapeOptions, asked: str) -> dict[str, Any]:
    """Raises ApiError unless the URL gave a page that has text. `asked` is the caller's own URL."""
    if result.outcome is not Outcome.OK or result.page is None:
        raise failure_of(result)
    page, wanted = ignoring_params(result.page, ()), options.format_names
    warnings = [for_callers(warning.message) for warning in page.warnings]
    if page.html is not None:
        content = _of_html(page, options, warnings)
    elif page.body and page.text is None:
        why = " ".join(warnings) or f"It is a file of type {page.content_type}, which has no text."
        raise ApiError(SITE_FAILED, "no_text", why)
    else:
        text = (page.markdown if is_pdf(page) else page.text) or ""
        content = {"markdown": text, "links": [], "images": []}
        content |= {} if is_pdf(page) else {"rawHtml": text}
    if page.screenshot is not None:
        content["screenshot"] = _data_url(page.screenshot)
    if missing := sorted(wanted - content.keys()):
        warnings.append(f"There is no {' or '.join(missing)}, since this is no HTML page.")
    document = {name: value for name, value in content.items() if name in wanted}
    if options.actions:
        document["actions"] = _action_results(page, options)
    if (options.actions or options.wait_for) and (page.html is None or page.status >= 300):
        warnings.append("This is a file or an error page, on which trawl neither waits nor acts.")
    if options.headers and not is_within(page.final_url, frozenset([origin_of(asked)])):
        warnings.append(f"The headers were not sent for this page, only to {origin_of(asked)}.")
    document["metadata"] = _metadata(page, source_url_of(result))
    return document | ({"warning": " ".join(warnings)} if warnings else {})


def _of_html(page: Page, options: schema.ScrapeOptions, warnings: list[str]) -> dict[str, Any]:
    wanted, whole = options.format_names, document_of(page)
    content: dict[str, Any] = {"rawHtml": page.html}
    if wanted & {"markdown", "html"}:
        parts = _parts(whole.without(options.exclude_tags), page.url, options)
        if not parts:
            warnings.append("Nothing on the page matches includeTags.")
        if "markdown" in wanted:
            texts = (part.markdown.strip("\n") for part in parts)
            content["markdown"] = "\n\n".join(filter(None, texts))
        if "html" in wanted:
            content["html"] = "\n".join(part.portable_html(_NOT_CONTENT) for part in parts)
    if "links" in wanted:
        content["links"] = list(dict.fromkeys(link.url for link in page.links))
    if "images" in wanted:
        sources = (images.source_of(image._node, base_of(page)) for image in page.css("img"))
        content["images"] = list(dict.fromkeys(filter(None, sources)))
    return content


def _parts(document: Document, url: str, options: schema.ScrapeOptions) -> list[Element]:
    if options.include_tags:
        return document.outermost(", ".join(options.include_tags))
    return [document.main_content(url) if options.only_main_content else document.root]


def _metadata(page: Page, source_url: str) -> dict[str, object]:
    found: dict[str, object] = {"title": page.title}
    if page.html is not None:
        meta, icon = page.meta, page.first('link[rel~="icon" i][href]')
        found |= {
            "description": meta["description"],
            "language": meta["lang"],
            "robots": ", ".join(meta["robots"]),
            "favicon": icon and icon.url("href"),
        }
        for name in _OPEN_GRAPH:
            found["og" + name.title().replace("_", "")] = meta["open_graph"].get(name)
        for name, selector in _TAGS.items():
            found[name] = (tag := page.first(selector)) and tag.attrs.get("content")
    found |= {
        "sourceURL": source_url,
        "url": page.final_url,
        "statusCode": page.status,
        "contentType": page.headers.get("content-type") or page.content_type,
        "error": page.status >= 400 and f"The site answered with status {page.status}.",
    }
    return {name: value for name, value in found.items() if value}


def _action_results(page: Page, options: schema.ScrapeOptions) -> dict[str, list[object]]:
    results: dict[str, list[object]] = {
        name: [] for name in ("screenshots", "scrapes", "javascriptReturns", "pdfs")
    }
    silent = schema.WaitAction | schema.ClickAction | schema.WriteAction | schema.PressAction
    with_values = (action for action in options.actions if not isinstance(action, silent))
    for action, value in zip(with_values, page.evaluated, strict=False):
        match action:
            case schema.ScreenshotOptions():
                results["screenshots"].append(_data_url(value))
            case schema.PdfAction():
                results["pdfs"].append(_data_url(value))
            case schema.ScrapeAction():
                results["scrapes"].append(value)
            case schema.ScriptAction():
                kind = _JS_TYPES.get(type(value), "object")
                results["javascriptReturns"].append({"type": kind, "value": value})
    return results


def _data_url(file: bytes) -> str:
    kind = {b"%P": "application/pdf", b"\xff\xd8": "image/jpeg"}.get(file[:2], "image/png")
    return f"data:{kind};base64,{base64.b64encode(file).decode()}"

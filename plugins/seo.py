"""An SEO audit: one row for each page, with what is wrong with it.

trawl crawl https://example.com --follow host -p seo --items seo.csv
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import trawl

LONGEST_TITLE = 60
LONGEST_DESCRIPTION = 160

seo = trawl.Plugin("seo")


@seo.finish
async def audit(results: trawl.Finish) -> None:
    # Duplicates can be told only once every page has been seen, so the job is read twice.
    uses: Counter[tuple[str, str]] = Counter()
    counted = set()
    async for result in results:
        page = _served(result)
        if page and page.html and page.status < 300 and page.final_url not in counted:
            counted.add(page.final_url)
            if page.meta["canonical"] in (None, page.final_url):
                uses.update(
                    [("title", page.title or ""), ("description", page.meta["description"])]
                )
    async for result in results:
        page = result.page
        if result.outcome != "skipped" and (not page or page.html or page.status >= 400):
            row = _row(result)
            results.emit(row | {"problems": "; ".join(_problems(result, row, uses))})


def _served(result: trawl.Result) -> trawl.Page | None:
    """The page of a failure is only what showed in its place, such as a login form."""
    return result.page if result.reason in (None, "plugin_error") else None


def _row(result: trawl.Result) -> dict[str, Any]:
    page = result.page or trawl.Page(url=result.url)
    headings = [heading.text for heading in page.css("h1")]
    hops = [f"{hop.url} ({hop.status})" for hop in page.redirects]
    return {
        "url": result.url,
        "status": result.page and page.status,
        "title": page.title,
        "description": page.meta["description"],
        "canonical": page.meta["canonical"],
        "robots": ", ".join(page.meta["robots"]),
        "h1": " | ".join(headings),
        "h1_count": len(headings),
        "h2_count": len(page.css("h2")),
        "words": len((page.text or "").split()),
        "depth": result.depth,
        "redirects": " > ".join([*hops, page.final_url]) if hops else "",
    }


def _problems(
    result: trawl.Result, row: dict[str, Any], uses: Counter[tuple[str, str]]
) -> Iterator[str]:
    page = result.page
    if page and page.redirects:
        yield "redirect chain" if len(page.redirects) > 1 else "redirect"
    if page is None or not _served(result) or page.status >= 400 or page.html is None:
        yield f"status {page.status}" if page and page.status >= 400 else str(result.reason)
        return
    for name, longest in (("title", LONGEST_TITLE), ("description", LONGEST_DESCRIPTION)):
        if not row[name]:
            yield f"no {name}"
        elif uses[name, row[name]] > 1:
            yield f"duplicate {name}"
        if len(row[name] or "") > longest:
            yield f"long {name}"
    if row["h1_count"] != 1:
        yield "several h1" if row["h1_count"] else "no h1"
    if row["canonical"] != page.final_url:
        yield "canonical elsewhere" if row["canonical"] else "no canonical"
    if "noindex" in page.meta["robots"]:
        yield "noindex"

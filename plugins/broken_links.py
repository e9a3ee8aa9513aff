"""Broken links: one row for each page that links to something that does not work.

trawl crawl https://example.com --follow host -p broken-links --items broken.csv
"""

import trawl

broken_links = trawl.Plugin("broken-links")


@broken_links.page("*")
async def check_other_sites(visit: trawl.Visit) -> None:
    # What is in scope is crawled anyway. Of the rest, the status is enough: no browser, no body.
    outside = (link.url for link in visit.page.links if not visit.in_scope(link.url))
    visit.follow(trawl.Request(url, plain=True, truncate=0) for url in outside)


@broken_links.finish
async def report(results: trawl.Finish) -> None:
    broken: dict[str, tuple[int | None, str]] = {}
    async for result in results:
        if problem := _problem(result):
            broken[result.url] = (result.page.status if result.page else None, problem)
    reported = set()
    async for result in results:
        page = result.page
        if result.url in broken and result.referrer is None:
            results.emit(_row(result.url, *broken[result.url], None, None))
        if page is None or page.status >= 300 or page.final_url in reported or result.url in broken:
            continue
        reported.add(page.final_url)
        texts = {link.url: link.text for link in reversed(page.links) if link.url in broken}
        for url, text in texts.items():
            results.emit(_row(url, *broken[url], page.final_url, text))


def _problem(result: trawl.Result) -> str | None:
    if result.outcome == "blocked":
        return "unknown: the site blocks crawlers"
    if result.reason == "logged_out":
        return "unknown: the login does not open it"
    if any(warning.kind == "soft_404" for warning in result.warnings):
        return "soft 404"
    if result.page and result.page.status >= 400:
        return f"status {result.page.status}"
    if result.outcome == "failed" and result.reason not in ("too_large", "plugin_error"):
        return str(result.reason)
    return None


def _row(
    url: str, status: int | None, problem: str, linked_from: str | None, text: str | None
) -> dict[str, object]:
    return {
        "url": url,
        "status": status,
        "problem": problem,
        "linked_from": linked_from,
        "text": text,
    }

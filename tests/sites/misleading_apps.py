"""One honest single-page app, with faults that try to fool the shortcuts of `auto`.

A fault is on every page or on one. The app says what each page's record must be, with no browser.

`python -m tests.sites.misleading_apps --help` crawls each fault on its own.
"""

import difflib
import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import attrs
import click
import trio

import trawl
from tests.sites.misleading_faults import FAULTS, GROUPS
from trawl.testing._server import Reply, serve

EVERY_PAGE = None
MOVED_BY = 10_000  # a boat that has moved gets a number this much higher, which has no faults
SCRIPT = Path(__file__).with_name("misleading_app.js").read_text()
DOCUMENT = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Harbour</title>
<link rel="icon" href="data:,"><style>@keyframes fade{{from{{opacity:0}}}}</style>{head}
<script defer src="/app.js"></script><div id="app"></div></html>"""
# What the app makes of its document.
RENDERED = """<!doctype html><html lang="en"><title>{name} | Harbour</title>{head}
<meta name="description" content="All about {name}"><link rel="canonical" href="/register/{n}">
<script type="application/ld+json">{{"@type": "Product", "sku": {n}}}</script>
<nav><a href="/">Harbour</a> <a href="/about">About</a></nav>
<h1>{name}</h1><p>{summary}</p><img alt="" src="/photos/{n}.png"><p>{log}</p><p>{berth}</p>
<p>{note}</p><p><a href="{next}">Next boat</a></p>{slots}
<footer>Harbour register, release {release}</footer>"""
FILES = {
    "/hide.css": Reply(".hide{display:none}", content_type="text/css"),
    "/show.css": Reply(".show{display:block}", content_type="text/css"),
    "/chunk.js": Reply('window.chunk = "Compare with other boats"', content_type="text/javascript"),
    "/api/broken": Reply("Try again later", 503),
    "/api/expired": Reply('{"error": "token expired"}', content_type="application/json"),
    "/api/dropped": None,
}


@attrs.define
class App:
    """`faults` gives each fault's page: its number, from 1, or EVERY_PAGE."""

    faults: dict
    pages: int
    hash_routes: bool = False  # then the server cannot tell pages apart: no faults of documents
    base: str = ""
    _release: int = 1

    @property
    def urls(self):
        return [self._url(n) for n in range(1, self.pages + 1)]

    def mistake(self, result):
        """What is wrong with the record, or None."""
        if result.page is None or (result.outcome != "ok" and result.page.status < 400):
            return f"{result.outcome}: {result.error}"
        n = int(result.url.rpartition("/")[2])
        found = _record(result.page)
        # An earlier page may have been loaded, or loaded again, after the site changed.
        releases = [2] if n >= self._changes_at else range(1, self._release + 1)
        right = [_record(self._right_page(n, release)) for release in releases]
        if found in right:
            return None
        wrong = (key for key in found if found[key] != right[0][key])
        return "; ".join(f"{key} {_difference(found[key], right[0][key])}" for key in wrong)

    async def answer(self, incoming):
        folder, _, last = incoming.path.rpartition("/")
        if last.isdigit() and int(last) >= self._changes_at:
            self._release = 2
        if incoming.path == "/api/hanging":
            await trio.sleep_forever()
        if incoming.path == "/app.js":
            return Reply(self._script(), content_type="text/javascript")
        if folder == "/api/boats":
            return Reply(json.dumps(self._boat(int(last))), content_type="application/json")
        if folder == "/frames":
            return Reply(f"<p>Weather for boat {last}</p>")
        if folder == "/boats" or incoming.path == "/":
            is_browser = incoming.headers.get("sec-fetch-dest") == "document"
            return self._document(int(last or 0), self._release, is_browser)
        return FILES.get(incoming.path, Reply("Not found", 404))

    @property
    def _prefix(self):
        return "/#/boats/" if self.hash_routes else "/boats/"

    @property
    def _changes_at(self):
        pages = (n or self.pages // 2 for name, n in self.faults.items() if FAULTS[name].release)
        return min(pages, default=float("inf"))

    def _url(self, n):
        return f"{self.base}{self._prefix}{n}"

    def _pages_with(self, name):
        if self.faults[name] is not EVERY_PAGE:
            return [self.faults[name]]
        return list(range(1, self.pages + 1, 2 if FAULTS[name].alternate else 1))

    def _faults_of(self, n):
        faults = (FAULTS[name] for name in self.faults if n in self._pages_with(name))
        return [fault for fault in faults if not fault.release]

    def _boat(self, n):
        boat = {
            "n": n,
            "name": f"Boat {n}",
            "summary": f"Built in {1900 + n}, she carries {3 * n} tonnes and sails all year round.",
            "log": [f"Voyage {n}.{voyage}" for voyage in range(1, 2 + n % 3)],
            "berth": f"Lies at berth {7 * n}.",
        }
        lacks_note = any(fault.lacks_note for fault in self._faults_of(n))
        return boat if lacks_note else boat | {"note": f"Survey {n} is due."}

    def _script(self):
        """Only with this app's faults, in case a crawler judges a page by its source."""
        constants = f'const PREFIX = "{self._prefix}", MOVED_BY = {MOVED_BY}'
        tools = "{ on, always, shown, everyShown, slot, kept, say }"
        faults = (
            f"fault((n) => {self._pages_with(name)}.includes(n), ({tools}) => {{{script}}});"
            for name in self.faults
            if (script := FAULTS[name].script)
        )
        return "\n".join([f"{constants}, RELEASE = {self._release};", SCRIPT, *faults])

    def _head(self, n, release, is_browser):
        faults = [fault for fault in self._faults_of(n) if is_browser or not fault.browsers_only]
        if release == 2:
            faults += [FAULTS[name] for name in self.faults if FAULTS[name].release]
        return "".join(fault.head.format(n=n) for fault in faults)

    def _document(self, n, release, is_browser):
        body, status = DOCUMENT.format(head=self._head(n, release, is_browser)), 200
        headers = {"x-boat": str(n)}  # tells whose document a record's headers are from
        for fault in self._faults_of(n):
            body, status = fault.document.format(n=n) or body, max(status, fault.status)
            headers |= {name: value.format(n=n) for name, value in fault.headers.items()}
        if status == 301:
            headers["location"] = self._url(n + MOVED_BY)
        return Reply(body, status, headers=headers)

    def _right_page(self, n, release):
        faults = self._faults_of(n)
        shown = n + MOVED_BY if any(fault.moves for fault in faults) else n
        has_new_document = any(f.status == 301 or "location.replace" in f.script for f in faults)
        document = 0 if self.hash_routes else shown if has_new_document else n
        reply = self._document(document, release, is_browser=True)
        is_app = not any(fault.document for fault in faults)
        return trawl.Page(
            url=self._url(n),
            final_url=self._url(shown),
            status=reply.status,
            headers={"content-type": reply.content_type, **reply.headers},
            body=(self._rendered(shown, release) if is_app else reply.body).encode(),
        )

    def _rendered(self, n, release):
        boat = self._boat(n)
        slots = (
            FAULTS[name].shows if n in self._pages_with(name) else FAULTS[name].others_show
            for name in self.faults
        )
        return RENDERED.format(
            **boat | {"log": " ".join(boat["log"]), "note": boat.get("note", "")},
            head=self._head(n, release, is_browser=True),
            next=self._url(n + 1),
            slots="".join(slots).format(n=n),
            release=release,
        )


@asynccontextmanager
async def open_app(faults, pages, *, hash_routes=False):
    app = App(faults, pages, hash_routes)
    async with serve(app.answer) as app.base:
        yield app


async def crawl_app(faults, pages, *, hash_routes=False, backend="auto", sessions=1):
    """Returns what is wrong, by the page's number, and the renderer's `served`."""
    async with (
        open_app(faults, pages, hash_routes=hash_routes) as app,
        trawl.open_renderer(backend, concurrency=sessions) as renderer,
    ):
        async with trawl.open_crawl(app.urls, renderer=renderer, per_host=sessions) as crawl:
            mistakes = {result.url: app.mistake(result) async for result in crawl}
        by_number = {n: mistakes.get(url, "no record") for n, url in enumerate(app.urls, 1)}
        return {n: text for n, text in by_number.items() if text}, renderer.statistics().served


def _record(page):
    return {
        "status": page.status,
        "final_url": page.final_url,
        "headers": page.headers.get("x-boat"),
        "title": page.title,
        "text": [word for word in (page.text or "").split() if not word.startswith("stored:")],
        "links": [f"{link.url} {link.text}" for link in page.links],
        "images": [image.url("src") for image in page.css("img")],
        **page.meta,
    }


def _difference(found, right):
    if isinstance(found, list) and all(isinstance(item, str) for item in found + right):
        return " ".join(line for line in difflib.ndiff(right, found) if line[0] in "+-")
    return f"is {found!r}, not {right!r}"


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(["none", *GROUPS, *FAULTS]), metavar="[NAME]…")
@click.option("--where", type=click.Choice(["every", "rare", "both"]), default="both")
@click.option("--pages", default=24)
@click.option("--rare-page", default=19, help="One that no sample is likely to hit.")
@click.option("--hash-routes", is_flag=True)
@click.option("--backend", default="auto", help="With local, this checks the app itself.")
@click.option("--sessions", default=1, help="Of each crawl.")
@click.option("--at-once", default=2, help="Crawls.")
def main(names, where, pages, rare_page, at_once, **options):
    """Crawl each fault on its own, and print its wrong pages. Exits with 1 if there are any.

    A NAME is a fault or a group of misleading_faults.py, or `none` for the honest app.
    """
    if where != "every" and rare_page >= pages:
        raise click.UsageError("--rare-page must be less than --pages.")
    chosen = [one for name in names or ["none", *FAULTS] for one in GROUPS.get(name, [name])]
    places = {"every": [EVERY_PAGE], "rare": [rare_page], "both": [EVERY_PAGE, rare_page]}[where]
    cases = [{}] * ("none" in chosen) + [
        {name: place}
        for name in chosen
        if name != "none" and not (options["hash_routes"] and _needs_documents(name))
        for place in places
    ]
    waiting, failed = iter(cases), []

    async def work():
        for faults in waiting:
            mistakes, served = await crawl_app(faults, pages, **options)
            label = "".join(f"{name} on {n or 'every page'}" for name, n in faults.items())
            counts = ", ".join(f"{count} {' '.join(how)}" for how, count in served.items())
            click.echo(f"{'WRONG' if mistakes else 'right'}  {label or 'no fault':40} {counts}")
            for n, text in mistakes.items():
                click.echo(f"         page {n}: {text[:200]}")
            if mistakes:
                failed.append(label or "no fault")

    async def work_together():
        async with trio.open_nursery() as nursery:
            for _ in range(at_once):
                nursery.start_soon(work)

    trio.run(work_together)
    click.echo(f"{len(failed)} of {len(cases)} crawls had wrong pages. {', '.join(failed)}")
    sys.exit(bool(failed))


def _needs_documents(name):
    return name in GROUPS["documents"] or name == "script-redirect"


if __name__ == "__main__":
    main()

"""In-app navigation: moving the app that a tab shows to another URL, through its own router."""

import base64
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import attrs
import trio

from trawl._browser.page import diagnosis, scripts, waiting
from trawl._browser.page.appearance import Stage
from trawl._browser.page.events import TabEvents
from trawl._browser.page.interception import PausedRequest
from trawl._browser.page.leftovers import AppSite, AppSites, Move, PageData, Survey
from trawl._browser.page.navigation import DocumentResponse, LoadedDocument
from trawl._browser.page.read import DocumentReader, Snapshot
from trawl._browser.page.traffic import Traffic, without_queries
from trawl._cdp import CdpError
from trawl._content import media
from trawl._content.text import printable, shorten
from trawl._content.urls import origin_of
from trawl._model.page import Page

LARGEST_DOCUMENT = 2**20
_ANSWER_TIMEOUT = 3.0
_QUERY_KEY = re.compile(r"[?&]([^=&#]*)")
_MOST_BODIES, _MOST_DATA = 20, 2**20  # of a page's calls; what is beyond them excuses nothing
# A browser acts on these only as it loads a document.
_LOAD_HEADERS = ("content-type", "content-security-policy", "refresh")


class Doubt(Exception):
    """The page may be wrong, and must be loaded in full. The message says why."""

    def __init__(self, why: str, page: Page | None = None) -> None:
        super().__init__(why)
        self.page = page


@attrs.define(eq=False)
class RunningApp:
    """A page that was read and left running, with the document that it was loaded from."""

    reader: DocumentReader
    traffic: Traffic  # of its first page
    survey: Survey  # of the page that it shows
    site: AppSite
    max_size: int
    number: int = attrs.field(factory=itertools.count().__next__)
    _source: str | None = None
    _data: PageData | None = None
    _shown: set[int] = attrs.Factory(set)

    @classmethod
    async def keep(
        cls, events: TabEvents, reader: DocumentReader, snapshot: Snapshot, sites: AppSites
    ) -> "RunningApp | None":
        """After a full load. None if the page is no app, or is not whole and at rest."""
        document, look = reader.document, events.readiness.look
        is_app = look is not None and look.has_scripts and document.received <= LARGEST_DOCUMENT
        # The tab's next URL is on the origin that was asked for.
        is_app = is_app and snapshot.url.startswith(f"{origin_of(events.request.url)}/")
        if not (is_app and document.succeeded) or _unrest(events, snapshot):
            return None
        site = sites[snapshot.url]
        with suppress(CdpError):
            survey = await _survey(events, reader)
            site.learn_from_full_load(survey, _faults(events))
            return cls(reader, events.traffic, survey, site, events.settings.max_body_size)
        return None

    async def leave(self, events: TabEvents) -> None:
        """Call it before the next document is requested, since the page then answers nothing."""
        with _doubting_failures(trio.current_time() + _ANSWER_TIMEOUT):
            if self._source is None:
                self._source = await _body_of(events, self.reader.document.loader)
            if "#" in events.request.url:
                await self.reader.run("app", "leave")
        events.is_app_document = self._is_loaded_from

    async def _is_loaded_from(self, paused: PausedRequest, response: DocumentResponse) -> bool:
        """Whether this response is the app's own document again."""
        own = self.reader.document.response
        if (
            response.status != own.status
            or any(response.headers.get(name) != own.headers.get(name) for name in _LOAD_HEADERS)
            or not response.cookies <= own.cookies
            or paused.announced_length > LARGEST_DOCUMENT
        ):
            return False
        body = await paused.copy_body(self.max_size)
        text, _ = media.text_and_encoding(body, response.headers.get("content-type", ""))
        return text == self._source

    def can_move_to(self, url: str) -> bool:
        """An app may remember a parameter, such as `?currency=EUR`, for its later pages."""
        return self.site.is_known and _query_keys(self.survey.url) <= _query_keys(url)

    async def move(self, events: TabEvents, response: DocumentResponse) -> Snapshot:
        """What the app then shows. It is yet to pass `doubt_of`."""
        url, loader = events.request.url, self.reader.document.loader
        document = LoadedDocument(loader, response, (), parsed=True, loaded=True)
        events.adopt(document)
        self.reader = reader = DocumentReader(events, document, self.reader.frame)
        with _doubting_failures(waiting.soft_deadline()):
            events.attachment.post("Runtime.evaluate", expression=scripts.LEAVE_PAGE)
            await reader.run("app", "move", url)
            await waiting.settle(events, reader)
            return await reader.read(events.request.wait_for, freeze=True)

    async def doubt_of(self, events: TabEvents, snapshot: Snapshot) -> str | None:
        with _doubting_failures(trio.current_time() + _ANSWER_TIMEOUT):
            survey = await _survey(events, self.reader)
        events.catch_up()
        if events.readable() is not self.reader.document or snapshot.url != survey.url:
            return "the app went to another URL"
        if not snapshot.matched:
            return "nothing matches --wait-for"
        if fault := _unrest(events, snapshot) or self.site.unusual_fault(_faults(events)):
            return fault
        self._shown.update(map(hash, self.survey.items))
        data = await _data_of(events, events.traffic)
        last_data = self._data or await _data_of(events, self.traffic)
        if doubt := self.site.doubt_of(Move(survey, data, self.survey, last_data, self._shown)):
            return doubt
        self.site.learn(survey)
        self.survey, self._data = survey, data
        return None


@contextmanager
def _doubting_failures(deadline: float) -> Iterator[None]:
    try:
        with trio.fail_at(deadline):
            yield
    except (CdpError, trio.TooSlowError):
        raise Doubt("the app left its document, or stopped answering") from None


def _query_keys(url: str) -> set[str]:
    return set(_QUERY_KEY.findall(url))


async def _survey(events: TabEvents, reader: DocumentReader) -> Survey:
    """It also ends the page's timers."""
    events.attachment.post("Runtime.evaluate", expression=scripts.LEAVE_PAGE)
    return Survey(events.request.url, **await reader.run("app", "survey"))


def _unrest(events: TabEvents, snapshot: Snapshot) -> str | None:
    """Why the page is not whole, or might still change."""
    readiness = events.readiness
    if warnings := diagnosis.warnings_of(readiness, events.traffic):
        return f"it has the warning {warnings[0].kind}"
    if readiness.stage < Stage.GAP or (readiness.look and readiness.look.apology):
        return "it looks unfinished"
    if any(call.is_own and not call.is_background for call in events.traffic.open):
        return "a call is still open"
    return "it shows a frame" if snapshot.has_frames else None


def _faults(events: TabEvents) -> list[str]:
    """Even those that a whole page may have."""
    calls = [
        f"the call to {call.name} {call.failure.how}"
        for call in events.traffic.failed
        if call.failure
    ]
    errors = events.readiness.activity.errors
    texts = (printable(shorten(without_queries(error.message), 100)) for error in errors)
    return calls + [f"a script threw {text!r}" for text in texts]


async def _data_of(events: TabEvents, traffic: Traffic) -> PageData:
    calls = (call for call in traffic.calls if call.type in ("XHR", "Fetch") and call.ended)
    bodies, room = [], _MOST_DATA
    for call in itertools.islice(calls, _MOST_BODIES):
        with suppress(CdpError):  # it had none, or was too large to be kept
            bodies.append((await _body_of(events, call.id))[:room])
            room -= len(bodies[-1])
    return PageData.of(bodies)


async def _body_of(events: TabEvents, request_id: str) -> str:
    found = await events.attachment.call("Network.getResponseBody", requestId=request_id)
    body: str = found["body"]
    return base64.b64decode(body).decode(errors="replace") if found["base64Encoded"] else body

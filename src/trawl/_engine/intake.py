"""Turning what the user lists into tasks."""

from collections.abc import Mapping

import msgspec

from trawl._content.text import shorten, well_formed
from trawl._content.urls import without_credentials
from trawl._model.errors import Reason, RenderError, SetupError
from trawl._model.request import Request, Unreadable, normalized, with_defaults
from trawl._model.settings import CrawlSettings
from trawl._model.task import Task

_SHOWN = 2000

Listed = str | Request | Unreadable


class Intake:
    """Requests' headers may be secrets, so they are kept here and not in the job."""

    def __init__(self, settings: CrawlSettings) -> None:
        self._settings = settings
        self._headers: dict[str, Mapping[str, str]] = {}

    def task_for(self, listed: Listed) -> Task:
        if isinstance(listed, Unreadable):
            return _refused(listed.text, listed.data, listed.reason, listed.error)
        if not isinstance(listed, str | Request):
            raise SetupError(f"A crawl takes strings and Requests, not {type(listed).__name__}.")
        request = Request(listed) if isinstance(listed, str) else listed
        limit = self._settings.max_url_length
        if len(request.url) > limit:
            error = f"The URL is longer than {limit:,} characters; raise --max-url-length."
            return _refused(request.url, request.data, Reason.TOO_LARGE, error)
        try:
            request = normalized(request)
        except RenderError as error:
            return _refused(request.url, request.data, error.reason, error.message)
        if request.headers:
            self._headers.setdefault(request.url, request.headers)
        data = _storable(request.data)
        return Task(
            request.url, request.wait, request.wait_for, data, has_headers=bool(request.headers)
        )

    def request_for(self, task: Task) -> Request | None:
        """None if the task needs headers that this run has not been given."""
        if task.has_headers and task.url not in self._headers:
            return None
        request = Request(
            task.url,
            wait=task.wait,
            wait_for=task.wait_for,
            data=task.data,
            headers=self._headers.get(task.url, {}),
        )
        return with_defaults(request, self._settings)

    def forget(self, task: Task) -> None:
        self._headers.pop(task.url, None)


def _refused(text: str, data: Mapping[str, object], reason: Reason, error: str) -> Task:
    shown = shorten(without_credentials(well_formed(text)), _SHOWN)
    return Task(shown, data=_storable(data), refusal=(reason, error))


def _storable(data: Mapping[str, object]) -> dict[str, object]:
    if not data:
        return {}
    try:
        return msgspec.json.decode(msgspec.json.encode(dict(data)), type=dict[str, object])
    except (TypeError, ValueError) as error:
        raise SetupError(
            f"A request's data must be a mapping that JSON can hold: {error}."
        ) from None

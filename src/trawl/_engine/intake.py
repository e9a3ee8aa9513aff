"""Turning what the user lists into tasks."""

from collections.abc import Mapping
from typing import get_args

import attrs
import msgspec

from trawl._content.text import shorten, well_formed
from trawl._content.urls import without_credentials
from trawl._model.actions import Action
from trawl._model.errors import Reason, RenderError, SetupError
from trawl._model.login import StorageState
from trawl._model.request import Request, Unreadable, is_meant_for, normalized
from trawl._model.settings import CrawlSettings
from trawl._model.task import Finished, Task

_SHOWN = 2000

Listed = str | Request | Unreadable


_ACTIONS = {action.needs.value: action for action in get_args(Action)}


def task_of(request: Request) -> Task:
    """All of a request but its secrets."""
    return Task(
        request.url,
        request.method,
        request.body,
        request.headers.get("content-type") if request.headers else None,
        request.wait,
        request.wait_for,
        tuple((action.needs.value, attrs.asdict(action)) for action in request.actions),
        request.capture,
        request.screenshot,
        request.pdf,
        request.plain,
        request.truncate,
        _storable(request.data),
        via=request.via,
    )


class Intake:
    """Requests' headers and logins are kept here, and not in the job."""

    def __init__(self, settings: CrawlSettings, *, archive: bool = False) -> None:
        self._settings = settings
        self._archive = archive
        self.refuses_secrets = False
        self._secrets: dict[str, tuple[Mapping[str, str], StorageState | None]] = {}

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
        task = task_of(request)
        if request.login or len(request.headers) > bool(task.content_type):
            if self.refuses_secrets:
                raise SetupError(
                    f"{shorten(task.url, 200)} comes with a password, headers or a login, which "
                    "a shared job does not store. Give them to each worker, with --header or "
                    "--storage-state."
                )
            self._secrets.setdefault(task.id, (request.headers, request.login))
            return task.replace(secrets=task.id)
        return task

    def request_for(self, task: Task) -> Request | None:
        """None if the task needs secrets that this run has not been given."""
        if task.secrets is not None and task.secrets not in self._secrets:
            return None
        own, login = self._secrets.get(task.secrets or "", ({}, None))
        at_home = task.seed is None or is_meant_for(task.seed, task.url)
        own = {name: value for name, value in own.items() if name != "content-type"}
        headers = {**(self._settings.header if at_home else {}), **own}
        return Request(
            task.url,
            method=task.method,
            body=task.body,
            headers=headers | ({"content-type": task.content_type} if task.content_type else {}),
            wait=task.wait,
            wait_for=task.wait_for,
            actions=[_ACTIONS[name](**fields) for name, fields in task.actions],
            capture=task.capture,
            screenshot=task.screenshot,
            pdf=task.pdf,
            plain=task.plain,
            truncate=task.truncate,
            archive=self._archive,
            login=login,
            data=task.data,
            # A private referrer was reached by private pages only, or it would have been refused.
            via=[*filter(None, (task.seed, task.referrer)), *task.via],
        )

    def forget(self, finished: Finished) -> None:
        if self.refuses_secrets:
            return  # a shared job can hand a task out again, and has only its plugins' few secrets
        task = finished.claim.task
        if task.secrets is not None and task.seed is None and not finished.found:
            self._secrets.pop(task.secrets, None)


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

"""Turning requests into tasks, and back. What a job must not store stays here, in memory."""

import logging
from collections.abc import Mapping, Sequence

import msgspec

from trawl._config.settings import CrawlSettings
from trawl._content.text import shorten, well_formed
from trawl._content.urls import origin_of, split_credentials, without_credentials
from trawl._model.credentials import NO_CREDENTIALS, Credentials
from trawl._model.errors import ConfigError, Reason, RenderError
from trawl._model.page_options import load_options, store_options
from trawl._model.request import Request, Unreadable, credentials_of, normalized
from trawl._model.task import Finished, Task
from trawl._plugin.plugin import Handler

_SHOWN = 2000

logger = logging.getLogger("trawl")

Listed = str | Request | Unreadable


class TaskFactory:
    """Makes tasks of requests, and keeps their credentials and the texts of their Fill actions.

    A listed URL's credentials are kept for the URLs that it leads to, and sent only to its origin.
    """

    def __init__(
        self, settings: CrawlSettings, *, archive: bool = False, has_plugins: bool = False
    ) -> None:
        self._settings = settings
        self._archive = archive
        self._finds_urls = bool(settings.follow or settings.sitemap or has_plugins)
        # Without --follow, a plugin chooses the links, and may want the cookies that they set.
        self._isolates_found_pages = bool(settings.follow) or not has_plugins
        self.refuses_secrets = False
        self._credentials: dict[str, Credentials] = {}  # by the id of the listed task
        self._fill_texts: dict[tuple[str, str], Sequence[str]] = {}
        self._listed_origins: set[str] = set()

    def task_for(self, listed: Listed) -> Task:
        if isinstance(listed, Unreadable):
            return _refused(listed.text, listed.data, listed.reason, listed.error)
        if not isinstance(listed, str | Request):
            raise ConfigError(f"A crawl takes strings and Requests, not {type(listed).__name__}.")
        request = Request(listed) if isinstance(listed, str) else listed
        limit = self._settings.max_url_length
        if len(request.url) > limit:
            error = f"The URL is longer than {limit:,} characters; raise --max-url-length."
            return _refused(request.url, request.data, Reason.TOO_LARGE, error)
        try:
            request = normalized(request)
        except RenderError as error:
            return _refused(request.url, request.data, error.reason, error.message)
        task, credentials = self._task_of(request, request.url), credentials_of(request)
        has_credentials = credentials != NO_CREDENTIALS
        if self.refuses_secrets and (has_credentials or task.lacks_fill_texts):
            raise ConfigError(
                f"{shorten(task.url, 200)} comes with a password, headers, a login or a Fill, "
                "which a shared job does not store. Give them to each worker, with --header, "
                "--storage-state or a plugin."
            )
        if self._finds_urls:
            self._listed_origins.add(origin_of(task.url))
        if not has_credentials:
            return task
        if self._credentials.setdefault(task.id, credentials).secrets != credentials.secrets:
            logger.warning("%s is listed for several users, and fetched for the first.", task.url)
        return task.replace(secrets=task.id)

    def task_for_followed(self, parent: Task, request: Request) -> Task:
        task = self._task_of(request, split_credentials(request.url)[0])
        return task.replace(followed_from=parent.id) if task.lacks_fill_texts else task

    def can_fetch(self, task: Task) -> bool:
        """False if the task needs a listed URL's secrets, and this run was not given them."""
        has_credentials = task.secrets is None or task.secrets in self._credentials
        return has_credentials and (task.followed_from is not None or self.has_fill_texts(task))

    def has_fill_texts(self, task: Task) -> bool:
        return not task.lacks_fill_texts or _fill_key(task) in self._fill_texts

    def request_for(self, task: Task, handlers: Sequence[Handler] = ()) -> Request:
        """The listed URL's headers override the handlers', which override the crawl's."""
        home, origin = {origin_of(task.seed or task.url)}, origin_of(task.url)
        if self._finds_urls:
            self._listed_origins |= home  # a worker or a retry has not seen the list
            home |= {origin} & self._listed_origins
        credentials = Credentials(frozenset(home)) | Credentials.bind(self._settings.header, home)
        for handler in reversed(handlers):
            credentials |= handler.credentials_for(task.url, home)
        credentials |= self._credentials.get(task.secrets or "", NO_CREDENTIALS)
        content_type = {"content-type": task.content_type} if task.content_type else {}
        texts = self._fill_texts[_fill_key(task)] if task.lacks_fill_texts else ()
        return Request(
            task.url,
            method=task.method,
            body=task.body,
            headers=credentials.headers_for(task.url) | content_type,
            login=credentials.login,
            _credentials=credentials,
            _is_isolated=self._is_isolated(task, handlers),
            plain=task.plain,
            truncate=task.truncate,
            archive=self._archive,
            data=task.data,
            # A private referrer was reached by private pages only, or it would have been refused.
            via=[*filter(None, (task.seed, task.referrer)), *task.via],
            **load_options(task, texts),
        )

    def forget(self, finished: Finished) -> None:
        """Drop the secrets that no other task needs."""
        if self.refuses_secrets:
            # A shared job can hand the task out again. Its only secrets are the plugins' few.
            return
        task = finished.claim.task
        if task.lacks_fill_texts:
            self._fill_texts.pop(_fill_key(task), None)
        if task.secrets is not None and task.seed is None and not finished.has_descendants:
            self._credentials.pop(task.secrets, None)

    def _is_isolated(self, task: Task, handlers: Sequence[Handler]) -> bool:
        is_a_plain_link = task.method == "GET" and task.handler is None and not task.actions
        is_driven = any(handler.live or handler.options.fill_texts for handler in handlers)
        is_found = task.seed is not None
        return self._isolates_found_pages and is_found and is_a_plain_link and not is_driven

    def _task_of(self, request: Request, url: str) -> Task:
        task = Task(
            url,
            request.method,
            request.body,
            request.headers.get("content-type") if request.headers else None,
            request.plain,
            request.truncate,
            _storable(request.data),
            via=request.via,
            **store_options(request),
        )
        if task.lacks_fill_texts:
            self._fill_texts.setdefault(_fill_key(task), request.fill_texts)
        return task


def _fill_key(task: Task) -> tuple[str, str]:
    return task.id, repr([(name, sorted(fields.items())) for name, fields in task.actions])


def _refused(text: str, data: Mapping[str, object], reason: Reason, error: str) -> Task:
    shown = shorten(without_credentials(well_formed(text)), _SHOWN)
    return Task(shown, data=_storable(data), refusal=(reason, error))


def _storable(data: Mapping[str, object]) -> dict[str, object]:
    if not data:
        return {}
    try:
        return msgspec.json.decode(msgspec.json.encode(dict(data)), type=dict[str, object])
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"A request's data must be a mapping that JSON can hold: {error}."
        ) from None

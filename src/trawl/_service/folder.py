"""The folder of jobs: where a job's files are, and when they expire. Everything here blocks."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from trawl._model.errors import StorageError
from trawl._service.answers import AnswerFile, JobState, open_answers
from trawl._service.errors import ApiError
from trawl._store import sqlite

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_T = TypeVar("_T")

logger = logging.getLogger("trawl")


class JobFolder:
    """A job is `ID.trawl`, and what only the service reads is in `.service/ID`."""

    def __init__(self, path: Path, expire_after: float) -> None:
        self.expire_after = expire_after
        self._path = path
        self._own = path / ".service"
        try:
            for folder in (path, self._own):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            if not all(os.access(folder, os.W_OK) for folder in (path, self._own)):
                raise PermissionError(0, "Permission denied")
        except OSError as error:
            raise StorageError(
                f"Jobs cannot be kept in {path}: {error.strerror}. Name another folder with --jobs."
            ) from None

    def job_path(self, id: str) -> Path:
        return self._path / f"{id}.trawl"

    def answers_path(self, id: str) -> Path:
        return self._own / id

    def create(self, id: str, kind: str, request: bytes | None, total: int) -> None:
        self._remove(id)  # an expired job may have had the same idempotency key
        try:
            self.answers_path(id).touch(0o600)
        except OSError as error:
            raise StorageError(f"A job cannot be kept in {self._path}: {error.strerror}.") from None
        with open_answers(self.answers_path(id)) as answers:
            answers.create(kind, request, total)
        with sqlite.open_database(self.job_path(id), write=True):
            pass  # so that `trawl status` finds a job that waits for its turn

    def read(self, id: str, read: Callable[[AnswerFile], _T]) -> tuple[JobState, _T]:
        """The state is read first, so if the job has ended, `read` sees all of it."""
        if _ID.fullmatch(id) and self.answers_path(id).exists():
            with open_answers(self.answers_path(id)) as answers:
                if self.expires_at(state := answers.state()) > time.time():
                    return state, read(answers)
        raise ApiError(404, "not_found", "There is no such job. It may have expired.")

    def has(self, id: str) -> bool:
        with suppress(ApiError, StorageError):
            return bool(self.read(id, lambda _: None))
        return False

    def expires_at(self, state: JobState) -> float:
        return (state.ended_at or time.time()) + self.expire_after

    def abandoned(self) -> list[str]:
        """The unfinished jobs that no running service has, the oldest first."""
        found = []
        for id, changed_at in self._ids():
            try:
                with open_answers(path := self.answers_path(id)) as answers:
                    if answers.state().ended_at is None and not sqlite.has_writer(path):
                        found.append((changed_at, id))
            except StorageError as error:
                logger.warning("A job is left as it is. %s", error)
        return [id for _, id in sorted(found)]

    def remove_expired(self) -> None:
        for id, changed_at in self._ids():
            is_old = changed_at + self.expire_after < time.time()
            if is_old and not sqlite.has_writer(self.answers_path(id)) and not self.has(id):
                self._remove(id)

    def _ids(self) -> Iterator[tuple[str, float]]:
        with suppress(OSError), os.scandir(self._own) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if _ID.fullmatch(entry.name):
                        yield entry.name, entry.stat().st_mtime

    def _remove(self, id: str) -> None:
        for path in (self.job_path(id), self.answers_path(id)):
            with suppress(OSError):
                sqlite.remove(path)
                Path(f"{path}-lock").unlink()

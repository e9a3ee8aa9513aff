"""A page that cannot be written costs that page, and not the output."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import attrs

from trawl._model.errors import Reason, RenderError, SetupError
from trawl._model.result import Outcome, Result, variant_of
from trawl._plugin.loading import describe

_WARNINGS = 10

logger = logging.getLogger("trawl")


class PageFailures:
    """Counts the pages that could not be written, each once however often it is tried."""

    def __init__(self) -> None:
        self._pages: set[tuple[str, str]] = set()

    def __len__(self) -> int:
        return len(self._pages)

    @contextmanager
    def caught(self, result: Result) -> Iterator[list[Result]]:
        """If the block fails for this page, the list gets the failure to write in its place."""
        instead: list[Result] = []
        try:
            yield instead
        except (SetupError, OSError):
            raise  # the output's own trouble, such as a full disk
        except BaseException as error:  # noqa: ASYNC103
            # A parser in Rust reports its bugs with this, which is no Exception.
            if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
                raise
            instead.append(self._failure(result, error))

    def _failure(self, result: Result, error: BaseException) -> Result:
        reason, why = Reason.OUTPUT_ERROR, describe(error, None)
        if isinstance(error, RenderError):
            reason, why = error.reason, error.message
        if (key := (result.url, variant_of(result))) not in self._pages:
            self._pages.add(key)
            if len(self._pages) <= _WARNINGS:
                logger.warning("%s could not be written. %s", result.url, why)
        page = result.page and attrs.evolve(
            result.page, body=b"", captured=(), resources=(), screenshot=None, pdf=None
        )
        return attrs.evolve(result, outcome=Outcome.FAILED, reason=reason, error=why, page=page)

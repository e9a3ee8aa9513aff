"""What a page lacks once its wait has ended: a reason to fail it, or warnings. No I/O."""

import functools
import itertools
import re
from collections.abc import Iterator

import attrs

from trawl._browser.page.appearance import THIN, Look, Stage
from trawl._browser.page.readiness import Readiness
from trawl._browser.page.traffic import Call, Traffic, name_of, without_queries
from trawl._content.text import one_line, printable, shorten
from trawl._model.errors import Reason, RenderError
from trawl._model.page import PageWarning, WarningKind

_SHORT = 400  # letters of content
_MOST_OF_A_KIND = 3
_MOST_CAUSES = 2
_NOUNS = {"Script": "script", "Stylesheet": "style sheet", "Document": "frame"}
# The browser's own notices, and failed calls, which are judged as such.
_HARMLESS_ERRORS = re.compile(r"ResizeObserver loop|Failed to fetch$|AbortError|NotAllowedError")


@attrs.frozen
class _Fault:
    kind: WarningKind
    message: str
    is_own: bool  # and not another site's
    is_routine: bool = False  # whole pages have it too
    may_pass: bool = False
    status: int | None = None

    @property
    def matters(self) -> bool:
        """Even on a page that looks whole."""
        return self.is_own and not self.is_routine

    @property
    def is_sure(self) -> bool:
        is_lost = self.kind in (WarningKind.MISSING_SCRIPT, WarningKind.FAILED_CALL)
        return is_lost and self.matters


def incompleteness(
    readiness: Readiness, traffic: Traffic, *, is_final: bool = True
) -> RenderError | None:
    """The failure of a page that shows next to nothing, if its scripts or calls explain that.

    Only a sure cause counts if a selector or an action is yet to come (not `is_final`), or if
    `--block` took something from the page.
    """
    if (look := readiness.look) is None:
        return None
    if readiness.stage is not Stage.EMPTY and not _only_apologises(look):
        return None
    causes = [fault for fault in _faults(readiness, traffic) if _explains(fault, look)]
    if not any(cause.is_sure or (is_final and not traffic.was_blocked) for cause in causes):
        return None
    causes.sort(key=lambda fault: (not fault.is_own, fault.is_routine))
    why = " ".join(cause.message for cause in causes[:_MOST_CAUSES])
    error = RenderError(Reason.INCOMPLETE, f"{_state_of(look)} {why}")
    likeliest = [cause for cause in causes if cause.is_own] or causes
    error.transient = any(cause.may_pass for cause in likeliest)
    error.unauthorized = any(cause.is_own and cause.status == 401 for cause in causes)
    return error


def warnings_of(readiness: Readiness, traffic: Traffic) -> tuple[PageWarning, ...]:
    look, found = readiness.look, []
    is_suspect = look is not None and bool(
        readiness.stage <= Stage.PLACEHOLDER
        or look.apology
        or (look.has_gap and look.letters < _SHORT)
    )
    faults = list(_faults(readiness, traffic))
    has_thrown = any(fault.kind is WarningKind.SCRIPT_ERROR and fault.matters for fault in faults)
    for fault in faults:
        explains_error = has_thrown and fault.kind is WarningKind.MISSING_SCRIPT
        if is_suspect or explains_error or fault.matters:
            found.append(PageWarning(fault.kind, fault.message))
    if look and look.is_still_loading:
        found.append(PageWarning(WarningKind.STILL_LOADING, _state_of(look)))
    by_kind = ([one for one in dict.fromkeys(found) if one.kind is kind] for kind in WarningKind)
    return tuple(itertools.chain.from_iterable(some[:_MOST_OF_A_KIND] for some in by_kind))


def _explains(fault: _Fault, look: Look) -> bool:
    """A page of headings alone, or with no place for content, may be whole despite a fault."""
    if look.placeholder or (look.is_blank and look.has_gap):
        return True
    return fault.is_own and not (fault.is_routine and look.is_blank)


def _only_apologises(look: Look) -> bool:
    return look.apology is not None and look.letters < THIN


def _state_of(look: Look) -> str:
    if look.placeholder:
        return f"The page still shows {look.placeholder}."
    if look.list_end:
        return f"A list still ends in {look.list_end}."
    if look.apology:
        return f"The page says {look.apology}."
    return "The page is blank." if look.is_blank else "The page has no content."


def _faults(readiness: Readiness, traffic: Traffic) -> Iterator[_Fault]:
    """The likeliest causes come first."""
    has_content = readiness.stage >= Stage.GAP
    yield from (_failed(call) for call in traffic.failed if not (has_content and call.is_ping))
    for call in traffic.open if readiness.look else ():  # an early read expects open calls
        is_meant_to_last = call.is_background or call.is_long_poll or call.is_stream
        if call.counts and not (has_content and is_meant_to_last):
            message = f"{_subject(call)} had not ended when the page was read."
            yield _Fault(WarningKind.OPEN_CALL, message, call.is_own, may_pass=True)
    routine = functools.partial(_Fault, is_own=False, is_routine=True)
    for channel in readiness.activity.channels:
        subject, is_socket = f"The {channel.name}", channel.kind == "WebSocket"
        if channel.has_failed:
            yield routine(WarningKind.FAILED_CALL, f"{subject} failed.", may_pass=is_socket)
        elif channel.silence is not None and not has_content:
            yield routine(WarningKind.OPEN_CALL, f"{subject} did not answer.", may_pass=True)
    for error in readiness.activity.errors:
        if not (_HARMLESS_ERRORS.search(error.message) or (has_content and error.was_handled)):
            text = shorten(one_line(printable(without_queries(error.message))), 200).rstrip(".")
            where = f" in {name_of(error.url)}" if error.url else ""
            message = f"A script threw an error{where}: {text}."
            yield _Fault(
                WarningKind.SCRIPT_ERROR, message, traffic.is_own(error.url), error.was_handled
            )


def _failed(call: Call) -> _Fault:
    assert call.failure is not None
    kind = WarningKind.MISSING_SCRIPT if call.type == "Script" else WarningKind.FAILED_CALL
    message = f"{_subject(call)} {call.failure.how}."
    return _Fault(
        kind, message, call.is_own, not call.is_lost, call.failure.may_pass, call.failure.status
    )


def _subject(call: Call) -> str:
    noun = _NOUNS.get(call.type, f"call {call.method}")
    return f"The {noun} {call.name}"

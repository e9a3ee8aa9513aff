"""Network errors and a lack of file descriptors, in trawl's terms."""

import errno
import os
import socket
import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import trio

from trawl._model.errors import BrowserError, Reason, RenderError
from trawl._model.request import Request
from trawl._net.http11 import ProtocolError

RESERVED_DESCRIPTORS = 16  # for the job, the outputs and late imports
FEWEST_SPARE_DESCRIPTORS = 4
_UNLIMITED = 2**20


class BrokenExchange(RenderError):
    """A connection was made, and no whole response came over it."""


class ProxyFailure(RenderError):
    """A proxy failed. This is never `unreachable`, which would count against the site.

    With `has_successor`, the session has switched to another proxy.
    """

    def __init__(self, message: str, *, has_successor: bool) -> None:
        super().__init__(Reason.CONNECT, message)
        self.has_successor = has_successor


@contextmanager
def translate_errors(host: str) -> Iterator[None]:
    """Turn stream errors into BrokenExchange. The request may have been sent by then."""
    try:
        yield
    except ProtocolError as what:
        raise BrokenExchange(Reason.CONNECT, f"{host} {what}.") from None
    except (trio.BrokenResourceError, trio.ClosedResourceError):
        raise BrokenExchange(Reason.CONNECT, f"{host} closed the connection early.") from None


@contextmanager
def sent_if(request: Request, was_answered: Callable[[], bool]) -> Iterator[None]:
    """Mark a later hop's failure as sent: a POST that redirects has been acted on."""
    try:
        yield
    except RenderError as error:
        if request.method == "POST" and was_answered():
            error.unreachable = error.unsent = False
        raise


def unreachable(host: str, error: BaseException) -> RenderError:
    """The error for a failed connection. Raises BrowserError if descriptors have run out."""
    causes = list(_causes(error))
    for cause in causes:
        refuse_if_exhausted(None if isinstance(cause, socket.gaierror) else cause)
    reason, message = _why_unreachable(host, causes)
    return RenderError(reason, message, unreachable=reason is not Reason.TLS)


def _why_unreachable(host: str, causes: list[BaseException]) -> tuple[Reason, str]:
    for cause in causes:
        if isinstance(cause, socket.gaierror):
            return Reason.DNS, f"No address was found for {host}."
        if isinstance(cause, ssl.SSLCertVerificationError):
            why = cause.verify_message.rstrip(".")
            return Reason.TLS, f"The certificate of {host} was refused: {why}."
        if isinstance(cause, ssl.SSLError):
            return Reason.TLS, f"The TLS handshake with {host} failed."
        if isinstance(cause, OSError) and cause.errno:
            why = os.strerror(cause.errno).lower()
            return Reason.CONNECT, f"No connection could be made to {host}: {why}."
    return Reason.CONNECT, f"No connection could be made to {host}."


def is_alpn_refusal(error: Exception) -> bool:
    return any(
        isinstance(cause, ssl.SSLError) and "application protocol" in str(cause)
        for cause in _causes(error)
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):  # one error for each address that was tried
        for one in error.exceptions:
            yield from _causes(one)
    elif error is not None:
        yield error
        yield from _causes(error.__cause__)


def spare_descriptors() -> int:
    """How many are left for connections. Raises BrowserError if that is too few to work with."""
    if sys.platform == "win32":
        return _UNLIMITED
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return _UNLIMITED
    refuse_if_exhausted()
    spare = limit - len(os.listdir("/dev/fd")) - RESERVED_DESCRIPTORS  # noqa: PTH208
    if spare < FEWEST_SPARE_DESCRIPTORS:
        raise _too_few(f"This process may open only {limit} files, which is too few.")
    return spare


def refuse_if_exhausted(error: BaseException | None = None) -> None:
    """Raise if the process has no file descriptor left, going by `error` or by a new socket.

    The socket is for failed lookups: a resolver without descriptors reports "no such name".
    """
    if error is None:
        try:
            socket.socket().close()
        except OSError as failure:
            error = failure
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        raise _too_few("This process has run out of file descriptors.") from None


def _too_few(cause: str) -> BrowserError:
    return BrowserError(f"{cause} Raise the limit, for example with `ulimit -n 4096`.")

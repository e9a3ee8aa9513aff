"""httpcore's errors, in trawl's terms. Theirs can be empty, or quote a URL with a secret in it."""

import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from trawl._model.errors import Reason, RenderError


@contextmanager
def translated(host: str) -> Iterator[None]:
    import httpcore

    try:
        yield
    except UnicodeError:
        message = "This cannot be fetched: its host is malformed."
        raise RenderError(Reason.INVALID_URL, message) from None
    except httpcore.ConnectError as error:
        raise unreachable(host, error) from None
    except (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ConnectionNotAvailable):
        message = f"{host} closed the connection early, or did not answer in HTTP."
        raise RenderError(Reason.CONNECT, message) from None


def unreachable(host: str, error: BaseException) -> RenderError:
    reason, message = _why_unreachable(host, list(_causes(error)))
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


def refuses_our_protocol(error: Exception) -> bool:
    return any(
        isinstance(cause, ssl.SSLError) and "application protocol" in str(cause)
        for cause in _causes(error)
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        if isinstance(error, BaseExceptionGroup):  # one error for each address that was tried
            error = error.exceptions[0]
        else:
            error = error.__cause__ or error.__context__

"""How a browser fails, in trawl's terms."""

from trawl._model.errors import Reason, RenderError, SetupError

_REASONS = {
    Reason.DNS: ("NAME_NOT_RESOLVED", "NAME_RESOLUTION", "DNS_"),
    Reason.TLS: ("CERT_", "SSL_"),
    Reason.TIMEOUT: ("TIMED_OUT",),
    Reason.REDIRECT_LOOP: ("TOO_MANY_REDIRECTS",),
    Reason.TOO_LARGE: ("TOO_BIG",),
    # No site causes this: it is how a navigation ends when its renderer dies.
    Reason.CRASHED: ("ERR_ABORTED",),
    Reason.INVALID_URL: ("INVALID_URL", "_REDIRECT", "URL_SCHEME", "UNSAFE_PORT"),
}
_UNREACHABLE = ("CONNECTION_REFUSED", "CONNECTION_TIMED_OUT", "UNREACHABLE", "DISCONNECTED")


class StartError(SetupError):
    """A browser could not be run, or exited before it answered."""

    def __init__(self, message: str, last_words: str = "") -> None:
        super().__init__(message)
        self.last_words = last_words


class SandboxError(StartError):
    """Chromium's sandbox cannot start here."""


def keeps_dying(how: str) -> SetupError:
    return SetupError(
        f"The browser keeps dying before it has served a page: {how} "
        "Check the limits on memory and processes, or run `trawl doctor`."
    )


def broke_off() -> RenderError:
    return RenderError(Reason.CONNECT, "The connection broke off in the middle of the body.")


def network_error(code: str) -> RenderError:
    """Translate one of Chromium's net::ERR_ codes."""
    found = (reason for reason, marks in _REASONS.items() if any(mark in code for mark in marks))
    return RenderError(
        next(found, Reason.CONNECT),
        f"The browser could not load it: {code}.",
        unreachable=code.endswith(_UNREACHABLE),
    )

"""The errors that a caller gets."""

from trawl._engine.verdicts import Verdict
from trawl._model.errors import Reason
from trawl._model.result import Outcome, Result

# A site's failure is not the service's, so it is no 5xx. Clients also repeat a request on 502.
SITE_FAILED = 424
_STATUSES = {
    Reason.UNSUPPORTED: 400,
    Reason.ADDRESS_REFUSED: 403,
    Reason.TIMEOUT: 408,
    Reason.ACTION_FAILED: 422,
    Reason.INTERNAL_ERROR: 500,
}
# Clients have an exception for each of these. Any other code is the record's reason.
_CODES = {
    Reason.DNS: "SCRAPE_DNS_RESOLUTION_ERROR",
    Reason.TLS: "SCRAPE_SSL_ERROR",
    Reason.TIMEOUT: "SCRAPE_TIMEOUT",
}
# The core's messages name flags, where a caller has options.
_REMEDIES = {
    "(--timeout)": "(timeout)",
    "with --click": "with a click action",
    "a --storage-state": "a Cookie header",
    "give --storage-state": "give a Cookie header",
}
_TLS_REMEDY = " skipTlsVerification turns no check off; only `trawl serve --insecure` does."


class ApiError(Exception):
    """Ends a request with this status. The message gives cause and remedy."""

    def __init__(self, status: int, code: str, message: str, details: object = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.details = details

    @property
    def body(self) -> dict[str, object]:
        details = {} if self.details is None else {"details": self.details}
        return {"success": False, "code": self.code, "error": self.message, **details}


def bad_request(message: str) -> ApiError:
    return ApiError(400, "bad_request", message)


def unsupported(what: str, remedy: str = "Leave it out.") -> ApiError:
    return ApiError(400, "unsupported", f"trawl does not support {what}. {remedy}")


def over_limit(what: str, limit: int, unit: str) -> ApiError:
    return ApiError(413, "too_large", f"{what} is over the limit of {limit:,} {unit}. Reduce it.")


def busy(what: str) -> ApiError:
    return ApiError(429, "busy", f"The service has {what}. Try again shortly.")


def stopping() -> ApiError:
    return ApiError(503, "stopping", "The service is stopping. Try again once it is back.")


def is_disallowed(ending: Result | Verdict) -> bool:
    return ending.reason is Reason.ROBOTS and ending.outcome is Outcome.SKIPPED


def failure_of(ending: Result | Verdict) -> ApiError:
    """For a URL that is not `ok`."""
    reason = ending.reason or Reason.INTERNAL_ERROR
    status = 403 if is_disallowed(ending) else _STATUSES.get(reason, SITE_FAILED)
    message = for_callers(ending.error or "") + _TLS_REMEDY * (reason is Reason.TLS)
    details = ending.page and {"statusCode": ending.page.status}
    return ApiError(status, _CODES.get(reason, reason.value), message, details)


def for_callers(message: str) -> str:
    for flag, option in _REMEDIES.items():
        message = message.replace(flag, option)
    return message

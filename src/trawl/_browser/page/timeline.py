"""The log behind `trawl render -v`: a tab's requests, console and milestones, as they happen."""

import logging
from contextlib import suppress

import trio

from trawl._browser.page.traffic import name_of, without_queries
from trawl._cdp import Attachment, Gone, Json
from trawl._content.text import one_line, shorten

logger = logging.getLogger("trawl.timeline")

_MILESTONES = {
    "Page.domContentEventFired": "The document is parsed.",
    "Page.loadEventFired": "The document has loaded.",
}
_EVENTS = frozenset(
    {
        *_MILESTONES,
        "Log.entryAdded",
        "Network.loadingFailed",
        "Network.requestWillBeSent",
        "Network.responseReceived",
        "Network.webSocketCreated",
        "Runtime.consoleAPICalled",
        "Runtime.exceptionThrown",
    }
)
_CONSOLE_LEVELS = ("error", "warning", "assert")


def is_wanted() -> bool:
    return logger.isEnabledFor(logging.DEBUG)


async def follow(attachment: Attachment, task_status: trio.TaskStatus[None]) -> None:
    names: dict[str, str] = {}  # by request
    with attachment.listen(_EVENTS) as listener, suppress(Gone):
        # These domains cost CPU, so they are off unless someone reads this log.
        attachment.post("Runtime.enable")
        attachment.post("Log.enable")
        task_status.started()
        while True:
            await listener.wait()
            for method, event in listener.drain():
                if line := _line_for(method, event, names):
                    logger.debug("%s", shorten(one_line(without_queries(line)), 400))


def _line_for(method: str, event: Json, names: dict[str, str]) -> str | None:
    name = names.get(event.get("requestId", ""))
    match method:
        case "Network.requestWillBeSent" if event["request"]["url"].startswith("http"):
            sent, redirect = event["request"], event.get("redirectResponse")
            names[event["requestId"]] = asked = name_of(sent["url"])
            cause = f", after a {redirect['status']}" if redirect else ""
            return f"> {sent['method']} {asked} ({event.get('type', 'other').lower()}{cause})"
        case "Network.responseReceived" if name:
            return f"< {event['response']['status']} {name}"
        case "Network.loadingFailed" if name and not event.get("canceled"):
            return f"< {event['errorText'] or event.get('blockedReason')} {name}"
        case "Network.webSocketCreated":
            return f"> WebSocket {name_of(event['url'])}"
        case "Runtime.consoleAPICalled" if event["type"] in _CONSOLE_LEVELS:
            return f"Console {event['type']}: {' '.join(map(_text_of, event['args']))}"
        case "Runtime.exceptionThrown":
            details = event["exceptionDetails"]
            return f"{details['text']} {_text_of(details.get('exception', {}))}"
        case "Log.entryAdded" if event["entry"]["level"] == "error":
            # A failed request has its line already.
            entry = event["entry"]
            return None if "networkRequestId" in entry else f"Console error: {entry['text']}"
    return _MILESTONES.get(method)


def _text_of(value: Json) -> str:
    return str(value.get("value", value.get("description", "")))

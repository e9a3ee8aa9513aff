"""Making a context as good as new for the next visitor, at less cost than a new one."""

from trawl._browser.process.contexts import BrowserContext
from trawl._cdp import Attachment, EventListener
from trawl._content.urls import origin_of

TRACED_EVENTS = frozenset(
    {
        "Network.loadingFailed",
        "Network.requestWillBeSent",
        "Network.responseReceived",
        "Page.frameDetached",
    }
)
_MAY_OUTLIVE_A_PAGE = ("Ping", "Fetch", "CSPViolationReport", "Other")


def can_be_wiped(trace: EventListener, origin: str) -> bool:
    """Whether all that a page left is within the reach of `wipe`. Ask once it has unloaded."""
    unanswered = set()
    for method, event in trace.drain():
        match method:
            case "Network.requestWillBeSent":
                url, kind = event["request"]["url"], event.get("type")
                # A document of another origin has storage of its own.
                if kind == "Document" and url.startswith("http") and origin_of(url) != origin:
                    return False
                # The browser remembers a password that a script has put in a URL.
                if url.startswith("http") and "@" in url.split("/", 3)[2]:
                    return False
                if kind in _MAY_OUTLIVE_A_PAGE:
                    unanswered.add(event["requestId"])
            case "Network.responseReceived":
                unanswered.discard(event["requestId"])
            case "Network.loadingFailed" if not event.get("canceled"):
                unanswered.discard(event["requestId"])
            case "Page.frameDetached" if event.get("reason") == "swap":
                return False  # the frame went on in another process, unseen
    return not unanswered  # a late answer could still set a cookie


async def has_workers(context: BrowserContext) -> bool:
    """A shared worker can outlive its page, and the next page could talk to it."""
    workers = [{"type": kind} for kind in ("worker", "shared_worker", "service_worker")]
    reply = await context.browser.connection.browser.call("Target.getTargets", filter=workers)
    return any(target.get("browserContextId") == context.id for target in reply["targetInfos"])


async def wipe(context: BrowserContext, tab: Attachment, origin: str) -> None:
    """Remove the context's cookies and cache, and all that one origin has stored."""
    # The renderer has a cache of its own, which it drops when caching is turned off.
    tab.post("Network.setCacheDisabled", cacheDisabled=True)
    tab.post("Network.setCacheDisabled", cacheDisabled=False)
    await tab.call("Network.clearBrowserCache")
    await tab.call("Storage.clearDataForOrigin", origin=origin, storageTypes="all")
    root = context.browser.connection.browser
    await root.call("Storage.clearCookies", browserContextId=context.id)

"""Actions as Crawlbase's options. It clicks, then scrolls, then waits, and in no other order."""

import math
from collections.abc import Sequence

from trawl._model.actions import Action, Click, Scroll, Wait
from trawl._model.errors import UnsupportedRequest

SELECTOR_WAIT = 2.0  # the API cannot wait for a selector, only for a time
LONGEST_WAIT = 60.0
LONGEST_SCROLL = 60
# The API scrolls for a time. This makes a default Scroll the 8 s that are billed as one call.
SECONDS_A_SCROLL = 8 / Scroll().limit


def options_for(actions: Sequence[Action], wait_for: str | None) -> dict[str, str]:
    """Raises UnsupportedRequest for what the API cannot express."""
    clicks = [action for action in actions if isinstance(action, Click)]
    scrolls = [action for action in actions if isinstance(action, Scroll)]
    waits = [action for action in actions if isinstance(action, Wait)]
    if list(actions) != [*clicks, *scrolls[:1], *waits]:
        raise _refusal("can only click, then scroll once, then wait, in that order")
    options = {}
    if clicks:
        options["css_click_selector"] = "|".join(map(_selector, clicks))
    if scrolls:
        seconds = min(math.ceil(scrolls[0].limit * SECONDS_A_SCROLL), LONGEST_SCROLL)
        options |= {"scroll": "true", "scroll_interval": str(seconds)}
    pause = sum(map(_seconds, waits))
    if pause > LONGEST_WAIT:
        raise _refusal(f"cannot wait longer than {LONGEST_WAIT:g} s")
    if milliseconds := math.ceil(1000 * (pause + (SELECTOR_WAIT if wait_for else 0))):
        options["page_wait"] = str(milliseconds)
    return options


def _selector(click: Click) -> str:
    if "|" in click.selector:
        raise _refusal(f"cannot click {click.selector!r}, which holds a '|'")
    return click.selector + ",body" * click.optional


def _seconds(wait: Wait) -> float:
    if isinstance(wait.until, str):
        raise _refusal(f"cannot wait for {wait.until!r} between actions, only for a time")
    return wait.until


def _refusal(why: str) -> UnsupportedRequest:
    return UnsupportedRequest(f"Crawlbase {why}. Change the actions, or use --backend local.")

"""Reading HTML."""

import functools
import re

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

_TITLE_END = re.compile("</title>", re.IGNORECASE)


def title_of(html: str) -> str | None:
    # Every record has a title, and it is nearly always near the top: try the top alone first.
    end = _TITLE_END.search(html)
    for part in (html[: end.end()], html) if end else ():
        node = LexborHTMLParser(part).css_first("title:not(svg title)")
        if node is not None:
            return re.sub(r"[ \t\n\f\r]+", " ", node.text()).strip(" ")
    return None


def has_match(html: str, selector: str) -> bool:
    return LexborHTMLParser(html).css_first(selector) is not None


@functools.lru_cache(maxsize=256)
def is_selector(text: str) -> bool:
    try:
        has_match("", text)
    except (SelectolaxError, UnicodeError):
        return False
    return True

"""What a page shows, in a form that is equal for its copies.

Every crawled page needs this, and many are never parsed, so it is read from the markup. Where that
cannot tell whether a difference shows, it keeps the difference.
"""

import html
import re
from collections.abc import Iterator, Sequence

from trawl._content import layout, urls
from trawl._content.traps import without_session_id

# These often carry a new token in each response. A script of JSON is data, and counts.
_UNSEEN = re.compile(
    r"""<(?: !--.*?(?:-->|\Z)
           | (script(?![^<>]*?json)|style)(?=[\s>]) (?:[^<]++|<(?!/\1))*+
           | (?:link|meta)\s[^<>]*+>
           | input\s(?=[^<>]*?type=["']?hidden)[^<>]*+> )""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_ONLY_A_TITLE = re.compile(r"(?:<title>[^<]*+|<[^<>]*+>|\s++)*+", re.IGNORECASE)
_TAG = re.compile(r"</?[a-zA-Z!][^\s<>]*+([^<>]*+)>")
_SHOWN_ATTRIBUTE = re.compile(
    rf"""\s(href | (?:data-[\w-]{{0,20}}?)?src(?:set)? | srcdoc | data | poster | alt | value
           | checked | selected | hidden | style(?==["'][^"']*?(?:display|url\())
           | {layout.PREFIX}\w++) (?![\w-]) (?:=("[^"]*+"|'[^']*+'|\S*+))?""",
    re.IGNORECASE | re.VERBOSE,
)
# With these, a link to log in or to share a page names the URL that it is on.
_BACK_REFERENCES = ("next", "return*", "redirect*", "continue", "destination", "u")
_CANONICAL_TAG = re.compile(r"<(?:base\s|link\s(?=[^<>]*?canonical))[^<>]*+>", re.IGNORECASE)


def shown_by(markup: str, ignored_params: Sequence[str] = ()) -> str:
    """The text, with the attributes that a reader can see or follow in the place of each tag."""
    seen = _UNSEEN.sub(" ", markup)
    if _ONLY_A_TITLE.fullmatch(seen):
        return markup  # an app's shell, whose content may be in its scripts
    ignored = (*ignored_params, *_BACK_REFERENCES)
    parts = _TAG.split(seen)  # texts, and between them each tag's attributes
    shown = {each: " ".join(_shown(each, ignored)) for each in set(parts[1::2])}
    parts[1::2] = map(shown.__getitem__, parts[1::2])
    return " ".join(" ".join(parts).split())


def canonical_tags(markup: str) -> str:
    """The few tags from which a parser can read the canonical URL."""
    return "".join(_CANONICAL_TAG.findall(markup))


def _shown(attributes: str, ignored_params: Sequence[str]) -> Iterator[str]:
    for name, quoted in _SHOWN_ATTRIBUTE.findall(attributes):
        value = quoted.strip("\"'")
        if name == "href" and "=" in value:
            value = without_session_id(urls.without_tracking(html.unescape(value), ignored_params))
        yield f"<{name}={value}>"

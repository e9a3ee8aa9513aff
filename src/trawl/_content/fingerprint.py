"""What a page shows, in a form that is equal for its copies.

A job that may not have a body when its copy comes needs this for every page. So it is read from the
markup, with no parser. Where that cannot tell whether a difference shows, it keeps the difference.
"""

import html
import re
from collections.abc import Sequence

from trawl._content import layout, urls
from trawl._content.traps import without_session_id

# Patterns here look ahead for a first letter, which passes over most tags and words at once.

# These often carry a new token in each response. A script of JSON is data, and counts.
_UNSEEN = re.compile(
    r"""<(?=[!silmSILM])
        (?i: !--.*?(?:-->|\Z)
           | (script(?![^<>]*?json)|style)(?=[\s>]) (?:[^<]++|<(?!/\1))*+
           | (?:link|meta)\s[^<>]*+>
           | input\s(?=[^<>]*?type=["']?hidden)[^<>]*+> )""",
    re.VERBOSE | re.DOTALL,
)
_ONLY_A_TITLE = re.compile(r"(?:<title>[^<]*+|<[^<>]*+>|\s++)*+", re.IGNORECASE)
# A text is matched from the ">" before it, so attributes are looked for only in tags.
_TEXT_OR_ATTRIBUTE = re.compile(
    rf"""[>\ \t\r\n] (?:
           (?<=>) \s*+ ((?: [^<]++ | <(?![a-zA-Z/!]) )++)
         | (?=[acdhpstvACDHPSTV])
           ((?i: href | (?:data-[\w-]{{0,20}}?)?src(?:set)? | srcdoc | data | poster | alt | value
               | checked | selected | hidden | style(?==["'][^"']*?(?:display|url\())
               | {layout.PREFIX}\w++ )) (?![\w-])
           (?: \s*+=\s*+ ("[^"]*+ | '[^']*+ | [^\s>]*+) )? )""",
    re.VERBOSE,
)
# With these, a link to log in or to share a page names the URL that it is on.
_BACK_REFERENCES = ("next", "return*", "redirect*", "continue", "destination", "u")
_CANONICAL_TAG = re.compile(r"<(?=[blBL])(?i:base\s|link\s(?=[^<>]*?canonical))[^<>]*+>")
_TITLE = re.compile(r"<title\b[^<>]*+>([^<]*+)", re.IGNORECASE)


def shown_by(markup: str, ignored_params: Sequence[str] = ()) -> str:
    """The text, with the attributes that a reader can see or follow in the place of each tag."""
    seen = _UNSEEN.sub(" ", markup)
    if _ONLY_A_TITLE.fullmatch(seen):
        return markup  # an app's shell, whose content may be in its scripts
    ignored = (*ignored_params, *_BACK_REFERENCES)
    parts = [
        text or _attribute(name, value.lstrip("\"'"), ignored)
        for text, name, value in _TEXT_OR_ATTRIBUTE.findall(f">{seen}")
    ]
    return " ".join(" ".join(parts).split())


def _attribute(name: str, value: str, ignored_params: Sequence[str]) -> str:
    if name == "href" and "=" in value:
        value = without_session_id(urls.without_tracking(html.unescape(value), ignored_params))
    return f"<{name}={value}>"


def canonical_tags(markup: str) -> str:
    """The few tags from which a parser can read the canonical URL."""
    return "".join(_CANONICAL_TAG.findall(markup))


def title_in(markup: str) -> str:
    """The title as it is written."""
    found = _TITLE.search(markup)
    return found[1] if found else ""

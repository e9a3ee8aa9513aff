"""Reading selectors: telling CSS from XPath, and refusing other tools' syntax with a remedy."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_STRING = r""" "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+' """

_XPATH = re.compile(r"\s*+(?:[/(]|\./|\.\.|\.\s*+\Z)")
_TOKEN = re.compile(
    rf"""\\. | {_STRING} | /\*.*?\*/ | [(),]
       | (?P<pseudo>::?[\w-]++) (?:\(\s*+(?P<argument>{_STRING}|[^()"':]*+)\s*+\))?""",
    re.VERBOSE | re.DOTALL,
)
_XPATH_CALL = re.compile(r"\s*+[a-z-]++\(.*\)\s*+", re.DOTALL)
_TEXT_PSEUDOS = (":contains", ":-soup-contains", ":text", ":text-is")


class InvalidSelector(ValueError):
    """`remedy` is a sentence on what to write instead, or empty."""

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(f"{message} {remedy}".strip())
        self.remedy = remedy


class CssToken(NamedTuple):
    """A part of a CSS selector. `pseudo` is in lower case, and empty for anything else."""

    text: str
    pseudo: str = ""
    argument: str | None = None


def is_xpath(selector: str) -> bool:
    return bool(_XPATH.match(selector))


def tokens_of(css: str) -> Iterator[CssToken]:
    """The whole text, with pseudo-classes, commas and parentheses apart from what is quoted."""
    position = 0
    for found in _TOKEN.finditer(css):
        yield CssToken(css[position : found.start()])
        yield CssToken(found[0], (found["pseudo"] or "").lower(), found["argument"])
        position = found.end()
    yield CssToken(css[position:])


def remedy_for(css: str) -> str:
    """What to write in place of a text that is no CSS selector, if it is some other tool's."""
    css = css.strip()
    if is_xpath(css):
        return "It is XPath, which xpath() takes."
    if css.startswith(("xpath=", "css=")):
        return f"Write {css.partition('=')[2]} without the prefix."
    if css.startswith("text="):
        return f"Name the element, as in a:has-text({_quoted(css.removeprefix('text='))})."
    if css.startswith(">"):
        return f"Write :scope {css}."
    if _XPATH_CALL.fullmatch(css):
        return f"XPath that starts with a function needs parentheses: write ({css})."
    before = ""
    for token in tokens_of(css):
        if remedy := _remedy_for_token(token, before.strip()):
            return remedy
        before += token.text
    return ""


def _remedy_for_token(token: CssToken, before: str) -> str:
    argument = (token.argument or "").strip()
    if token.pseudo == "::text":
        element = before or ":scope"
        return f"Leave out ::text: write {element}, and in Python read the element's .text."
    if token.pseudo == "::attr":
        name = argument.strip("\"'")
        return (
            f"To extract the attribute, write {before}@{name}. "
            f"In Python, select {before or ':scope'} and read the element's .attrs[{name!r}]."
        )
    if token.pseudo in _TEXT_PSEUDOS:
        return f"Write :has-text({_quoted(argument)}) in place of {token.text}."
    if token.pseudo == ":visible":
        return "Leave out :visible. A click or a Fill takes the first visible match anyway."
    if ">>" in token.text and token.text[0] not in "\"'":
        return "Write a space in place of >>."
    return ""


def _quoted(text: str) -> str:
    return text if text.startswith(('"', "'")) else f'"{text}"'

"""One paragraph of Markdown: emphasis, links, code spans, and text that stays text."""

import enum
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote

BOLD, ITALIC, STRUCK = "**", "*", "~~"
# Some of these are line ends to one reader or another. An output turns controls into spaces.
SPACES = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")

_MARKUP = r"[*`~]|\\(?!\w)|<(?!\s|[\d=][^\s@<]*+\s)|(?<![^\W_])_|_(?![^\W_])|&(?=\#?\w++;)"
_IN_TEXT = re.compile(rf"{_MARKUP}|(?<=\])[(:]")
_IN_LINK = re.compile(rf"{_MARKUP}|[\[\]]")
# Ends before the character that would make a line a heading, quote, list, rule, table or task.
_BLOCK_START = re.compile(
    r"""\d{1,9}(?=[.)](?:\s|$))
      | (?= \#{1,6}(?:\s|$) | > | [-+](?:\s|$) | [-=:|][-=:|\s]*+$ | \[(?:[\ xX]\]|[!^]) )""",
    re.VERBOSE | re.ASCII,
)
_UNSAFE_IN_URL = re.compile(r"[\s\x00-\x1f\x7f-\x9f<>`|\\]")
_ENTITY = re.compile(r"&(?=#?\w++;)")
_BALANCED = re.compile(r"[^()]*+(?:\([^()]*+\)[^()]*+)*+")


class SpanKind(enum.Enum):
    TEXT = enum.auto()
    CODE = enum.auto()
    MARKUP = enum.auto()  # written as it is
    SPACE = enum.auto()
    BREAK = enum.auto()


class LinkStyle(NamedTuple):
    url: str
    number: int  # tells two links to one URL apart


Style = LinkStyle | str  # a link, or the delimiter of an emphasis


class Span(NamedTuple):
    """A piece of a paragraph. Text and code have no space at either end."""

    kind: SpanKind
    text: str
    styles: tuple[Style, ...] = ()


_SPACE = Span(SpanKind.SPACE, " ")
_STRIKE = Span(SpanKind.MARKUP, STRUCK)
_GAPS = (SpanKind.SPACE, SpanKind.BREAK)


def paragraph(spans: Sequence[Span], *, starts_line: bool = True) -> str:
    """A gap must stand between other spans, and have only the styles that both of those have."""
    return "".join(_written(_styled(spans, frozenset(), " ", " "), starts_line))


def escaped(text: str) -> str:
    """One line of text, such that it is read as text."""
    return paragraph([Span(SpanKind.TEXT, SPACES.sub(" ", text).strip())])


def heading(level: int, markdown: str) -> str:
    # At its end, these would be taken for part of the heading's own mark.
    return "#" * level + " " + re.sub(r"(?<![^ ])(?=#++$)", r"\\", markdown)


def link(text: str, url: str) -> str:
    return f"[{_escape(_IN_LINK, SPACES.sub(' ', text).strip())}]({_destination(url)})"


def _destination(url: str) -> str:
    url = _ENTITY.sub("&amp;", _UNSAFE_IN_URL.sub(lambda found: quote(found[0]), url))
    return url if _BALANCED.fullmatch(url) else re.sub(r"[()]", r"\\\g<0>", url)


def _styled(spans: Sequence[Span], done: frozenset[Style], before: str, after: str) -> list[Span]:
    """The spans with markup for their styles, but for those `done`, between two characters."""
    out: list[Span] = []
    start = 0
    while start < len(spans):
        styles = [style for style in spans[start].styles if style not in done]
        if not styles or spans[start].kind in _GAPS:
            out.append(spans[start])
            start += 1
            continue
        style, end = _longest(spans, start, styles)
        left = out[-1].text[-1] if out else before
        right = spans[end].text[0] if end < len(spans) else after
        if isinstance(style, LinkStyle):
            inner = _styled(spans[start:end], done | {style}, "[", "]")
            closing = Span(SpanKind.MARKUP, f"]({_destination(style.url)})")
            out += [Span(SpanKind.MARKUP, "["), *inner, closing]
        else:
            inner = _styled(spans[start:end], done | {style}, left, right)
            is_ambiguous = style != STRUCK and _may_close(out, inner, done)
            out += inner if is_ambiguous else _emphasised(inner, style, left, right)
        start = end
    return out


def _longest(spans: Sequence[Span], start: int, styles: list[Style]) -> tuple[Style, int]:
    """The style that reaches furthest, and so goes outside, and where it ends."""
    end = start + 1
    while end < len(spans) and (going_on := [s for s in styles if s in spans[end].styles]):
        styles = going_on
        end += 1
    while spans[end - 1].kind in _GAPS:
        end -= 1
    # Outside a link or a strike, an emphasis would touch punctuation.
    return min(styles, key=lambda style: style in (BOLD, ITALIC)), end


def _may_close(out: list[Span], inner: list[Span], done: frozenset[Style]) -> bool:
    """Whether asterisks between these could be read as the end of another emphasis."""
    is_nested = bool(done & {BOLD, ITALIC})
    if not out:
        return is_nested and len(done) > 1 and not _is_word(inner[0], 0)
    if out[-1].kind in _GAPS:
        return False
    if out[-1].kind is SpanKind.MARKUP and out[-1].text in (BOLD, ITALIC):
        return True
    return is_nested and not (_is_boundary(out[-1].text[-1]) and _is_word(inner[0], 0))


def _emphasised(inner: list[Span], delimiter: str, left: str, right: str) -> list[Span]:
    """A delimiter between a word and punctuation would be read as text, as in `**Note:**this`."""
    mark = Span(SpanKind.MARKUP, delimiter)
    opens = _is_word(inner[0], 0) or _is_boundary(left)
    closes = _is_word(inner[-1], -1) or _is_boundary(right)
    if delimiter == STRUCK:  # it changes the meaning, so it is never given up
        return [*[_SPACE] * (not opens), mark, *inner, mark, *[_SPACE] * (not closes)]
    rest, head, tail = list(inner), [], []
    while rest and (rest[0].kind in _GAPS or not (opens or _is_word(rest[0], 0))):
        head.append(_take(rest, 0))
        opens = _is_boundary(head[-1].text[-1])
        if head[-1].kind is SpanKind.MARKUP:
            return inner
    while rest and (rest[-1].kind in _GAPS or not (closes or _is_word(rest[-1], -1))):
        tail.append(_take(rest, -1))
        closes = _is_boundary(tail[-1].text[0])
        if tail[-1].kind is SpanKind.MARKUP:
            return inner
    return [*head, mark, *rest, mark, *reversed(tail)] if rest else inner


def _take(spans: list[Span], edge: int) -> Span:
    """Remove what is at one end: a character of text with any space next to it, or a span."""
    span = spans.pop(edge)
    if span.kind is not SpanKind.TEXT:
        return span
    rest = span.text[:-1].rstrip() if edge else span.text[1:].lstrip()
    if rest:
        spans.insert(len(spans) if edge else 0, Span(SpanKind.TEXT, rest))
    taken = span.text[len(rest) :] if edge else span.text[: len(span.text) - len(rest)]
    return Span(SpanKind.TEXT, taken)


def _is_word(span: Span, edge: int) -> bool:
    return span.kind is SpanKind.TEXT and unicodedata.category(span.text[edge])[0] not in "PSZ"


def _is_boundary(character: str) -> bool:
    """Whether it is a space or punctuation, in every version of CommonMark."""
    if character.isascii():
        return not character.isalnum() and character != "~"  # GitHub's parser looks past it
    return unicodedata.category(character)[0] in "PZ"


def _written(spans: list[Span], starts_line: bool) -> Iterator[str]:
    pieces = list(_merged(spans))
    in_link = False
    for (kind, text), (_, following) in itertools.pairwise([*pieces, (SpanKind.SPACE, "")]):
        if kind is SpanKind.TEXT:
            text = _escape(_IN_LINK if in_link else _IN_TEXT, text)
            if starts_line and (start := _BLOCK_START.match(text)):
                text = f"{start[0]}\\{text[start.end() :]}"
            if text.endswith("!") and following.startswith("["):
                text = text[:-1] + r"\!"
        elif kind is SpanKind.CODE:
            text = _code_span(text)
        elif kind is SpanKind.MARKUP:
            in_link = text == "[" or (in_link and not text.startswith("]("))
        starts_line = kind is SpanKind.BREAK
        yield text


def _merged(spans: list[Span]) -> Iterator[tuple[SpanKind, str]]:
    """Neighbouring text is escaped as one, and two code spans or two strikes cannot touch."""
    apart: list[Span] = []
    for span in spans:
        if span == _STRIKE and apart and apart[-1] == _STRIKE:
            apart.pop()
        else:
            apart.append(span)
    for kind, group in itertools.groupby(apart, _merged_kind):
        if kind in (SpanKind.TEXT, SpanKind.CODE):
            yield kind, "".join(span.text for span in group)
        else:
            yield from ((kind, span.text) for span in group)


def _merged_kind(span: Span) -> SpanKind:
    return SpanKind.TEXT if span.kind is SpanKind.SPACE else span.kind


def _escape(markup: re.Pattern[str], text: str) -> str:
    return markup.sub(r"\\\g<0>", text)


def _code_span(code: str) -> str:
    taken = {len(run) for run in re.findall("`+", code)}
    ticks = "`" * next(length for length in itertools.count(1) if length not in taken)
    padding = " " * ("`" in (code[0], code[-1]))
    return f"{ticks}{padding}{code}{padding}{ticks}"

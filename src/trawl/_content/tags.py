"""Finding the tags in HTML without parsing it, and the limits past which it is not parsed."""

import re

MAX_ELEMENTS = 1_000_000  # each takes some hundred bytes
# The parser's time grows with the square of these.
MAX_ATTRIBUTES = 1000
MAX_NAMES = 20_000

# Below both, a page has too few names to matter, unless one element has most of them.
_FEW_TAGS, _FEW_CHARACTERS = 30_000, 2 * 2**20
_LONG_TAG = 2 * MAX_ATTRIBUTES  # characters

FORMATTING = frozenset(
    {"a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong"}
    | {"tt", "u"}
)
VOID = frozenset(
    {"area", "base", "basefont", "bgsound", "br", "col", "embed", "frame", "hr", "img", "input"}
    | {"keygen", "link", "meta", "param", "source", "track", "wbr"}
)

# Parts of patterns, to be compiled with FLAGS. Each starts after a `<` or after a tag's name.
FLAGS = re.IGNORECASE | re.VERBOSE | re.DOTALL | re.ASCII
NAME = r"[a-z][^\s/>]*+"
ATTRIBUTES = r"""[^>=]*+(?:=\s*+(?:"[^"]*+"|'[^']*+'|[^\s>]*+)[^>=]*+)*+"""
_RAW = "script|style|textarea|xmp|iframe|noembed|noframes"
COMMENT = r"!--(?:-?>|.*?(?:--!?>|\Z))"
RAW_ELEMENT = rf"""(?P<raw>{_RAW})(?=[\s>])(?P<raw_attributes>{ATTRIBUTES})(?<!/)
                   [^<]*+(?:<(?!/(?P=raw))[^<]*+)*+"""

_START_TAG = re.compile(rf"<(?!/)(?:{COMMENT}|{RAW_ELEMENT}|(?P<tag>{NAME}{ATTRIBUTES}))", FLAGS)
_NAME_IN_TAG = re.compile(r"""([^\s/=]++)(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|\S*+))?""", re.ASCII)


def exceeded_limit(html: str) -> str | None:
    """What there is too much of, such as "more than 1,000 attributes on one element"."""
    count = html.count("<")
    if (
        count <= _FEW_TAGS
        and len(html) <= _FEW_CHARACTERS
        and not _may_have_a_crowded_element(html)
    ):
        return None
    if count - html.count("</") > MAX_ELEMENTS:
        return f"more than {MAX_ELEMENTS:,} elements"
    tags = {found["tag"] or found["raw_attributes"] or "" for found in _START_TAG.finditer(html)}
    names: set[str] = set()
    for tag in tags:
        # Splitting stops at the limit, which findall cannot.
        own = _NAME_IN_TAG.split(tag, MAX_ATTRIBUTES + 2)[1::2]
        if len(own) > MAX_ATTRIBUTES + 1:
            return f"more than {MAX_ATTRIBUTES:,} attributes on one element"
        names.update(own)
        if len(names) > MAX_NAMES:
            return f"more than {MAX_NAMES:,} different names of elements and attributes"
    return None


def _may_have_a_crowded_element(html: str) -> bool:
    """Every page is asked this, so only the stretches without an end tag are read."""
    position = bodies = 0
    while position + _LONG_TAG <= len(html):
        if (end_tag := html.rfind("</", position, position + _LONG_TAG)) >= 0:
            position = end_tag + 2
            continue
        for found in _START_TAG.finditer(html, position):
            tag = found["tag"] or found["raw_attributes"] or ""
            bodies += tag[:4].lower() in ("body", "html")  # each adds its attributes to the first
            if bodies > 10 or (
                len(tag) > _LONG_TAG and len(_NAME_IN_TAG.findall(tag)) > MAX_ATTRIBUTES
            ):
                return True
            if found.end() >= position + _LONG_TAG:
                position = found.end()
                break
        else:
            break
    return False

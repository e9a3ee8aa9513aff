"""Keeping the HTML parser's time and memory linear.

`exceeded_limit` finds the pages that are too large to parse at all. `bounded` closes the tags that
a page leaves open: the parser's time grows with the square of the depth, and it reopens an unclosed
formatting element such as `<font>` in every later block. Only end tags are added or dropped, so
every element and all text stay.
"""

import collections
import re
from typing import NamedTuple


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


MAX_ELEMENTS = 1_000_000  # each takes some hundred bytes
# The parser's time grows with the square of these.
MAX_ATTRIBUTES = 1000
MAX_NAMES = 20_000

# A page below both of these can exceed only the limit on one element's attributes.
_FEW_TAGS, _FEW_CHARACTERS = 30_000, 2 * 2**20
_LONG_TAG = 2 * MAX_ATTRIBUTES  # characters

FORMATTING = _names("a b big code em font i nobr s small strike strong tt u")
VOID = _names(
    "area base basefont bgsound br col embed frame hr img input keygen link meta param source "
    "track wbr"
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


_MAX_DEPTH = 512  # as in Chromium
_KEPT_DEPTH = _MAX_DEPTH // 2  # the outer elements, which are never closed early
_QUICK_TAGS = 10_000  # however these nest, they parse in a moment
_FEW_COPIES = 100_000  # of formatting elements
_SAME_COPIES = 3  # the parser reopens no more equal tags than these


# The kinds of element in the HTML standard's tree construction.
_NEVER_OPEN = VOID | _names("body head html image")
_HEADINGS = _names("h1 h2 h3 h4 h5 h6")
_BLOCKS = _HEADINGS | _names(
    "address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption "
    "figure footer form header hgroup li listing main menu nav ol p pre search section summary ul"
)
_SECTIONS = _names("tbody tfoot thead")
_TABLE_PARTS = _SECTIONS | _names("caption colgroup td th tr")
_PARENTS = {"tr": _SECTIONS, "td": _SECTIONS | {"tr"}, "th": _SECTIONS | {"tr"}}
_ENDS_FORMATTING = _names("applet caption marquee object td template th")
_SCOPES = _ENDS_FORMATTING | {"select", "table"}
_SPECIAL = _BLOCKS | _TABLE_PARTS | _SCOPES | {"button", "noscript"}
_CLOSES_OTHERS = _BLOCKS | _TABLE_PARTS | _names("a button hr nobr optgroup option rp rt table")
# In SVG and MathML: the elements that hold HTML, and the tags that end the drawing or formula.
_HOLDS_HTML = _names("desc foreignobject mi mn mo ms mtext title")
_ONLY_HTML = (
    _HEADINGS
    | (FORMATTING - {"a", "font"})
    | _names(
        "blockquote body br center dd div dl dt embed head hr img li listing menu meta ol p pre "
        "ruby span sub sup table ul var"
    )
)

# An inline element that holds only text leaves nothing open, and is passed over whole.
_TAG = re.compile(
    rf"""<(?: (?P<inline>a|span|b|i|em|strong|code)(?=[\s>]){ATTRIBUTES}>[^<]*+</(?P=inline)>
            | {COMMENT} | {RAW_ELEMENT} | (?P<end>/?)(?P<name>{NAME}){ATTRIBUTES}>? )""",
    FLAGS,
)
# A formatting tag, unless it is plainly closed in the same line of text.
_MAY_STAY_OPEN = re.compile(
    rf"""<(?=[abcefinstu])(?P<name>{"|".join(sorted(FORMATTING))})(?=[\s/>]){ATTRIBUTES}
         (?!>[^<]*+(?:</?(?:span|img|br)\b[^<>]*+>[^<]*+){{0,16}}+</(?P=name)>)""",
    FLAGS,
)
_CLASS = re.compile(r"""\sclass\s*=\s*["']?([a-z_-]*)""", FLAGS)


def exceeded_limit(html: str) -> str | None:
    """What there is too much of, such as "more than 1,000 attributes on one element"."""
    has_few_tags = len(html) <= _FEW_TAGS or html.count("<") <= _FEW_TAGS
    if has_few_tags and len(html) <= _FEW_CHARACTERS and not _may_have_a_crowded_element(html):
        return None
    if html.count("<") - html.count("</") > MAX_ELEMENTS:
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
    """This runs for every page, so only the stretches without an end tag are read."""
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


def bounded(html: str) -> str:
    """The HTML as it is, or with end tags that keep parsing linear in time and memory."""
    count = html.count("<")
    if count <= _QUICK_TAGS and count * _most_copies_per_tag(html) <= _FEW_COPIES:
        return html
    elements = _OpenElements()
    edits = []
    for tag in _TAG.finditer(html):
        if name := tag["name"]:
            text = tag[0]
            new = (elements.end if tag["end"] else elements.start)(name.lower(), text)
            if new != text:
                edits.append((tag.start(), tag.end(), new))
    if not elements.was_too_deep and elements.copies <= _FEW_COPIES + count:
        return html
    parts: list[str] = []
    position = 0
    for start, end, new in edits:
        parts += html[position:start], new
        position = end
    return "".join([*parts, html[position:]])


def _most_copies_per_tag(html: str) -> int:
    tags = collections.Counter(found[0] for found in _MAY_STAY_OPEN.finditer(html))
    links = {tag for tag in tags if tag[1] in "aA"}  # each closes the one before
    others = (_size(tag) * min(tags[tag], _SAME_COPIES) for tag in tags.keys() - links)
    return sum(others) + max(map(_size, links), default=0)


def _size(tag: str) -> int:
    """The memory of an element with its attributes, where one without any counts 1."""
    return 1 + len(tag) // 200 + len(tag.split()) // 3 + tag.count("=") // 3


class _Element(NamedTuple):
    name: str
    tag: str
    # Where in the stack the nearest of each kind is, be it this element. 0 is the root.
    special: int
    scope: int
    item_scope: int


class _OpenElements:
    """Follows the parser's stack of open elements, closely enough to tell what it will cost.

    `start` and `end` take each tag, and return what to write in its place: formatting then ends
    with its block, and the stack stays shallow.
    """

    def __init__(self) -> None:
        self.was_too_deep = False
        self.copies = 0  # an upper bound on what the parser would reopen in the unchanged page
        self._stack = [_Element("", "", 0, 0, 0)]
        self._places: dict[str, list[int]] = collections.defaultdict(lambda: [0])
        self._closed_early = 0  # how many elements past _KEPT_DEPTH already got an end tag
        self._unclosed: dict[str, list[int]] = collections.defaultdict(list)
        self._unclosed_size = 0

    def start(self, name: str, tag: str) -> str:
        places = self._places
        while (foreign := max(places["svg"][-1], places["math"][-1])) > self._stack[-1].scope:
            if name not in _ONLY_HTML:
                holds_html = name in _HOLDS_HTML
                return tag if tag.endswith("/>") else self._push(name, tag, is_scope=holds_html)
            self._pop_to(foreign)
        before = ""
        if name in _CLOSES_OTHERS:
            in_table = places["table"][-1] or places["template"][-1]
            if (name in _TABLE_PARTS and not in_table) or (name == "form" and places[name][-1]):
                return tag  # the parser ignores it
            before = self._close_for(name)
        if name in _NEVER_OPEN or (name in ("svg", "math") and tag.endswith("/>")):
            return before + tag
        return before + self._push(name, tag, is_scope=name in _SCOPES)

    def end(self, name: str, tag: str) -> str:
        place = self._last(*_HEADINGS) if name in _HEADINGS else self._places[name][-1]
        top = self._stack[-1]
        if place != len(self._stack) - 1 or not place:
            if name in FORMATTING and not place and not top.scope:
                self._forget_unclosed(name)
            if not place or place < self._barrier(name):
                return tag
            if name == "form" or (name in FORMATTING and place < top.special):
                self._remove(place)  # and the blocks in it stay open
                return tag
        if _KEPT_DEPTH <= place < _KEPT_DEPTH + self._closed_early:
            return self._pop_to(place) + " "
        return self._pop_to(place, is_closed=True) + tag

    def _push(self, name: str, tag: str, *, is_scope: bool) -> str:
        place = len(self._stack)
        before = self._make_room(name, tag) if place - self._closed_early > _MAX_DEPTH else ""
        _, _, special, scope, item_scope = self._stack[-1]
        if is_scope:
            special = scope = item_scope = place
        elif name in _SPECIAL:
            special = place
            item_scope = item_scope if name in ("address", "div", "p") else place
        self._stack.append(_Element(name, tag, special, scope, item_scope))
        self._places[name].append(place)
        return before + tag

    def _barrier(self, name: str) -> int:
        """The place of the element that an end tag cannot reach past."""
        top = self._stack[-1]
        if name == "template":
            return 0
        if name == "table" or name in _TABLE_PARTS:
            return self._last("table", "template")
        if name == "li":
            return max(top.scope, self._last("ol", "ul"))
        if name == "p":
            return max(top.scope, self._last("button"))
        return top.scope if name in _SPECIAL or name in FORMATTING else top.special

    def _close_for(self, name: str) -> str:
        """Close what a start tag closes."""
        top = self._stack[-1]
        if name in _TABLE_PARTS:
            return self._pop_to(self._last("table", "template", *_PARENTS.get(name, ())) + 1)
        if name in ("a", "nobr", "button"):
            self._forget_unclosed(name)
            return self.end(name, "") if self._places[name][-1] else ""
        if name in ("rp", "rt"):
            return self._pop_if("rp", "rt") if self._places["ruby"][-1] > top.scope else ""
        if name in ("option", "optgroup"):
            closed = self._pop_if("option")
            in_select = name == "optgroup" and self._stack[top.scope].name == "select"
            return closed + (self._pop_if("optgroup") if in_select else "")
        if name == "table" and self._last("table") > self._last("caption", "td", "th", "template"):
            return self._pop_to(self._last("table"))
        closed = ""
        item = self._stack[top.item_scope].name
        if name == item == "li" or (name in ("dd", "dt") and item in ("dd", "dt")):
            closed = self._pop_to(top.item_scope)
        if (place := self._places["p"][-1]) and place > self._barrier("p"):
            closed += self._pop_to(place)
        return closed + (self._pop_if(*_HEADINGS) if name in _HEADINGS else "")

    def _make_room(self, name: str, tag: str) -> str:
        """Close the inner half of the stack, between two of the elements that pile up if it can."""
        first = _KEPT_DEPTH + self._closed_early
        piled = self._stack[first]
        is_alike = name == piled.name and _CLASS.findall(tag) == _CLASS.findall(piled.tag[:500])
        if not is_alike and len(self._stack) - first < _MAX_DEPTH:
            return ""
        self.was_too_deep = True
        self._closed_early = len(self._stack) - _KEPT_DEPTH
        return "".join(f"</{each.name}>" for each in reversed(self._stack[first:]) if each.name)

    def _pop_to(self, place: int, *, is_closed: bool = False) -> str:
        """Pop the element at a place, and those in it. Returns the end tags to add for them."""
        stack = self._stack
        if place == len(stack):
            return ""
        self.copies += self._unclosed_size
        if is_closed and place == len(stack) - 1:  # nearly always
            self._places[stack.pop().name].pop()
            return ""
        popped = stack[place:]
        del stack[place:]
        end_tags: list[str] = []
        is_in_cell = False
        for at, (name, tag, *_) in enumerate(popped, place):
            if name:
                self._places[name].pop()
            is_in_cell = is_in_cell or name in _ENDS_FORMATTING
            if (
                not name
                or (is_closed and at == place)
                or 0 <= at - _KEPT_DEPTH < self._closed_early
            ):
                continue
            if name in FORMATTING and not is_in_cell:
                self._note_unclosed(name, tag)
            if self._closed_early or (not is_in_cell and (end_tags or name in FORMATTING)):
                end_tags.append(f"</{name}>")
        self._closed_early = max(0, min(self._closed_early, place - _KEPT_DEPTH))
        return "".join(reversed(end_tags))

    def _pop_if(self, *names: str) -> str:
        return self._pop_to(len(self._stack) - 1) if self._stack[-1].name in names else ""

    def _remove(self, place: int) -> None:
        """Leave a nameless element in its place, so that the other indexes stay valid."""
        self._places[self._stack[place].name].pop()
        self._stack[place] = self._stack[place]._replace(name="")

    def _last(self, *names: str) -> int:
        return max([self._places[name][-1] for name in names])

    def _note_unclosed(self, name: str, tag: str) -> None:
        self._unclosed[name].append(size := _size(tag))
        self._unclosed_size += size

    def _forget_unclosed(self, name: str) -> None:
        if self._unclosed[name]:
            self._unclosed_size -= self._unclosed[name].pop()

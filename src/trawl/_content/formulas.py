"""Formulas as TeX.

KaTeX, MathJax and MediaWiki write a formula several times: drawn, as MathML and as its source. It
is read once, from the source if that is there, and else from the MathML.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from trawl._content import layout
from trawl._content.text import one_line

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_SOURCE = 'script[type^="math/tex"]'  # MathJax 2 keeps it, after what it has drawn
_CANDIDATES = f"math, mjx-container, {_SOURCE}, .math, .arithmatex"
_WRAPPER = re.compile(r"\b(?:katex(?:-display)?|mwe-math-element|MathJax(?:_\w+)?)(?:\s|$)")
_DRAWN = re.compile(r"\b(?:MathJax|mjx-chtml|MJXc-display)")
_MAX_WRAPPERS = 4
_DELIMITED = re.compile(r"\s*+(?:\\\((.*)\\\)|\\\[(.*)\\\])\s*+", re.DOTALL)
_DISPLAY_STYLE = re.compile(r"\{\\(?:display|text)style (.*)\}")
_TEX_ANNOTATION = 'annotation[encoding*="tex" i]'
# A reader of Markdown that knows no TeX must find no tag, link or code in it.
_BEFORE_MARKUP = re.compile(r"<(?=[^\s\d=\\])|\](?=\()")

_MAX_DEPTH = 40
_SPECIAL = re.compile(r"[\\{}$%#&_^]")
_SPELLED = {"\\": r"\backslash ", "^": r"\wedge "}
_INVISIBLE = re.compile("[\u2061-\u2064\u200b]")
_UNSHOWN = frozenset({"annotation", "annotation-xml", "mphantom", "none", "mprescripts"})
# By tag and number of children. `{0}` is a child as it is, and `{{{0}}}` one in braces.
_LAYOUTS = {
    ("mfrac", 2): r"\frac{{{0}}}{{{1}}}",
    ("mroot", 2): r"\sqrt[{1}]{{{0}}}",
    ("msup", 2): "{base}^{{{1}}}",
    ("msub", 2): "{base}_{{{1}}}",
    ("msubsup", 3): "{base}_{{{1}}}^{{{2}}}",
    ("munderover", 3): "{base}_{{{1}}}^{{{2}}}",
    ("munder", 2): r"\underset{{{1}}}{{{0}}}",
    ("mover", 2): r"\overset{{{1}}}{{{0}}}",
}


def mark(root: LexborNode) -> None:
    """Mark the outermost element of each formula, and hide its other copies."""
    for node in root.css(_CANDIDATES):
        if node.tag == "script":
            _hide_drawing_before(node)
        elif node.tag == "math":
            node = _wrapper_of(node)
        elif node.tag != "mjx-container" and _delimited(node) is None:
            continue
        if node.tag == "script" or node.attrs.get(layout.DISPLAY) != "none":
            node.attrs[layout.DISPLAY] = "formula"


def tex_of(formula: LexborNode) -> tuple[str, bool]:
    """The TeX between dollar signs, or "", and whether it stands on a line of its own."""
    tex, is_block = _source(formula)
    tex = one_line(re.sub(r"(?<!\\)%.*", "", tex))  # a comment would swallow the joined lines
    if styled := _DISPLAY_STYLE.fullmatch(tex):
        tex = styled[1].strip()
    tex = _BEFORE_MARKUP.sub(r"\g<0> ", tex).replace("`", "\u2018")
    dollars = "$$" if is_block else "$"
    return tex and f"{dollars}{tex}{dollars}", is_block


def _source(formula: LexborNode) -> tuple[str, bool]:
    if formula.tag == "script":
        return formula.text(), "display" in (formula.attrs.get("type") or "")
    if delimited := _delimited(formula):
        return delimited[1] or delimited[2] or "", delimited[2] is not None
    is_block = formula.css_first('math[display="block"], mjx-container[display]') is not None
    if (annotation := formula.css_first(_TEX_ANNOTATION)) is not None:
        return annotation.text(), is_block
    if (source := formula.css_first("[data-latex], math[alttext]")) is not None:
        return source.attrs.get("data-latex") or source.attrs.get("alttext") or "", is_block
    math = formula.css_first("math")
    return _escaped(formula.text()) if math is None else _from_mathml(math, 0), is_block


def _delimited(node: LexborNode) -> re.Match[str] | None:
    """TeX that waits for a script to draw it."""
    text = node.first_child
    if text is None or not text.is_text_node or text.next is not None:
        return None
    return _DELIMITED.fullmatch(text.text_content or "")


def _wrapper_of(math: LexborNode) -> LexborNode:
    wrapper = node = math
    for _ in range(_MAX_WRAPPERS):
        if node.parent is None or node.parent.tag not in ("span", "div"):
            break
        node = node.parent
        if _WRAPPER.search(node.attrs.get("class") or ""):
            wrapper = node
    return wrapper


def _hide_drawing_before(script: LexborNode) -> None:
    node = script.prev
    while node is not None and node.is_element_node and _DRAWN.match(node.attrs.get("class") or ""):
        node.attrs[layout.DISPLAY] = "none"
        node = node.prev


def _from_mathml(node: LexborNode, depth: int) -> str:
    tag = node.tag or ""
    if tag in _UNSHOWN:
        return ""
    children = [child for child in node.iter() if child.is_element_node]
    if not children or depth > _MAX_DEPTH:
        return _token(tag, _escaped(node.text()))
    parts = [_from_mathml(child, depth + 1) for child in children]
    if template := _LAYOUTS.get((tag, len(parts))):
        if tag == "mfrac" and re.fullmatch("0[a-z]*", node.attrs.get("linethickness") or ""):
            template = r"{{{0} \atop {1}}}"
        is_token = children[0].tag in ("mi", "mn", "mo")
        return template.format(*parts, base=parts[0] if is_token else f"{{{parts[0]}}}")
    match tag:
        case "msqrt":
            return rf"\sqrt{{{''.join(parts)}}}"
        case "mtable":
            return r"\begin{matrix}" + r" \\ ".join(parts) + r"\end{matrix}"
        case "mtr" | "mlabeledtr":
            return " & ".join(parts)
        case "mfenced":
            opening, closing = node.attrs.get("open", "("), node.attrs.get("close", ")")
            return _escaped(opening or "") + ",".join(parts) + _escaped(closing or "")
        case "mmultiscripts":
            return _multiscripts([child.tag for child in children], parts)
    return "".join(parts)


def _multiscripts(tags: list[str | None], parts: list[str]) -> str:
    """The base, pairs of a subscript and a superscript, and then those that stand before it."""
    split = tags.index("mprescripts") if "mprescripts" in tags else len(tags)
    before, after = (
        "".join(f"{{}}{'_^'[n % 2]}{{{part}}}" for n, part in enumerate(scripts) if part)
        for scripts in (parts[split + 1 :], parts[1:split])
    )
    return before + parts[0] + after


def _token(tag: str, text: str) -> str:
    if tag in ("mtext", "ms") and text.strip():
        return rf"\text{{{text}}}"
    text = text.strip()
    if tag == "mspace":
        return " "
    return rf"\operatorname{{{text}}}" if len(text) > 1 and text.isalpha() else text


def _escaped(text: str) -> str:
    text = _INVISIBLE.sub("", text)
    return _SPECIAL.sub(lambda found: _SPELLED.get(found[0], f"\\{found[0]}"), text)

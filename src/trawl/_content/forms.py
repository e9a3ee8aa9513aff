"""What form fields show."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from trawl._content.text import one_line

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_NO_TEXT = frozenset({"password", "hidden", "file", "image", "color"})
# A button that shows the password turns its field into one for text.
_PASSWORD = re.compile("passw(?:or)?d", re.IGNORECASE)
# Themes open their menus and tabs with boxes that a style sheet hides.
_SWITCH = re.compile(r"toggle|\btab(?:s|bed)?\b")
_MAX_CLASSES = 500  # characters; each box reads those of its parent again


def value_of(field: LexborNode) -> str:
    """What an `input` shows. A box is "[x]" or "[ ]"."""
    attrs = field.attrs
    if is_box(field):
        around = None if field.parent is None else field.parent.attrs.get("class")
        if _SWITCH.search(f"{attrs.get('class')} {around}"[:_MAX_CLASSES]):
            return ""
        return "[x]" if "checked" in attrs else "[ ]"
    names = f"{attrs.get('autocomplete')} {attrs.get('name')} {attrs.get('id')}"
    if _type_of(field) in _NO_TEXT or _PASSWORD.search(names):
        return ""
    return one_line(attrs.get("value") or "")


def is_box(field: LexborNode) -> bool:
    return _type_of(field) in ("checkbox", "radio")


def choices_of(select: LexborNode) -> list[str]:
    """The labels of the options that are chosen. If none is, those of all that can be."""
    chosen = select.css("option[selected]")
    options = chosen if "multiple" in select.attrs else chosen[-1:]
    labels = map(_label, options or select.css("option:not([hidden])"))
    return [label for label in labels if label]


def _type_of(field: LexborNode) -> str:
    return (field.attrs.get("type") or "").lower()


def _label(option: LexborNode) -> str:
    return one_line(option.attrs.get("label") or option.text())

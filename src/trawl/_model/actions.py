"""Things to do on a page before it is read. They are values, so a backend can refuse them."""

from collections.abc import Callable
from typing import Any, ClassVar

import attrs

from trawl._model import parsing
from trawl._model.capability import Capability
from trawl._model.parsing import convert

# SECTION: The names of keys, as in the DOM's KeyboardEvent.key, on a US keyboard.

_MODIFIERS = {"alt": 1, "control": 2, "ctrl": 2, "meta": 4, "shift": 8}
_SHIFT = _MODIFIERS["shift"]
_NAMED = {
    "Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, "Space": 32, "PageUp": 33,
    "PageDown": 34, "End": 35, "Home": 36, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39,
    "ArrowDown": 40, "Insert": 45, "Delete": 46, **{f"F{n}": 111 + n for n in range(1, 13)},
}  # fmt: skip
_SPELLINGS = {name.lower(): name for name in _NAMED} | {" ": "Space"}
_TYPES = {"Enter": "\r", "Space": " "}


@attrs.frozen
class Key:
    name: str
    code: str  # of the physical key
    number: int  # the legacy keyCode
    text: str  # what it types
    modifiers: int


def key(value: object) -> Key:
    """Parse "Enter", "a" or "Control+Shift+ArrowLeft"."""
    chord = value if isinstance(value, str) else ""
    # The last character is never a separator, so that "+" is a key too.
    *held, last = chord[:-1].split("+")
    last += chord[-1:]
    named = _SPELLINGS.get(last.lower())
    known = named or (len(last) == 1 and last.isprintable())
    if not known or any(name.lower() not in _MODIFIERS for name in held):
        raise ValueError("a character or a key's name, such as Enter, ArrowDown or Control+a")
    modifiers = sum({_MODIFIERS[name.lower()] for name in held})
    if named:
        name, text = " " if named == "Space" else named, _TYPES.get(named, "")
        code, number = named, _NAMED[named]
    else:
        name = text = last.upper() if modifiers & _SHIFT else last
        code, number = "", 0
        if last.isascii() and last.isalnum():
            code, number = ("Digit" if last.isdigit() else "Key") + last.upper(), ord(last.upper())
    return Key(name, code, number, "" if modifiers & ~_SHIFT else text, modifiers)


# SECTION: Things to do on a page before it is read. They are values, so a backend can refuse them.


def _must_be(parse: Callable[[Any], object]) -> Callable[[Any, Any, Any], None]:
    def check(action: object, field: Any, value: object) -> None:
        if value is not None:
            convert(parse, value, f"{type(action).__name__}'s {field.name}")

    return check


def _selector_or_seconds(value: object) -> object:
    return parsing.selector(value) if isinstance(value, str) else parsing.seconds(value)


@attrs.frozen
class Click:
    """Click the first visible match, once there is one. If `optional`, only if there is one now."""

    needs: ClassVar = Capability.CLICK
    selector: str = attrs.field(validator=_must_be(parsing.selector))
    optional: bool = attrs.field(default=False, kw_only=True)


@attrs.frozen
class Fill:
    """Replace a field's text, or choose a <select>'s option."""

    needs: ClassVar = Capability.FILL
    selector: str = attrs.field(validator=_must_be(parsing.selector))
    text: str = attrs.field(repr=False, converter=str)


@attrs.frozen
class Press:
    """Press a key, such as "Enter" or "Control+a", on whatever has the focus."""

    needs: ClassVar = Capability.PRESS
    key: str = attrs.field(validator=_must_be(key))


@attrs.frozen
class Wait:
    """Wait until a selector matches, or for a number of seconds."""

    needs: ClassVar = Capability.WAIT
    until: str | float = attrs.field(validator=_must_be(_selector_or_seconds))


@attrs.frozen
class Scroll:
    """Scroll to the end until nothing new comes, `limit` times at most."""

    needs: ClassVar = Capability.SCROLL
    limit: int = attrs.field(default=50, validator=_must_be(parsing.whole(1)))


@attrs.frozen
class Evaluate:
    """Run a JavaScript expression. Its value, awaited, is added to `page.evaluated`."""

    needs: ClassVar = Capability.EVALUATE
    script: str = attrs.field(validator=_must_be(parsing.text))


Action = Click | Fill | Press | Wait | Scroll | Evaluate

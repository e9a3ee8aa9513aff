"""The names of keys, as in the DOM's KeyboardEvent.key, on a US keyboard."""

import attrs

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

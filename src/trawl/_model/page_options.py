"""How a page is loaded: its waits, actions, captures and pictures.

Actions are values, so a backend can see what they need, and refuse them up front.
"""

import enum
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Literal, TypeVar, get_args

import attrs
import msgspec

from trawl._model import parsing
from trawl._model.errors import ConfigError
from trawl._model.parsing import convert
from trawl._model.visitor import Picture

_MODIFIERS = {"alt": 1, "control": 2, "ctrl": 2, "meta": 4, "shift": 8}
_SHIFT = _MODIFIERS["shift"]
_KEY_CODES = {
    "Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, "Space": 32, "PageUp": 33,
    "PageDown": 34, "End": 35, "Home": 36, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39,
    "ArrowDown": 40, "Insert": 45, "Delete": 46, **{f"F{n}": 111 + n for n in range(1, 13)},
}  # fmt: skip
_KEY_NAMES = {name.lower(): name for name in _KEY_CODES} | {" ": "Space"}
_TYPED_TEXT = {"Enter": "\r", "Space": " "}

_O = TypeVar("_O", bound="PageOptions")


class Capability(enum.StrEnum):
    """Something that a renderer can do. A request that needs a missing one is refused."""

    SCRIPTS = "scripts"  # runs the page's JavaScript
    PLAIN = "plain"  # honours Request.plain
    STORED = "stored"  # reaches no site, so it needs no robots.txt, pace or login
    LIVE = "live"  # leases a tab
    POST = "post"
    LOGIN = "login"  # sends a storage state's cookies
    CAPTURE = "capture"
    SCREENSHOT = "screenshot"
    PDF = "pdf"
    CLICK = "click"
    FILL = "fill"
    PRESS = "press"
    WAIT = "wait"
    SCROLL = "scroll"
    EVALUATE = "evaluate"
    PAGINATE = "paginate"
    CLICK_ALL = "click_all"


@attrs.frozen
class Key:
    """A key on a US keyboard, named as in the DOM's KeyboardEvent."""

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
    named = _KEY_NAMES.get(last.lower())
    known = named or (len(last) == 1 and last.isprintable())
    if not known or any(name.lower() not in _MODIFIERS for name in held):
        raise ValueError("a character or a key's name, such as Enter, ArrowDown or Control+a")
    modifiers = sum({_MODIFIERS[name.lower()] for name in held})
    if named:
        name, text = " " if named == "Space" else named, _TYPED_TEXT.get(named, "")
        code, number = named, _KEY_CODES[named]
    else:
        name = text = last.upper() if modifiers & _SHIFT else last
        code, number = "", 0
        if last.isascii() and last.isalnum():
            code, number = ("Digit" if last.isdigit() else "Key") + last.upper(), ord(last.upper())
    return Key(name, code, number, "" if modifiers & ~_SHIFT else text, modifiers)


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
    """Scroll to the end until nothing new comes, `limit` times at most, and keep every row."""

    needs: ClassVar = Capability.SCROLL
    limit: int = attrs.field(default=50, validator=_must_be(parsing.whole(1)))


@attrs.frozen
class ClickAll:
    """Click each match that is not open yet, `limit` at most, and keep what each one shows."""

    needs: ClassVar = Capability.CLICK_ALL
    selector: str = attrs.field(validator=_must_be(parsing.selector))
    limit: int = attrs.field(default=1000, validator=_must_be(parsing.whole(1)))


@attrs.frozen
class Paginate:
    """Click a "next" or "load more" control until it is gone, disabled or brings nothing new.

    The rows of `limit` pages at most are kept. A `Scroll` or `ClickAll` that comes before it is
    repeated on each page.
    """

    needs: ClassVar = Capability.PAGINATE
    selector: str = attrs.field(validator=_must_be(parsing.selector))
    limit: int = attrs.field(default=1000, validator=_must_be(parsing.whole(1)))


@attrs.frozen
class Evaluate:
    """Run a JavaScript expression. Its value, awaited, is added to `page.evaluated`."""

    needs: ClassVar = Capability.EVALUATE
    script: str = attrs.field(validator=_must_be(parsing.text))


@attrs.frozen
class TypeText(Fill):
    """Add to the text of the field that has the focus. A job cannot store this action."""

    needs: ClassVar = Capability.LIVE


@attrs.frozen
class TakeCopy(Evaluate):
    """Add the page as it is now to `page.evaluated`. A job cannot store this action.

    As "html" it is `{"url": ..., "html": ...}`, and otherwise the bytes of a PDF or a picture.
    """

    needs: ClassVar = Capability.LIVE
    script: str = attrs.field(default="", init=False)
    form: Literal["html", "pdf"] | Picture = "html"


Action = Click | Fill | Press | Wait | Scroll | ClickAll | Paginate | Evaluate

_ACTIONS = {action.needs.value: action for action in get_args(Action)}


class WaitUntil(enum.StrEnum):
    """When a page is read."""

    SETTLED = "settled"
    DOMCONTENTLOADED = "domcontentloaded"
    LOAD = "load"


def _wait(value: WaitUntil | str | None) -> WaitUntil | None:
    return None if value is None else convert(parsing.one_of(WaitUntil), value, "wait")


def _selector(value: str | None) -> str | None:
    return None if value is None else convert(parsing.selector, value, "wait_for")


def _actions(value: Iterable[Action]) -> tuple[Action, ...]:
    actions = tuple(value) if isinstance(value, Iterable) else None
    if actions is None or not all(isinstance(action, Action) for action in actions):
        raise ConfigError("actions must be a list of actions, such as [trawl.Scroll()].")
    return actions


def _globs(value: str | Iterable[str]) -> tuple[str, ...]:
    return convert(parsing.globs, value, "capture") if value else ()


@attrs.frozen(kw_only=True)
class PageOptions:
    """A page is awaited (`wait`), then acted on, then searched for `wait_for`, then read."""

    wait: WaitUntil | None = attrs.field(default=None, converter=_wait)
    wait_for: str | None = attrs.field(default=None, converter=_selector)
    actions: tuple[Action, ...] = attrs.field(default=(), converter=_actions)
    capture: tuple[str, ...] = attrs.field(default=(), converter=_globs)
    screenshot: bool = False
    pdf: bool = False

    @property
    def needs(self) -> frozenset[Capability]:
        wanted = {
            Capability.CAPTURE: self.capture,
            Capability.SCREENSHOT: self.screenshot,
            Capability.PDF: self.pdf,
        }
        by_options = (capability for capability, needed in wanted.items() if needed)
        return frozenset([*by_options, *(action.needs for action in self.actions)])

    @property
    def fill_texts(self) -> tuple[str, ...]:
        return tuple(action.text for action in self.actions if isinstance(action, Fill))

    def merge(self, specific: _O) -> _O:
        """`specific` on top of these options: a request on a handler's, and that on a crawl's.

        Each of its waits replaces ours, and the rest adds up. Our actions run first. Merging twice
        is the same as once, since a crawl and its renderer can have the same defaults.
        """
        if self == _NO_OPTIONS:
            return specific
        has_ours = specific.actions[: len(self.actions)] == self.actions
        merged: dict[str, Any] = {
            "wait": specific.wait or self.wait,
            "wait_for": specific.wait_for or self.wait_for,
            "actions": specific.actions if has_ours else self.actions + specific.actions,
            "capture": tuple(dict.fromkeys(self.capture + specific.capture)),
            "screenshot": self.screenshot or specific.screenshot,
            "pdf": self.pdf or specific.pdf,
        }
        # A copy is validated all over again, and most requests need no change.
        is_same = all(value == getattr(specific, name) for name, value in merged.items())
        return specific if is_same else attrs.evolve(specific, **merged)


_NO_OPTIONS = PageOptions()
_WITHOUT_TEXT = attrs.filters.exclude(attrs.fields(Fill).text)


class StoredOptions(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """PageOptions as a job holds them: without `Fill`'s text, which may be a password."""

    wait: WaitUntil | None = None
    wait_for: str | None = None
    actions: tuple[tuple[str, dict[str, Any]], ...] = ()
    capture: tuple[str, ...] = ()
    screenshot: bool = False
    pdf: bool = False

    @property
    def lacks_fill_texts(self) -> bool:
        """Whether a `Fill` has no text. Jobs of format 1 stored the text."""
        return any(name == Fill.needs and "text" not in fields for name, fields in self.actions)


def store_options(options: PageOptions) -> dict[str, Any]:
    """The fields of a StoredOptions."""
    actions = tuple((a.needs.value, attrs.asdict(a, filter=_WITHOUT_TEXT)) for a in options.actions)
    return _fields_of(options) | {"actions": actions}


def load_options(stored: StoredOptions, fill_texts: Sequence[str]) -> dict[str, Any]:
    """The fields of a PageOptions."""
    texts, actions = iter(fill_texts), []
    for name, fields in stored.actions:
        text = {"text": next(texts)} if fill_texts and name == Fill.needs else {}
        actions.append(_ACTIONS[name](**text | fields))
    return _fields_of(stored) | {"actions": actions}


def _fields_of(options: PageOptions | StoredOptions) -> dict[str, Any]:
    return {name: getattr(options, name) for name in StoredOptions.__struct_fields__}

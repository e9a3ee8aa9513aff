"""How a page is loaded: its waits, actions, captures and pictures."""

import enum
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar, get_args

import attrs
import msgspec

from trawl._model import parsing
from trawl._model.actions import Action, Fill
from trawl._model.capability import Capability
from trawl._model.errors import SetupError
from trawl._model.parsing import convert

_O = TypeVar("_O", bound="PageOptions")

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
        raise SetupError("actions must be a list of actions, such as [trawl.Scroll()].")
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

        Its waits replace ours, and everything else adds up. Our actions run first. Merging twice
        is the same as once, since a crawl and its renderer can have the same defaults.
        """
        if self == _NO_OPTIONS:
            return specific
        waits = specific if specific.wait or specific.wait_for else self
        has_ours = specific.actions[: len(self.actions)] == self.actions
        merged: dict[str, Any] = {
            "wait": waits.wait,
            "wait_for": waits.wait_for,
            "actions": specific.actions if has_ours else self.actions + specific.actions,
            "capture": tuple(dict.fromkeys(self.capture + specific.capture)),
            "screenshot": self.screenshot or specific.screenshot,
            "pdf": self.pdf or specific.pdf,
        }
        # A copy is validated all over again, and most requests need no change.
        is_same = all(value == getattr(specific, name) for name, value in merged.items())
        return specific if is_same else attrs.evolve(specific, **merged)


_NO_OPTIONS = PageOptions()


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
        """False also where format 1 stored them."""
        return any(name == Fill.needs and "text" not in fields for name, fields in self.actions)


def store_options(options: PageOptions) -> dict[str, Any]:
    """The fields of a StoredOptions."""
    without_text = attrs.filters.exclude(attrs.fields(Fill).text)
    actions = tuple((a.needs.value, attrs.asdict(a, filter=without_text)) for a in options.actions)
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

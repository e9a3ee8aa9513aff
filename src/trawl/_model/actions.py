"""Things to do on a page before it is read. They are values, so a backend can refuse them."""

from collections.abc import Callable
from typing import Any, ClassVar

import attrs

from trawl._model import keys, parsing
from trawl._model.capability import Capability
from trawl._model.option import convert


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
    key: str = attrs.field(validator=_must_be(keys.key))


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

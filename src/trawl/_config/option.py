"""How a setting is declared. Flag, variable, config key and keyword all come from here."""

import difflib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import attrs

from trawl._model.errors import ConfigError
from trawl._model.parsing import convert

_T = TypeVar("_T")
_S = TypeVar("_S", bound=attrs.AttrsInstance)


@attrs.frozen
class Option:
    """What a setting's field carries besides its default: its parser, and how --help shows it."""

    parse: Callable[[Any], object]
    group: str
    help: str
    metavar: str | None = None  # None for a switch
    short: str | None = None
    repeatable: bool = False
    secret: bool = False  # never shown, never stored
    shapes_records: bool = False  # a job refuses to resume with another value


def option(default: object, parse: Callable[[Any], object], group: str, **details: Any) -> Any:
    declared = Option(parse, group, **details)

    def converter(value: object, field: "attrs.Attribute[object]") -> object:
        if value is None or value is default:
            return default
        return convert(parse, value, field.name, secret=declared.secret)

    return attrs.field(
        default=default,
        converter=attrs.Converter(converter, takes_field=True),
        repr=not declared.secret,
        metadata={Option: declared},
    )


def options_of(*classes: type[attrs.AttrsInstance]) -> dict[str, Option]:
    return {field.name: field.metadata[Option] for cls in classes for field in attrs.fields(cls)}


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def pick(cls: type[_S], given: Mapping[str, object]) -> _S:
    """Build `cls` from those of the given options that it declares."""
    return cls(**{name: given[name] for name in options_of(cls) if name in given})


def changed(settings: attrs.AttrsInstance) -> dict[str, Any]:
    """The values that differ from their defaults."""
    values = ((field, getattr(settings, field.name)) for field in attrs.fields(type(settings)))
    return {field.name: value for field, value in values if value != field.default}


def refuse_unknown(given: Mapping[str, object], known: Mapping[str, Option], where: str) -> None:
    for name in sorted(given.keys() - known.keys()):
        close = difflib.get_close_matches(name, known, n=1)
        remedy = f"did you mean {close[0]!r}?" if close else f"it takes {', '.join(known)}."
        raise ConfigError(f"{where} has no option {name!r}; {remedy}")

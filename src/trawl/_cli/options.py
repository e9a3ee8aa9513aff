"""Settings as flags. A flag overrides its TRAWL_ variable, which overrides the --config file."""

import collections
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import attrs
import click

from trawl._cli.terminal import use_log_format
from trawl._config.option import Option, flag_of, options_of, refuse_unknown
from trawl._config.settings import EVERY_GROUP
from trawl._model.errors import ConfigError
from trawl._model.parsing import convert

_SECTIONS = (
    "Service",
    "Fleet",
    "Load",
    "Backend",
    "Input",
    "Output",
    "Pages",
    "Nodes",
    "Links",
    "Extraction",
    "Changes",
    "Politeness",
    "Network",
    "Browser",
    "Limits",
    "Watching",
    "Prices",
    "General",
)


class Flag(click.Option):
    """A flag that --help lists under its section."""

    def __init__(self, *arguments: Any, section: str, **details: Any) -> None:
        super().__init__(*arguments, **details)
        self.section = section


class SectionedCommand(click.Command):
    """A command whose --help groups the flags into sections."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = collections.defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (line := parameter.get_help_record(ctx)):
                section = parameter.section if isinstance(parameter, Flag) else "General"
                flag, text = line
                # Padded, so that the sections line up with each other.
                sections[section].append((f"{flag:22}", text))
        for title in sorted(sections, key=_SECTIONS.index):
            with formatter.section(title):
                formatter.write_dl(sections[title], col_max=22)


def command(
    *groups: type[attrs.AttrsInstance],
    without: Collection[str] = (),
    helps: Mapping[str, str] | None = None,
) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a command that takes these settings, and pass them to it as `options`."""
    declared = {name: option for name, option in options_of(*groups).items() if name not in without}
    for name, text in (helps or {}).items():
        declared[name] = attrs.evolve(declared[name], help=text)

    def decorate(function: Callable[..., Any]) -> click.Command:
        def call(config: str | None, **given: Any) -> Any:
            flags = {name: given.pop(name) for name in declared}
            options = _resolve(declared, flags, config)
            with use_log_format(options.get("log_format")):
                return function(options=options, **given)

        made = click.command(cls=SectionedCommand)(function)
        made.callback = call
        made.params += [flag_for(name, option) for name, option in declared.items()]
        config_help = "A TOML file of these settings. Flags and TRAWL_* variables override it."
        made.params.append(
            click.Option(["--config"], metavar="FILE", envvar="TRAWL_CONFIG", help=config_help)
        )
        return made

    return decorate


def flag_for(name: str, option: Option) -> Flag:
    names = [*filter(None, [option.short]), flag_of(name)]
    if option.metavar is None:
        return Flag(names, is_flag=True, help=option.help, section=option.group)
    return Flag(
        names,
        metavar=option.metavar,
        multiple=option.repeatable,
        help=option.help,
        section=option.group,
    )


def _resolve(
    declared: Mapping[str, Option], flags: Mapping[str, Any], config: str | None
) -> dict[str, object]:
    in_file = _read_config(config, declared) if config else {}
    options = {}
    for name, option in declared.items():
        variable = f"TRAWL_{name.upper()}"
        if flags[name] not in (None, False, ()):
            value, label = flags[name], flag_of(name)
        elif os.environ.get(variable):
            value, label = os.environ[variable], variable
        elif name in in_file:
            value, label = in_file[name], f"{name} in {config}"
        else:
            continue
        options[name] = convert(option.parse, value, label, secret=option.secret)
    return options


def _read_config(path: str, declared: Mapping[str, Option]) -> dict[str, object]:
    import tomllib

    try:
        values = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}. Check --config.") from None
    except ValueError as error:
        raise ConfigError(f"{path} is not TOML in UTF-8: {error}. Correct it.") from None
    options = {key.replace("-", "_"): value for key, value in values.items()}
    refuse_unknown(options, options_of(*EVERY_GROUP) | dict(declared), path)
    return options

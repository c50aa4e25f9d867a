"""Command-line options, made from the settings' definitions."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
import msgspec

from ctronline.errors import InputError
from ctrstream.settings import ENVIRONMENT_PREFIX, Settings, load_settings

Command = Callable[..., None]

FILE_SECTIONS = ("calendar", "model", "events", "files")
INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)


def with_settings(*sections: str) -> Callable[[Command], Command]:
    """Give a command the flags of these sections, and call it with `settings` in their place."""
    names = Settings.names_in(*sections)
    fields = [
        field
        for field in msgspec.structs.fields(Settings)
        if field.name in names and get_args(field.type)[-1].extra["flag"]
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def call(config: Path | None, **arguments: Any) -> None:
            settings = load_settings({field.name: arguments.pop(field.name) for field in fields}, config)
            command(settings=settings, **arguments)

        decorated: Command = click.option(
            "--config", type=INPUT_FILE, envvar=f"{ENVIRONMENT_PREFIX}CONFIG", help="TOML file of settings."
        )(call)
        for field in reversed(fields):
            decorated = _option(field)(decorated)
        return decorated

    return decorate


def refuse_overwrite(source: Path, *outputs: Path | None) -> None:
    taken = [source.resolve()]
    for output in filter(None, outputs):
        if output.resolve() in taken or (output.exists() and output.samefile(source)):
            raise InputError(f"Writing {output} would overwrite another of this command's files. Choose another name.")
        taken.append(output.resolve())


def _option(field: msgspec.structs.FieldInfo) -> Callable[[Command], Command]:
    kind, about = get_args(field.type)
    choices = click.Choice(get_args(kind), case_sensitive=False) if get_origin(kind) is Literal else None
    default = f"  [default: {field.default}]" if field.default not in ("", (), None, 0, msgspec.NODEFAULT) else ""
    metavar = None if choices else "NUMBER" if field.default is None or kind in (int, float) else "TEXT"
    return click.option(
        f"--{field.name.replace('_', '-')}", type=choices, metavar=metavar, help=about.description + default
    )

"""`adx-conformance.toml` in the working directory, which holds any option under its flag's name."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path

import click

from adx_conformance.values.errors import CannotRun

FILE = Path("adx-conformance.toml")
# Each command writes something else to --out, so at the top of the file it is only `run`'s.
OWN_TO_RUN = {"out"}


def defaults(commands: Mapping[str, click.Command]) -> dict[str, dict[str, object]]:
    """By command. A table named after a command holds options for that one alone."""
    if not FILE.exists():
        return {}
    try:
        written = tomllib.loads(FILE.read_text(encoding="utf-8-sig"))
    except (ValueError, OSError) as error:
        raise CannotRun(f"{FILE}: {error}") from None
    flags = {
        name: {each.opts[0][2:]: each for each in command.params if isinstance(each, click.Option)}
        for name, command in commands.items()
    }
    tables = {key: table for key, table in written.items() if key in commands and isinstance(table, dict)}
    common = {key.replace("_", "-"): value for key, value in written.items() if key not in tables}
    _check(common, {flag for options in flags.values() for flag in options}, "")
    found = {}
    for name, options in flags.items():
        own = {key.replace("_", "-"): value for key, value in tables.get(name, {}).items()}
        _check(own, set(options), f" of `{name}`")
        shared = {
            key: common[key] for key in common if key in options and (name == "run" or key not in OWN_TO_RUN)
        }
        found[name] = {
            str(options[key].name): _value(key, value, options[key]) for key, value in (shared | own).items()
        }
    return found


def _check(written: Mapping[str, object], known: set[str], whose: str) -> None:
    for key in written.keys() - known:
        hint = "".join(f"; try {close}" for close in difflib.get_close_matches(key, known, n=1))
        raise CannotRun(f"{FILE}: {key} is not an option{whose}{hint}")


def _value(key: str, value: object, option: click.Option) -> object:
    """As the text that the flag would be given, so that click reads both alike."""
    if isinstance(value, dict) and option.multiple:
        pairs = (
            (name, item)
            for name, items in value.items()
            for item in (items if isinstance(items, list) else [items])
        )
        value = [f"{name}={item}" for name, item in pairs]
    items = value if isinstance(value, list) and option.multiple else [value]
    if any(
        not isinstance(item, str | int | float) or isinstance(item, bool) != option.is_flag for item in items
    ):
        wanted = (
            "true or false"
            if option.is_flag
            else "a list of strings"
            if option.multiple
            else "one string or number"
        )
        raise CannotRun(f"{FILE}: {key} takes {wanted}")
    return list(map(str, items)) if option.multiple else value if option.is_flag else str(value)

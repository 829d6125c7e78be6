"""The options that several commands share. Each is a field of `Settings`."""

from collections.abc import Callable
from pathlib import Path

import click

from adx_conformance.drift.rules import FAILING
from adx_conformance.run.settings import PROFILE_NAMES, Settings

_DEFAULT = Settings()
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OPTIONS = {
    "contract": click.option(
        "--contract",
        metavar="SRC",
        multiple=True,
        help="Upstream's OpenAPI: a folder, a checkout, files or URLs.  [default: the built-in lock]",
    ),
    "base": click.option(
        "--base",
        metavar="OLD",
        multiple=True,
        help="What --contract must not drift from.  [default: the built-in lock]",
    ),
    "base_ref": click.option(
        "--base-ref", metavar="REF", help="Hold --contract to its own files at this git ref."
    ),
    "waivers": click.option(
        "--waivers", type=_FILE, help="Accepted changes of the contract, as for `drift`."
    ),
    "fail_on": click.option(
        "--fail-on",
        type=click.Choice(list(FAILING)),
        default=_DEFAULT.fail_on,
        show_default=True,
        help="The mildest class of drift that fails the run.",
    ),
    "target": click.option(
        "--target",
        metavar="NAME=URL",
        multiple=True,
        help="A server of your own. Its token goes in ADX_TOKEN_<NAME>. Repeatable.",
    ),
    "supports": click.option(
        "--supports",
        metavar="OPERATION",
        multiple=True,
        help="What it implements: names or globs, `!` before those to leave out, "
        "`NAME=` before those of one target. Repeatable.  [default: all]",
    ),
    "like": click.option(
        "--like",
        type=click.Choice(["execd"]),
        help="Hold each --target to execd where the contract is silent.",
    ),
    "shim": click.option("--shim", metavar="URL", help="A running shim.  [default: start one]"),
    "shim_token": click.option("--shim-token", envvar="ADX_SHIM_TOKEN", show_envvar=True, help="Its token."),
    "dialect": click.option(
        "--dialect",
        type=click.Choice(["py", "execd"]),
        help="The dialect that the shim must speak. With --target, it starts the shim too.  [default: py]",
    ),
    "isolation": click.option(
        "--isolation",
        type=click.Choice(["bubblewrap", "none"]),
        help="For the shim that is started.  [default: bubblewrap where it runs]",
    ),
    "execd": click.option(
        "--execd",
        metavar="URL|PATH",
        help="Bare execd, an ADX platform, or a binary to start.  [default: recorded]",
    ),
    "execd_token": click.option(
        "--execd-token",
        envvar=["ADX_EXECD_TOKEN", "EXECD_HTTP_TOKEN"],
        show_envvar=True,
        help="Its token or API key.",
    ),
    "image": click.option("--image", help="The image for environments on a platform or a --target."),
    "ca_file": click.option("--ca-file", type=_FILE, help="Trust this CA for https targets."),
    "allow_remote": click.option(
        "--allow-remote", is_flag=True, help="Allow targets that are not on loopback."
    ),
    "answer_timeout": click.option(
        "--answer-timeout",
        metavar="SECONDS",
        type=click.FloatRange(0, 3600, min_open=True),
        default=_DEFAULT.answer_timeout,
        show_default=True,
        help="How long one answer may take.",
    ),
    "recordings": click.option(
        "--recordings", type=_FILE, help="Recorded scenarios, in place of the built-in ones."
    ),
    "allowlist": click.option(
        "--allowlist",
        type=click.Path(exists=True, path_type=Path),
        multiple=True,
        help="A folder replaces the built-in allowlist. A file joins it, or replaces the file of its name.",
    ),
    "profile": click.option(
        "--profile",
        type=click.Choice(PROFILE_NAMES),
        default=_DEFAULT.profile,
        show_default=True,
        help="What the servers declare: `core` is three endpoints and six actions.",
    ),
    "only": click.option(
        "--only",
        metavar="OPERATION",
        multiple=True,
        help="An action name, an operation id or a glob. Repeatable.",
    ),
    "seed": click.option(
        "--seed",
        type=click.IntRange(0, 2**63 - 1),
        default=_DEFAULT.seed,
        show_default=True,
        help="Picks the cases.",
    ),
    "budget": click.option(
        "--budget",
        metavar="SECONDS",
        type=click.FloatRange(0, 86400),
        default=_DEFAULT.budget,
        help="After the usual cases, go on with new ones until the run has taken this long.",
    ),
    "fail_fast": click.option("--fail-fast", is_flag=True, help="Stop at the first new finding."),
}


Command = Callable[..., None]


def settings_options(*, without: str = "") -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for name, option in reversed(_OPTIONS.items()):
            command = command if name in without.split() else option(command)
        return command

    return decorate

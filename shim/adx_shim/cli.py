"""The `adx-shim` command."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

import click

from adx_shim.settings import CHOICES, DEFAULT_BIND


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="adx-conformance")
def main() -> None:
    """Serve the ADX API over the yr runtime, and manage a running shim."""


@main.command()
@click.option("--bind", metavar="HOST:PORT", help=f"A loopback address.  [default: {DEFAULT_BIND}]")
@click.option(
    "--dialect", type=click.Choice(CHOICES["dialect"]), help="Whose answers to give.  [default: py]"
)
@click.option(
    "--isolation",
    type=click.Choice(CHOICES["isolation"]),
    help="With none, commands run on this machine as you.  [default: bubblewrap]",
)
@click.option(
    "--network",
    type=click.Choice(CHOICES["network"]),
    help="With host, environments share this machine's network; it needs a token.  [default: none]",
)
@click.option(
    "--state-dir", metavar="DIR", help="Where everything is kept.  [default: ~/.local/state/adx-shim]"
)
@click.option("--token", help="Require this as X-Auth or Bearer. ADX_SHIM_TOKEN keeps it out of `ps`.")
@click.option("--yr-address", metavar="HOST:PORT", help="Run environments on this yr cluster.")
@click.option(
    "--ignore",
    metavar="FIELD",
    multiple=True,
    help="Accept this create field even where it cannot be applied. Repeat it, or say all.",
)
@click.option(
    "--pull",
    type=click.Choice(CHOICES["pull"]),
    help="When to ask a registry for an image.  [default: missing]",
)
def serve(ignore: tuple[str, ...], **options: str | None) -> None:
    """Serve the API on loopback until SIGTERM or Ctrl-C.

    Each option can also be set by a variable: ADX_SHIM_BIND, ADX_SHIM_STATE_DIR and so on.
    """
    options["ignore"] = ",".join(ignore) if ignore else None
    for name, value in options.items():
        if value == "":  # `--token "$UNSET"` must not serve without one.
            raise click.BadParameter("it is empty", param_hint=f"--{name.replace('_', '-')}")
        if value:
            os.environ[f"ADX_SHIM_{name.upper()}"] = value
    from adx_shim.server import Application

    try:
        Application().run()
    except SystemExit as stop:
        # A worker that cannot boot ends gunicorn with a status of its own.
        sys.exit(2 if stop.code else 0)


@main.group()
def command() -> None:
    """Manage a running shim: pause and resume, snapshots and volumes.

    Exits with 1 if the shim refuses, and with 2 if it does not answer. Nothing is retried.
    """


def _connection_options(function: Callable[..., None]) -> Callable[..., None]:
    url = click.option(
        "--url", envvar=["ADX_SHIM_URL", "ADX_SHIM_BIND"], default=f"http://{DEFAULT_BIND}", show_default=True
    )
    token = click.option("--token", envvar="ADX_SHIM_TOKEN", show_envvar=True, help="The shim's token.")
    return url(token(function))


def _call(url: str, token: str | None, name: str | None = None, body: object = None) -> Any:
    from adx_shim.providers import client

    try:
        return client.call(url, token, name, body)
    except (client.CommandFailed, client.NoAnswer) as error:
        # The message may quote a name that holds control characters.
        text = "".join(
            character if character.isprintable() else ascii(character)[1:-1] for character in str(error)
        )
        click.echo(f"adx-shim: {text}", err=True)
        sys.exit(1 if isinstance(error, client.CommandFailed) else 2)


def _show(document: object) -> None:
    click.echo(json.dumps(document, indent=2))


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print the whole descriptors.")
@_connection_options
def list_commands(as_json: bool, url: str, token: str | None) -> None:
    """List the commands."""
    listing = _call(url, token)
    if as_json:
        _show(listing)
        return
    for descriptor in listing["commands"]:
        click.echo("{id:18}{effect:8}{description}".format(**descriptor))


@command.command()
@click.argument("name")
@_connection_options
def info(name: str, url: str, token: str | None) -> None:
    """Print a command's descriptor, with the schemas of its input and output."""
    _show(_call(url, token, name))


@command.command()
@click.argument("name")
@click.option("--input", "arguments", metavar="JSON", default="{}", help="The command's input.")
@click.option("--yes", is_flag=True, help="Confirm a write or a delete.")
@_connection_options
def run(name: str, arguments: str, yes: bool, url: str, token: str | None) -> None:
    """Run a command, and print its result.

    \b
    adx-shim command run volumes.create --input '{"name": "data"}' --yes
    """
    try:
        document = json.loads(arguments)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it is not JSON: {error}", param_hint="--input") from None
    _show(_call(url, token, name, {"input": document, "confirm": yes}))

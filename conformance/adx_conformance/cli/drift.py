"""`adx-conformance drift`: say what changed in the contract."""

from pathlib import Path

import click

from adx_conformance.profiles import PROFILES

_GRAVEST_FIRST = ("breaking", "implementer", "wording")


@click.command()
@click.argument("new", nargs=-1, required=True)
@click.option("--base", metavar="OLD", multiple=True, help="Compare with this, not with the built-in lock.")
@click.option(
    "--format", "style", type=click.Choice(["text", "markdown", "json"]), default="text", show_default=True
)
@click.option(
    "--fail-on",
    type=click.Choice([*_GRAVEST_FIRST, "never"]),
    default="wording",
    show_default=True,
    help="The mildest class of change that exits 1.",
)
@click.option(
    "--profile",
    type=click.Choice(list(PROFILES)),
    default="full",
    show_default=True,
    help="The operations that count as declared.",
)
@click.option(
    "--allowlist",
    "allowlists",
    metavar="PATH",
    type=click.Path(path_type=Path),
    multiple=True,
    help="A file or folder of entries, as for `run`.",
)
def drift(
    new: tuple[str, ...],
    base: tuple[str, ...],
    style: str,
    fail_on: str,
    profile: str,
    allowlists: tuple[Path, ...],
) -> None:
    """Compare a contract with the lock, per endpoint and per action.

    NEW and OLD are each a folder, an agent-dx checkout, a lock, or the contract's files or URLs.
    """
    from adx_conformance import allowlist
    from adx_conformance.contract.load import load
    from adx_conformance.drift.compare import compare
    from adx_reports.drift import as_json, as_markdown, as_text

    old = load(base)
    changes = compare(old, load(new, old), allowlist.load(allowlists), PROFILES[profile])
    click.echo({"text": as_text, "markdown": as_markdown, "json": as_json}[style](changes))
    failing = () if fail_on == "never" else _GRAVEST_FIRST[: _GRAVEST_FIRST.index(fail_on) + 1]
    raise SystemExit(int(any(change.impact in failing for change in changes)))

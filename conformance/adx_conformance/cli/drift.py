"""`adx-conformance drift`: say what changed in the contract."""

from pathlib import Path

import click

from adx_conformance.drift.rules import FAILING
from adx_conformance.run.settings import PROFILE_NAMES


@click.command()
@click.argument("new", nargs=-1, required=True)
@click.option("--base", metavar="OLD", multiple=True, help="Compare with this, not with the built-in lock.")
@click.option(
    "--base-ref",
    metavar="REF",
    help="Compare with NEW as it was at this git ref. `main...` is where the branch left main.",
)
@click.option(
    "--waivers",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="A YAML list of accepted changes, each with its `id` and a `reason`.",
)
@click.option(
    "--format", type=click.Choice(["text", "markdown", "json", "github"]), default="text", show_default=True
)
@click.option(
    "--fail-on",
    type=click.Choice(list(FAILING)),
    default="wording",
    show_default=True,
    help="The mildest class of change that exits 1.",
)
@click.option(
    "--profile",
    type=click.Choice(PROFILE_NAMES),
    default="full",
    show_default=True,
    help="The operations that count as declared.",
)
@click.option(
    "--allowlist",
    metavar="PATH",
    type=click.Path(path_type=Path),
    multiple=True,
    help="A file or folder of entries, as for `run`.",
)
def drift(
    new: tuple[str, ...],
    base: tuple[str, ...],
    base_ref: str | None,
    waivers: Path | None,
    format: str,  # noqa: A002
    fail_on: str,
    profile: str,
    allowlist: tuple[Path, ...],
) -> None:
    """Compare a contract with an older one, per endpoint and per action.

    NEW and OLD are each a folder, an agent-dx checkout, a lock, or the contract's files or URLs.
    """
    from adx_conformance.drift.review import review
    from adx_conformance.operations.catalogue import PROFILES
    from adx_conformance.verdict.allowlist import load as load_entries
    from adx_reports.drift import FORMATS

    found = review(
        new,
        base=base,
        base_ref=base_ref,
        waivers=waivers,
        fail_on=fail_on,
        entries=load_entries(allowlist),
        declared=PROFILES[profile],
    )
    click.echo(FORMATS[format](found.changes, found.unmatched))
    raise SystemExit(int(found.fails))

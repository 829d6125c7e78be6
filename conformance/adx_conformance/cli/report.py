"""`adx-conformance report`: render a saved run again, and compare it with earlier ones."""

from pathlib import Path

import click

from adx_conformance.values.errors import CannotRun

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("run", metavar="RUN", type=_PATH)
@click.option(
    "--since",
    metavar="OLD",
    type=_PATH,
    multiple=True,
    help="An earlier run. Repeat it for a trend; the findings are compared with the latest.",
)
@click.option("--name", metavar="RELEASE", help="The release that RUN tested. It is saved with --out.")
@click.option(
    "--out", metavar="DIR", type=_PATH, help="Also write the reports, the badge and findings/ here."
)
def report(run: Path, since: tuple[Path, ...], name: str | None, out: Path | None) -> None:
    """Show a saved run, and write its reports again.

    RUN and OLD are each the report.json of a run, or its folder. The exit code is that of RUN.
    """
    from msgspec.structs import replace
    from rich.console import Console

    from adx_reports import files, reproducers, terminal
    from adx_reports.record import EXIT_CODES

    try:
        record = files.read(run)
        earlier = [(files.read(path), _name_of(path)) for path in since]
    except files.BadRecord as error:
        raise CannotRun(str(error)) from error
    releases = [replace(old, name=old.name or stored_as) for old, stored_as in earlier]
    record = replace(record, name=name or record.name)
    folder = out or (run if run.is_dir() else run.parent)
    if out or (folder / reproducers.FOLDER).is_dir():
        record = reproducers.located(record, folder)
    if out:
        try:
            files.write_all(record, out, releases)
        except OSError as error:
            raise CannotRun(f"cannot write the reports to {out}: {error.strerror}") from error
    terminal.print_summary(record, Console(), releases)
    if name and not out:
        click.echo("The name was not saved. Give --out DIR to keep it for a later --since.", err=True)
    raise SystemExit(EXIT_CODES[record.verdict])


def _name_of(path: Path) -> str:
    """A run that was given no name goes by that of its folder or file."""
    path = path.absolute()
    return path.parent.name if path.name == "report.json" else path.name.removesuffix(".json")

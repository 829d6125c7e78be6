"""`adx-conformance report`: render a saved run again."""

from pathlib import Path

import click

from adx_conformance.values.errors import CannotRun

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("run", metavar="RUN.json", type=_PATH)
@click.option(
    "--since", metavar="OLD.json", type=_PATH, help="Lead with what changed since this earlier run."
)
@click.option("--out", metavar="DIR", type=_PATH, help="Also write the HTML, Markdown, JUnit and JSON here.")
def report(run: Path, since: Path | None, out: Path | None) -> None:
    """Show a saved run, and write its reports again.

    RUN.json is the report.json of a run, or its folder. The exit code is that run's.
    """
    from rich.console import Console

    from adx_reports import files, terminal
    from adx_reports.record import EXIT_CODES

    try:
        record, earlier = files.read(run), files.read(since) if since else None
        if out:
            files.write_all(record, out, earlier)
    except files.BadRecord as error:
        raise CannotRun(str(error)) from error
    except OSError as error:
        raise CannotRun(f"cannot write the reports to {out}: {error.strerror}") from error
    terminal.print_summary(record, Console(), earlier)
    raise SystemExit(EXIT_CODES[record.verdict])

"""`adx-conformance run`: the gate."""

from pathlib import Path
from typing import Any

import click

from adx_conformance.cli.options import settings_options
from adx_conformance.run.settings import Settings


@click.command()
@settings_options()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="adx-report",
    show_default=True,
    help="Where the reports and new findings go.",
)
@click.option(
    "--format",
    type=click.Choice(["text", "github"]),
    default="text",
    show_default=True,
    help="`github` adds annotations for a workflow.",
)
def run(out: Path, format: str, **options: Any) -> None:  # noqa: A002
    """Fuzz servers against the contract, and compare them with execd."""
    from adx_conformance.run.start import shim_ahead

    settings = Settings(**options)
    with shim_ahead(settings) as shim:
        from rich.console import Console

        from adx_conformance.run.gate import Gate
        from adx_conformance.run.plan import make_plan
        from adx_conformance.run.progress import progress_shown
        from adx_conformance.run.tasks import run_to_end
        from adx_reports import annotations, files, terminal
        from adx_reports.record import EXIT_CODES
        from adx_reports.text import plain

        plan = make_plan(settings)
        out.mkdir(parents=True, exist_ok=True)
        with progress_shown() as progress:
            record = run_to_end(Gate(plan, progress).run(out, shim))
    files.write_all(record, out)
    terminal.print_summary(record, Console())
    for line in annotations.lines(record) if format == "github" else ():
        click.echo(line)
    click.echo(f"Reports: {plain(str(out / 'report.html'))}")
    raise SystemExit(EXIT_CODES[record.verdict])

"""`adx-conformance run`: the gate."""

from pathlib import Path
from typing import Any

import click

from adx_conformance.cli.options import settings_options
from adx_conformance.settings import Settings


@click.command()
@settings_options()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="adx-report",
    show_default=True,
    help="Where the reports and new findings go.",
)
def run(out: Path, **options: Any) -> None:
    """Fuzz the shim and execd against the contract, and compare them."""
    from rich.console import Console

    from adx_conformance.gate import Gate
    from adx_conformance.plan import make_plan
    from adx_conformance.progress import progress_shown
    from adx_conformance.tasks import run_to_end
    from adx_reports import files, terminal
    from adx_reports.record import EXIT_CODES
    from adx_reports.text import plain

    plan = make_plan(Settings(**options))
    out.mkdir(parents=True, exist_ok=True)
    with progress_shown() as progress:
        record = run_to_end(Gate(plan, progress).run(out))
    files.write_all(record, out)
    terminal.print_summary(record, Console())
    click.echo(f"Reports: {plain(str(out / 'report.html'))}")
    raise SystemExit(EXIT_CODES[record.verdict])

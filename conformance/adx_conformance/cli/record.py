"""`adx-conformance record`: refresh the recordings from a live execd."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from adx_conformance.cli.options import settings_options
from adx_conformance.settings import Settings


@click.command()
@settings_options(without="base shim shim_token dialect isolation allowlist budget")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="execd.jsonl",
    show_default=True,
    help="The file to write, for `run --recordings`.",
)
def record(out: Path, **options: Any) -> None:
    """Record a live execd's answers to the recorded scenarios and to generated ones."""
    if not options["execd"]:
        raise click.UsageError("Missing option '--execd'.")
    from adx_conformance.plan import make_plan
    from adx_conformance.progress import progress_shown
    from adx_conformance.recorder import Recorder
    from adx_conformance.tasks import run_to_end
    from adx_reports.text import plain

    plan = make_plan(Settings(**options))
    with progress_shown() as progress:
        recorder = Recorder(plan, progress)
        run_to_end(recorder.record(out))
    click.echo(f"Recorded {len(recorder.recorded)} scenarios in {plain(str(out))}")
    for reason, count in Counter(recorder.not_recorded.values()).most_common():
        click.echo(f"  {count} not recorded anew: {reason}")

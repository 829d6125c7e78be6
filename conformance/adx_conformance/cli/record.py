"""`adx-conformance record`: refresh the recordings from a live execd."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from adx_conformance.cli.options import settings_options
from adx_conformance.run.settings import Settings


@click.command()
@settings_options(
    without="base base_ref waivers fail_on target supports like "
    "shim shim_token dialect allowlist budget fail_fast"
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="execd.jsonl",
    show_default=True,
    help="The file to write, for `run --recordings`. It is compressed if its name ends in .gz.",
)
@click.option("--provenance", metavar="TEXT", help="What the server was built from. Reports quote it.")
def record(out: Path, provenance: str | None, **options: Any) -> None:
    """Record a live execd's answers to the recorded scenarios and to generated ones."""
    if not options["execd"]:
        raise click.UsageError("Missing option '--execd'.")
    from msgspec.structs import replace

    from adx_conformance.run.plan import make_plan
    from adx_conformance.run.progress import progress_shown
    from adx_conformance.run.recorder import Recorder
    from adx_conformance.run.tasks import run_to_end
    from adx_reports.text import plain

    plan = make_plan(Settings(**options))
    with progress_shown() as progress:
        recorder = Recorder(replace(plan, connections=plan.connections[1:]), progress)
        run_to_end(recorder.record(out, provenance))
    click.echo(f"Recorded {len(recorder.recorded)} scenarios in {plain(str(out))}")
    for reason, count in Counter(recorder.not_recorded.values()).most_common():
        click.echo(plain(f"  {count} not recorded anew: {reason}"))

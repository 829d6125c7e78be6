"""`adx-conformance replay`: try a saved finding again."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from adx_conformance.cli.options import settings_options


@click.command()
@click.argument("finding", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@settings_options(without="base profile only seed budget")
@click.pass_context
def replay(context: click.Context, /, finding: Path, **options: Any) -> None:
    """Try a saved finding again, and exit 1 if it still shows.

    FINDING is a file under findings/ in a run's --out. Options that are not given come from that run.
    """
    from adx_conformance import saved
    from adx_conformance.tasks import run_to_end
    from adx_reports.outline import evidence_lines
    from adx_reports.text import plain

    given = {
        name: value
        for name, value in options.items()
        if context.get_parameter_source(name) != ParameterSource.DEFAULT
    }
    found = run_to_end(saved.replay(finding, given))
    if found is None:
        click.echo("Fixed: the finding does not show.")
        return
    lines = [f"Still there: {found.check} {found.pointer} in {found.operation} on {found.target}"]
    lines += evidence_lines(found)
    lines += [f"  {name} answered {answer.status}: {answer.body}" for name, answer in found.answers.items()]
    click.echo("\n".join(map(plain, lines)))
    raise SystemExit(1)

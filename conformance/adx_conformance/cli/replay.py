"""`adx-conformance replay`: try a saved finding again."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from adx_conformance.cli.options import settings_options


@click.command()
@click.argument("finding", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@settings_options(without="base base_ref waivers fail_on profile only seed budget fail_fast")
@click.pass_context
def replay(context: click.Context, /, finding: Path, **options: Any) -> None:
    """Try a saved finding again, and exit 1 if it still shows.

    FINDING is a file under findings/ in a run's --out. Options that are not given come from that run.
    """
    from adx_conformance.run import replay as saved
    from adx_conformance.run.tasks import run_to_end
    from adx_reports.outline import evidence_lines, heading
    from adx_reports.text import plain

    given = {
        name: value
        for name, value in options.items()
        if context.get_parameter_source(name) != ParameterSource.DEFAULT
    }
    found = run_to_end(saved.replay(finding, given))
    if found is None:
        click.echo("Fixed: the same request was sent again, and its answer is right.")
        return
    lines = [f"Still there: {heading(found)}"]
    lines += evidence_lines(found)
    lines += [f"  {name} answered {answer.status}: {answer.body}" for name, answer in found.answers.items()]
    click.echo("\n".join(map(plain, lines)))
    raise SystemExit(1)

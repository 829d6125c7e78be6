"""`adx-conformance baseline`: accept what is wrong today."""

from pathlib import Path

import click

from adx_conformance.values.errors import CannotRun


@click.command()
@click.argument("run", metavar="RUN", type=click.Path(path_type=Path))
@click.option(
    "--out",
    metavar="FILE",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The allowlist to write, for `run --allowlist`.",
)
def baseline(run: Path, out: Path) -> None:
    """Write an allowlist that accepts exactly the findings of a run.

    RUN is the report.json of a run, or its folder.
    """
    from adx_conformance.verdict.baseline import as_text, entries_for
    from adx_reports import atomic, files
    from adx_reports.text import counted, plain

    try:
        record = files.read(run)
    except files.BadRecord as error:
        raise CannotRun(str(error)) from error
    if record.partial and out.exists():
        raise CannotRun(
            f"that run was partial ({'; '.join(record.partial)}), so it would drop entries of {out}"
        )
    entries = entries_for(record)
    atomic.write(out, as_text(entries).encode())
    click.echo(
        plain(f"Wrote {counted(len(entries), 'entry', 'entries')}. From now on, run with --allowlist {out}")
    )
    if failing := [each.id for each in record.operations if each.state in {"not-exercised", "never-sent"}]:
        supports = ",".join(f"!{name}" for name in failing)
        click.echo(
            plain(f"No entry accepts an operation that never succeeds. Leave it out: --supports '{supports}'")
        )

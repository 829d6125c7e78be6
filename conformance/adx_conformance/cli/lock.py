"""`adx-conformance lock`: accept a version of the contract."""

import os
import re
from pathlib import Path

import click

from adx_conformance.values.errors import CannotRun
from adx_reports import atomic


@click.command()
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.option("--commit", metavar="SHA", help="The upstream commit. A clean checkout names its own.")
@click.option(
    "--out",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The lock to write or check, in place of the built-in one.",
)
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if the lock does not match.")
def lock(sources: tuple[str, ...], commit: str | None, out: Path | None, check: bool) -> None:
    """Write the lock: the baseline for drift, and the contract of a run without --contract.

    SRC is a folder, an agent-dx checkout, or the contract's files or URLs.
    """
    from msgspec.structs import replace

    from adx_conformance.contract import lock as locks
    from adx_conformance.contract.load import load, read_lock
    from adx_conformance.contract.model import Contract
    from adx_conformance.drift.compare import compare
    from adx_conformance.values import documents
    from adx_reports.drift import as_text, headline
    from adx_reports.text import plain

    if commit is not None and not re.fullmatch(r"[0-9a-f]{7,64}", commit):
        raise click.BadParameter("give 7 to 64 lower-case hex digits", param_hint="--commit")
    path = out or locks.BUILT_IN
    old, order = None, []
    # A shell's redirection and mktemp both leave an empty file.
    if check or (os.path.exists(path) and os.path.getsize(path)):
        document = documents.read(path)
        if not locks.is_lock(document):
            raise CannotRun(f"{path}: not a lock, so it is left as it is")
        old, order = read_lock(document), locks.order_of(document)
    # When the built-in lock itself is being made afresh, there is none to take ids from.
    new = load(sources, old or (None if out else Contract(operations={})))
    changes = compare(old, new) if old else []
    new = replace(new, commit=commit or new.commit or (old.commit if old and not changes else None))

    if check:
        assert old
        if changes:
            click.echo(as_text(changes))
        elif commit and commit != old.commit:
            click.echo(plain(f"{path} names commit {old.commit}, not {commit}."))
        else:
            click.echo(plain(f"{path} matches the contract."))
            return
        raise SystemExit(1)

    _write(path, locks.as_text(new, order))
    version = f"commit {new.commit}" if new.commit else "an unknown commit (name it with --commit)"
    click.echo(plain(f"Locked {len(new.operations)} operations at {version} in {path}."))
    if changes:
        click.echo(f"Accepted {headline(changes)}")


def _write(path: Path, text: str) -> None:
    target = path.resolve()
    if os.path.exists(path) and not os.path.isfile(path):
        raise CannotRun(f"{path}: not a regular file")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        atomic.write(target, text.encode())
    except OSError as error:
        raise CannotRun(f"cannot write {path}: {error.strerror}; choose another place with --out") from None

"""The `adx-conformance` command."""

import io
import os
import sys
import traceback

import click

from adx_conformance.cli import configuration
from adx_conformance.cli.baseline import baseline
from adx_conformance.cli.drift import drift
from adx_conformance.cli.lock import lock
from adx_conformance.cli.record import record
from adx_conformance.cli.replay import replay
from adx_conformance.cli.report import report
from adx_conformance.cli.run import run
from adx_conformance.values.errors import COULD_NOT_RUN, CannotRun
from adx_reports.text import plain_lines


class Commands(click.Group):
    """Exit code 1 is a verdict, so no failure of the tool itself may end with it."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (CannotRun, OSError, KeyboardInterrupt) as error:
            click.echo(f"Could not run: {plain_lines(str(error) or 'interrupted')}", err=True)
        except Exception:
            click.echo(plain_lines(traceback.format_exc()), err=True)
        raise SystemExit(COULD_NOT_RUN)


@click.group(
    cls=Commands,
    commands=[run, baseline, replay, record, report, drift, lock],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="adx-conformance")
@click.pass_context
def main(context: click.Context) -> None:
    """Hold ADX servers against their contract, and against execd.

    Options may also stand in adx-conformance.toml. Exit codes: 0 holds; 1 a new finding, a stale entry, a
    supported operation that never succeeded or was never sent, or drift; 2 could not run.
    """
    context.default_map = configuration.defaults(main.commands)
    # Findings hold any character, and a terminal that lacks one must not cost the verdict.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

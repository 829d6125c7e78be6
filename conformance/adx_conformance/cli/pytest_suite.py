"""The gate as pytest items. One run serves them all, and covers only the operations that are selected."""

import dataclasses
from collections.abc import Iterator

import click
import pytest

from adx_conformance.cli import configuration
from adx_conformance.cli.main import main
from adx_conformance.cli.run import run as run_command
from adx_conformance.run.gate import Gate
from adx_conformance.run.plan import Plan, make_plan
from adx_conformance.run.settings import Settings
from adx_conformance.run.tasks import run_to_end
from adx_conformance.values.errors import COULD_NOT_RUN, CannotRun
from adx_reports import files
from adx_reports.record import RunRecord
from adx_reports.text import plain_lines

PLAN = pytest.StashKey[Plan]()
CONTEXT = pytest.StashKey[click.Context]()


def _options() -> Iterator[click.Option]:
    return (option for option in run_command.params if isinstance(option, click.Option))


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("adx-conformance")
    for option in _options():
        how = {"action": "append_const", "const": None} if option.is_flag else {"action": "append"}
        group.addoption(*option.opts, dest=f"adx_{option.name}", default=[], help=option.help, **how)


def pytest_sessionstart(session: pytest.Session) -> None:
    """Click reads the values, so that they mean what they mean to the command."""
    config = session.config
    words = [
        option.opts[0] + ("" if value is None else f"={value}")
        for option in _options()
        for value in config.getoption(f"adx_{option.name}")
    ]
    try:
        written = configuration.defaults(main.commands).get("run")
        context = config.stash[CONTEXT] = run_command.make_context("run", words, default_map=written)
        options = {key: value for key, value in context.params.items() if key not in {"out", "format"}}
        config.stash[PLAN] = make_plan(Settings(**options))
    except click.ClickException as error:
        pytest.exit(error.format_message(), COULD_NOT_RUN)
    except CannotRun as error:
        pytest.exit(plain_lines(str(error)), COULD_NOT_RUN)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    plan = metafunc.config.stash[PLAN]
    if "operation" in metafunc.fixturenames:
        targets = [
            pytest.param(each.name, id=each.name + "(recorded)" * (not each.live)) for each in plan.targets
        ]
        metafunc.parametrize("target", targets)
        metafunc.parametrize("operation", plan.selected)
    if "entry" in metafunc.fixturenames:
        entries = [
            pytest.param(
                entry.name,
                id=entry.name,
                marks=pytest.mark.xfail(strict=True, raises=AssertionError, reason=entry.reason.strip()),
            )
            for entry in (claim.entry for claim in plan.claims if claim.listed)
        ]
        metafunc.parametrize("entry", entries)


def choices(session: pytest.Session) -> list[dict[str, str]]:
    """The parameters of each item that is to run."""
    return [getattr(getattr(item, "callspec", None), "params", {}) for item in session.items]


@pytest.fixture(scope="session")
def run(request: pytest.FixtureRequest) -> RunRecord:
    plan = request.config.stash[PLAN]
    wanted = set()
    for chosen in choices(request.session):
        wanted.add(chosen.get("operation"))
        for claim in (claim for claim in plan.claims if claim.entry.name == chosen.get("entry")):
            wanted.update(call.id for proof in claim.proofs for call in plan.router.calls(proof))
    only = tuple(name for name in plan.selected if name in wanted)
    out = request.config.stash[CONTEXT].params["out"] if request.config.getoption("adx_out") else None
    try:
        if only and len(only) < len(plan.selected):
            plan = make_plan(dataclasses.replace(plan.settings, only=only))
        record = run_to_end(Gate(plan).run(out))
    except CannotRun as error:
        pytest.exit(plain_lines(str(error)), COULD_NOT_RUN)
    if out:
        files.write_all(record, out)
    if record.problems:
        pytest.exit(plain_lines("\n".join(record.problems)), COULD_NOT_RUN)
    return record

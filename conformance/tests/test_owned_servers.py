"""A server that the harness starts: how it is kept in, and what it costs when it hangs or dies."""

import asyncio
import signal
import socket
import sys
from unittest import mock

import pytest
from msgspec.structs import replace

from adx_conformance.run.plan import make_plan
from adx_conformance.run.runner import running as running_plan
from adx_conformance.run.settings import Settings
from adx_conformance.scenarios.scenario import ROOT, Need, Scenario, invoke
from adx_conformance.targets import processes
from live_servers import HERE, expecting, played, running

pytestmark = pytest.mark.usefixtures("bubblewrap")
BYSTANDERS = [
    Scenario(
        id=f"bystander-{number}",
        steps=[expecting(invoke("process.exec", cmd="sleep 0.5; echo here"), stdout="here\n")],
    )
    for number in range(3)
]


def toy_binary(folder, address="127.0.0.1"):
    binary = folder / "toy"
    binary.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{HERE}/toy_server.py" {address}\n')
    binary.chmod(0o755)
    return binary


@pytest.fixture
def on_toy(tmp_path):
    """A run on that binary alone."""
    plan = make_plan(Settings(execd=str(toy_binary(tmp_path)), answer_timeout=2.5, allowlist=(tmp_path,)))
    return lambda *scenarios: played(replace(plan, connections=plan.connections[1:]), *scenarios)


def outcomes(outcome, name):
    counted = outcome.operation(name)["coverage"]["execd"]["outcomes"]
    return {name: count for name, count in counted.items() if count}


@pytest.mark.parametrize(("trouble", "check"), [("hang", "no-answer"), ("crash", "dropped")])
def test_one_broken_operation_costs_one_finding_and_bystanders_are_played_again(on_toy, trouble, check):
    steps = [
        invoke("process.exec", cmd="sleep 0.2"),
        invoke("file.exists", path=f"{ROOT}/{trouble}"),
        invoke("file.exists", path=ROOT),
    ]
    outcome = on_toy(*BYSTANDERS, Scenario(id="culprit", steps=steps))
    assert outcome.code == 1, outcome.text
    assert [(each["operation"], each["check"], each["flaky"]) for each in outcome.new] == [
        ("file.exists", check, False)
    ]
    assert outcomes(outcome, "process.exec") == {"passed": 4}
    assert outcomes(outcome, "file.exists") == {"failed": 1, "unchecked": 1}
    assert {gap["scenario"] for gap in outcome.record["rerun"]} == {each.id for each in BYSTANDERS}


def test_one_slow_setup_changes_nothing_else(on_toy):
    look = expecting(invoke("file.exists", path=f"{ROOT}/made"), exists=True)
    others = [Scenario(id=f"quick-{number}", setup="touch made", steps=[look]) for number in range(20)]
    outcome = on_toy(Scenario(id="slow", setup="sleep 60; touch made", steps=[look]), *others)
    assert (outcome.code, outcome.new) == (0, [])
    assert outcomes(outcome, "file.exists") == {"passed": 20, "unchecked": 1}
    assert [(gap["scenario"], gap["reason"]) for gap in outcome.record["unchecked"]] == [
        ("slow", "its setup did not succeed")
    ]


def test_a_scenario_that_needs_a_fresh_server_gets_one_with_its_limits(on_toy):
    show = invoke("process.exec", cmd="printf %s ${LIMIT-none}")
    outcome = on_toy(
        Scenario(id="limited", server_env={"LIMIT": "1"}, steps=[expecting(show, stdout="1")]),
        Scenario(id="usual", steps=[expecting(show, stdout="none")]),
        Scenario(
            id="at-home",
            needs=[Need.CWD],
            steps=[expecting(invoke("process.exec", cmd="pwd"), stdout=f"{ROOT}\n")],
        ),
    )
    assert outcomes(outcome, "process.exec") == {"passed": 3}


def test_a_signal_that_the_parent_ignores_still_reaches_commands(on_toy):
    step = expecting(invoke("process.exec", cmd="kill -INT $$; echo alive"), stdout="", exit_signal=2)
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        outcome = on_toy(Scenario(id="interrupted", steps=[step]))
    finally:
        signal.signal(signal.SIGINT, before)
    assert outcomes(outcome, "process.exec") == {"passed": 1}


def test_its_folder_is_under_tmpdir_where_that_is_set(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    with running(processes.execd(toy_binary(tmp_path), None)) as process:
        assert process.folder.startswith(str(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["toy"]


def test_a_binary_that_binds_every_address_is_not_on_this_machines_network(tmp_path):
    with running(processes.execd(toy_binary(tmp_path, "0.0.0.0"), None)) as process:
        with process.new_socket() as inside:
            inside.connect(("127.0.0.1", process.port))
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", process.port))


def test_a_run_that_is_stopped_during_a_restart_still_has_a_server():
    async def main():
        async with running_plan(plan := make_plan(Settings(only=("file.stat",)))) as runner:
            restart = asyncio.create_task(plan.connections[0].renew(restart=True))
            while not restart.done() and len(started) < 2:
                await asyncio.sleep(0.01)
            restart.cancel()
            await asyncio.wait([restart])
            return await runner.attempt(Scenario(id="after", steps=[invoke("file.stat", path="/tmp/ws")]))

    started, shim = [], processes.shim
    with mock.patch.object(processes, "shim", lambda *given: started.append(given) or shim(*given)):
        assert asyncio.run(main()).playbacks["py"].exchanges[0].answer.status == 200

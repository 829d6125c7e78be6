"""Starting, refusing, stopping and starting again."""

import os
import signal
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from shim_process import SERVE, decoded, descendants, eventually, running

GUNICORN = (sys.executable, "-m", "gunicorn", "-c", "python:adx_shim.server")


def test_plain_gunicorn_serves(new_shim):
    shim = new_shim(command=GUNICORN, dialect="execd").start()
    assert shim.http.get("/healthz").json()["dialect"] == "execd"
    assert shim.create().sh("echo hi") == "hi\n"
    processes = descendants(shim.process.pid)
    assert shim.stop(signal.SIGINT) == 0
    assert running(processes) == []


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ((*GUNICORN, "--workers", "2"), "exactly one worker"),
        ((*GUNICORN, "--worker-class", "gthread"), "worker class"),
        ((*GUNICORN, "--max-requests", "10"), "max-requests"),
        ((*GUNICORN, "--bind", "192.0.2.1:0"), "loopback only"),
        ((*SERVE, "--bind", "192.0.2.1:0"), "loopback only"),
        ((*SERVE, "--bind", "localhost:port"), "not a valid port"),
        ((*SERVE, "--network", "host"), "needs --token"),
        ((*SERVE, "--token", "two words"), "printable ASCII"),
        ((*SERVE, "--token", ""), "--token: it is empty"),
    ],
)
def test_a_set_up_that_cannot_work_is_refused(new_shim, command, reason):
    assert reason in new_shim(command=command).refusal()


def test_missing_bubblewrap_names_both_remedies(new_shim):
    said = new_shim(isolation="bubblewrap", variables={"PATH": "/nowhere"}).refusal()
    assert "Install bubblewrap" in said
    assert "--isolation none" in said


def test_a_cluster_that_does_not_answer_is_refused(new_shim):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"yr did not start at {address}" in new_shim(yr_address=address).refusal()


def test_a_port_or_state_in_use_is_refused(py_shim, new_shim):
    assert stat.S_IMODE(py_shim.state.stat().st_mode) == 0o700
    assert "another shim is using" in new_shim(state_dir=py_shim.state).refusal()
    assert "cannot listen" in new_shim(bind=py_shim.address).refusal()


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"thesis.txt": "mine"}, "holds other files"),
        ({"state.json": '{"format": 3}'}, "has format 3"),
        ({"state.json": "{"}, "damaged"),
        ({"state.json": '{"format": 1, "mode": "cluster"}', "environments/a/record.json": "{}"}, "cluster"),
    ],
)
def test_a_foreign_state_directory_is_refused_and_untouched(new_shim, tmp_path, files, reason):
    state = tmp_path / "state"
    for name, text in files.items():
        (state / name).parent.mkdir(parents=True, exist_ok=True)
        (state / name).write_text(text)
    assert reason in new_shim(state_dir=state).refusal()
    assert {str(path.relative_to(state)): path.read_text() for path in state.rglob("*.*")} == files


def test_sigterm_drains_and_cleans_up(new_shim):
    shim = new_shim().start()
    sandbox = shim.create()
    sandbox.call("process.start", command_id="c", command="sleep 600")
    with ThreadPoolExecutor() as pool, socket.create_connection(("127.0.0.1", shim.port)):
        call = pool.submit(sandbox.sh, "touch started; sleep 1; echo finished")
        eventually(lambda: sandbox.call("file.exists", path="started")["exists"])
        processes = descendants(shim.process.pid)
        shim.process.terminate()
        assert call.result() == "finished\n"
        assert shim.process.wait(20) == 0
    assert running(processes) == []


@pytest.mark.parametrize("how", ["stop", "kill the master", "kill the worker", "reload"])
def test_everything_survives(new_shim, how):
    shim = new_shim().start()
    busy, paused, deleted = shim.create(env={"A": "1"}), shim.create(), shim.create()
    busy.call("file.write", path="note", data="kept")
    snapshot = busy.snapshot()
    for sandbox in (busy, paused):
        sandbox.call("process.start", command_id="c", command="sleep 600")
    decoded(paused.operate("pause"))
    deleted.delete()
    shim.provider("volumes.create", name="data")
    processes = descendants(shim.process.pid)

    if how in ("stop", "kill the master"):
        shim.stop(signal.SIGTERM if how == "stop" else signal.SIGKILL)
        shim.start()
    else:
        os.kill(*((shim.process.pid, signal.SIGHUP) if how == "reload" else (shim.worker, signal.SIGKILL)))
    eventually(lambda: not running(processes))

    assert (busy.status, paused.status, deleted.status) == ("running", "paused", None)
    assert busy.sh("echo $A; cat note") == "1\nkept"
    lost = busy.invoke("process.get", command_id="c")
    assert (lost.status_code, "restart" in lost.text) == (404, True)
    assert decoded(paused.operate("reload")) == {"success": True}
    assert shim.create(snapshotId=snapshot).sh("cat note") == "kept"
    assert [volume["name"] for volume in shim.provider("volumes.list").json()["volumes"]] == ["data"]


def test_a_health_check_that_meets_a_pause_does_not_end_it(new_shim):
    shim = new_shim().start()
    sandbox = shim.create()
    sandbox.sh("seq 3000 | xargs touch")
    shim.stop(signal.SIGINT)
    shim.start()
    with ThreadPoolExecutor() as pool:
        pause = pool.submit(sandbox.operate, "pause")
        eventually(lambda: os.listdir(shim.state / "scratch") or pause.done())
        assert shim.http.get(f"{sandbox.direct}/healthz").json()["error_code"] == "ENVIRONMENT_PAUSED"
    assert sandbox.status == "paused"


def test_help_imports_nothing_heavy():
    script = "import sys, adx_shim.cli; print(*{'yr', 'falcon', 'gunicorn', 'asyncio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).split() == []

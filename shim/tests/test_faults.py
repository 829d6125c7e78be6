"""Each fault gets a clear, bounded answer, and the environment goes on working."""

import contextlib
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from adx_shim.guest import limits
from dataplane_support import Workplace
from shim_process import descendants, eventually, running

pytest_plugins = ["dataplane_support"]


def guest_holds(sandbox, name):
    """Whether the guest has a file open whose path holds `name`."""
    links = []
    for pid in descendants(sandbox.shim.worker):
        with contextlib.suppress(OSError):
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    links.append(os.readlink(descriptor))
    return any(name in link for link in links)


def test_slow_calls_delay_no_other(py):
    py.sh("mkfifo gate; mkdir waiting")
    with contextlib.ExitStack() as callers:
        for number in range(100):
            callers.enter_context(
                py.unanswered("process.exec", cmd=f": > waiting/{number}; read line < gate")
            )
        eventually(lambda: len(py.call("file.list", path="waiting")["entries"]) == 100)
        assert py.sh("echo prompt") == "prompt\n"


def test_a_guest_killed_mid_call_is_a_500_and_comes_back_with_its_files(py):
    neighbour_command = py.start("sleep 60")
    others = set(descendants(py.shim.worker))
    with Workplace(py.shim) as victim, ThreadPoolExecutor() as pool:
        guest = [pid for pid in descendants(py.shim.worker) if pid not in others][1]
        lost = victim.start("sleep 60")
        pending = pool.submit(victim.answer, "process.exec", cmd="touch begun; sleep 60")
        eventually(lambda: victim.exists("begun"))
        family = descendants(guest)
        os.kill(guest, signal.SIGKILL)
        status, body = pending.result()
        assert (status, "died" in body["error"]) == (500, True)
        assert victim.exists("begun")
        assert not running(family)
        assert "restart" in victim.answer("process.get", command_id=lost)[1]["error"]
    assert py.call("process.get", command_id=neighbour_command)["running"]


def test_a_delete_that_races_calls_answers_them_all(py):
    def call(number):
        if number == 20:
            return py.delete().status_code
        return py.invoke("process.exec", cmd="sleep 60" if number % 4 == 1 else "true").status_code

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(call, range(48))) == {200, 404}


def test_work_stops_when_its_caller_goes_away(py):
    py.sh("truncate -s 9G sparse; mkdir haystack; cd haystack; seq -f %0250g 20000 | xargs touch")
    # Every name matches, and then nearly matches each exclusion at every position: minutes of work.
    excludes = [f"*{'[0-9]' * 120}[!0-9{number}]*" for number in range(63)] + ["*"]
    with (
        py.unanswered(
            "file.search", "X-ADX-Request-ID: gone\r\n", path="haystack", exclude_patterns=excludes
        ),
        py.raw("GET", "/download?path=sparse"),
    ):
        eventually(lambda: guest_holds(py, "/haystack") and guest_holds(py, "/sparse"))
        assert py.sh("echo served") == "served\n"
    eventually(lambda: not guest_holds(py, "/haystack") and not guest_holds(py, "/sparse"), seconds=10)


def test_half_an_upload_is_in_no_snapshot_and_outlasts_no_crash(new_shim):
    shim = new_shim().start()
    source = Workplace(shim)
    source.sh("mkdir incoming")
    with source.raw("POST", "/upload?path=incoming/data.bin", "Content-Length: 9999999\r\n", b"x" * 2**21):
        eventually(lambda: guest_holds(source, "/incoming/"))
        snapshot = source.snapshot()
        shim.stop(signal.SIGKILL)
    shim.start()
    assert source.sh("ls -A incoming") == shim.create(snapshotId=snapshot).sh("ls -A incoming") == ""


def test_endless_output_is_cut_off(py):
    result = py.call("process.exec", cmd="yes " + "y" * 999)
    assert (result["exit_code"], len(result["stdout"])) == (-1, limits.MAX_COMMAND_OUTPUT_BYTES)
    assert "redirect it to a file" in result["stderr"]


def test_output_of_a_child_left_behind_does_not_pile_up(py):
    py.sh("mkfifo gate")
    pid = py.sh("(read line < gate; head -c 20000000 /dev/zero; touch written; sleep 60) & echo $!").strip()
    py.sh("echo > gate")
    eventually(lambda: py.exists("written"))
    eventually(lambda: py.sh(f"stat -L -c %b /proc/{pid}/fd/1") == "0\n")


def test_endless_and_huge_files_are_refused(execd):
    execd.sh("truncate -s 100G sparse")
    for path in ("/dev/zero", "sparse"):
        status, body = execd.answer("file.read", path=path)
        assert (status, "download it instead" in body["error"]) == (400, True)


def test_a_fifo_waits_for_its_other_end(execd):
    execd.sh("mkfifo in out; (sleep 0.2; text=$(cat in); sleep 0.2; echo $text > out) &")
    execd.call("file.write", path="in", data="through")
    assert execd.call("file.read", path="out")["data"] == "through\n"


@pytest.mark.usefixtures("bubblewrap")
def test_an_environment_that_locks_itself_out_still_gets_answers(py_shim):
    with py_shim.create() as sandbox:
        for action, args in (("process.exec", {"cmd": "chmod 0 /"}), ("file.list", {"path": "/"})):
            assert sandbox.invoke(action, **args).json()


def test_deeply_nested_json_and_paths(py):
    for depth in (500, 50_000):
        nested = "[" * depth + "]" * depth
        assert py.post(nested).status_code == 400
        assert py.post(f'{{"action": "process.exec", "args": {{"envs": {nested}}}}}').status_code == 400
        assert py.post(f'{{"action": "process.exec", "args": {{"cmd": {nested}}}}}').status_code in (200, 400)
    py.call("file.make_dir", path="d/" * 2000)
    assert py.sh("find d | wc -l; rm -r d") == "2000\n"
    assert len(py.post(json.dumps({"action": "x" * 10**6})).content) < 1000


def test_a_pathological_glob_is_quick(execd):
    execd.sh(f"touch {'a' * 250}")
    assert execd.call("file.search", path=".", pattern="*a" * 200 + "*[b]", timeout_ms=5000)["entries"] == []

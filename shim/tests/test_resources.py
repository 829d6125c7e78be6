"""Limits on memory, CPU and processes: with cgroups under root, and without them for an ordinary user."""

import os
import shlex
import signal
import time
from pathlib import Path

import pytest
from adx_environment import Environment

from adx_shim.engine.cgroups import Allowance, Group
from shim_process import ENVIRONMENTS, SERVE, eventually

# Forks until it is stopped, says how far it got, and leaves its children running.
FORK = """
import os, time
count = 0
try:
    while count < 5000:
        os.posix_spawn("/bin/sleep", ["sleep", "600"], {})
        count += 1
except OSError:
    pass
print(count)
"""


def python(script):
    return f"python3 -S -c {shlex.quote(script)}"


def mechanism(shim):
    return shim.http.get("/healthz").json()["limits"]


def test_the_mechanism_is_told(ordinary_shim):
    assert mechanism(ordinary_shim) == "rlimits"
    assert "limits=rlimits" in ordinary_shim.log.splitlines()[0]


def test_a_gigabyte_cannot_be_allocated_under_128_mib(confined):
    with confined.create() as bystander, Environment(memory=128, connection=confined.connection()) as small:
        assert small.commands.run(python('b"x" * 10**9')).exit_code != 0
        assert small.commands.run(python('print(len(b"x" * 60_000_000))')).stdout == "60000000\n"
        assert bystander.sh(python('print(len(b"x" * 200_000_000))')) == "200000000\n"


def test_many_small_processes_are_killed_before_their_guest(own_shim):
    if mechanism(own_shim) == "rlimits":
        pytest.skip("needs a cgroup that this user may write")
    hold = "(dd if=/dev/zero bs=3M count=1; echo $? >&2) | sleep 1"
    with own_shim.create(memory=48) as sandbox:
        result = sandbox.call("process.exec", cmd=f"for n in $(seq 25); do {hold} & done; wait")
        assert "137" in result["stderr"].split()


def test_address_space_is_free(confined):
    with confined.create(memory=32) as sandbox:
        sandbox.sh(python("import mmap; mmap.mmap(-1, 2**36, mmap.MAP_PRIVATE, 0)"))


def test_files_in_memory_cannot_fill_the_limit(confined):
    with confined.create(memory=64) as sandbox:
        result = sandbox.call("process.exec", cmd="head -c 100M /dev/zero > /dev/shm/a")
        assert "No space left" in result["stderr"]
        assert sandbox.sh("echo alive") == "alive\n"


def test_cpu_is_limited(confined):
    with confined.create(cpu=100) as sandbox:
        if mechanism(confined) == "rlimits":
            assert sandbox.sh("nproc") == "1\n"
            assert (
                "whole cores" in confined.http.post(ENVIRONMENTS, json={"cpu_limit": 500}).json()["message"]
            )
            return
        spin = "from time import *; end = time() + 0.5; start = process_time()\nwhile time() < end: pass\n"
        assert float(sandbox.sh(python(f"{spin}print(process_time() - start)"))) < 0.08


def stop_a_runaway(shim, runaway):
    with shim.create() as bystander:
        bystander.call("process.start", command_id="waiting", command="sleep 30")
        count = int(runaway.sh(python(FORK)))
        assert [bystander.sh("echo alive | cat") for _ in range(2)] == ["alive\n"] * 2
        assert shim.create().delete().status_code == 200
        started = time.monotonic()
        assert runaway.delete().status_code == 200
        assert time.monotonic() - started < 15
        assert bystander.sh("echo alive") == "alive\n"
    return count


def test_a_runaway_meets_its_own_limit_before_the_services(ordinary_shim):
    assert 80 < stop_a_runaway(ordinary_shim, ordinary_shim.create()) < 100


def test_runaways_together_leave_the_service_its_share(ordinary_shim):
    runaways = [ordinary_shim.create() for _ in range(5)]
    results = [runaway.invoke("process.exec", cmd=python(FORK)) for runaway in runaways]
    assert sum(int(result.json().get("stdout") or 0) for result in results) < 300
    assert [runaway.delete().status_code for runaway in runaways] == [200] * 5


def test_a_root_service_counts_processes_apart_without_cgroups(new_shim, bubblewrap):
    if os.geteuid():
        pytest.skip("needs root")
    hide = 'mount -t tmpfs -o ro none /sys/fs/cgroup; exec "$@"'
    shim = new_shim(command=["unshare", "-m", "sh", "-ec", hide, "sh", *SERVE]).start()
    assert mechanism(shim) == "rlimits"
    first, second = shim.create(), shim.create()
    first.sh("for n in $(seq 30); do sleep 60 >/dev/null 2>&1 & done")
    assert second.sh("ulimit -p; ulimit -p 20; id -un | cat") == "2048\nuser\n"


def test_cgroups_stop_a_runaway_and_are_removed(new_shim, bubblewrap):
    shim = new_shim().start()
    if mechanism(shim) == "rlimits":
        pytest.skip("needs a cgroup that this user may write")

    def groups(sandbox):
        return [found for path in Group.own().paths for found in path.glob(f"adx-shim-*/{sandbox.id}-*")]

    runaway = shim.create()
    (most,) = [file for path in groups(runaway) if (file := path / "pids.max").exists()]
    assert most.read_text() == "2048\n"
    most.write_text("100")  # Starting 2,048 would take seconds.
    assert 80 < stop_a_runaway(shim, runaway) < 100

    deleted, left = shim.create(), shim.create()
    assert groups(deleted)
    deleted.delete()
    assert not groups(deleted)

    abandoned = groups(left)
    shim.stop(signal.SIGKILL)
    eventually(
        lambda: not any(path.exists() and (path / "guest/cgroup.procs").read_text() for path in abandoned)
    )
    left.shim = new_shim(state_dir=shim.state).start()
    assert not any(path.parent.exists() for path in abandoned)
    left.sh("true")
    current = groups(left)
    left.shim.stop()
    assert current
    assert not any(path.parent.exists() for path in current)


def test_version_2_is_found_and_written(tmp_path):
    """Plain files stand in for the kernel's, which this shows nothing about."""
    own = tmp_path / "fs/app.scope"
    (own / "adx-service").mkdir(parents=True)
    (own / "cgroup.controllers").write_text("cpuset cpu memory pids\n")
    (own / "memory.max").write_text("max\n")
    (own.parent / "memory.max").write_text("1073741824\n")
    (tmp_path / "cgroup").write_text("0::/user/app.scope/adx-service\n")
    (tmp_path / "mountinfo").write_text(f"35 24 0:30 /user {own.parent} rw shared:9 - cgroup2 cgroup2 rw\n")

    found = Group.own(tmp_path)
    assert (found.version, found.paths, found.ceiling("memory"), found.ceiling("pids")) == (
        2,
        [own],
        2**30,
        None,
    )
    found.child("a").limit(Allowance(cpu=250, memory=128, processes=50))
    written = {path.name: path.read_text() for path in Path(own / "a").iterdir()}
    assert written == {"cpu.max": "25000 100000", "memory.max": "134217728", "pids.max": "50"}

    (own / "cgroup.controllers").write_text("memory pids\n")
    assert Group.own(tmp_path) is None

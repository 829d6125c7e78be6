"""Cluster mode: the SDK's real driver and real workers, joined by the stand-in for the control plane.

Tests marked `thorough` run only under `tox -e cluster`.
"""

import contextlib
import hashlib
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from adx_environment import Environment

from shim_process import (
    ENVIRONMENTS,
    V1,
    Sandbox,
    Shim,
    command_lines,
    decoded,
    descendants,
    eventually,
    process_status,
    running,
)
from stand_in import StandIn

thorough = pytest.mark.thorough

# A shim that gives up on its cluster within a second.
IMPATIENT = (
    sys.executable,
    "-c",
    "from adx_shim import cli, limits; limits.CLUSTER_RETRY_SECONDS = limits.ERASE_SECONDS = 0.3; "
    "limits.RECONNECT_SECONDS = 1; cli.main()",
    "serve",
)


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory, bubblewrap):
    with StandIn(tmp_path_factory.mktemp("cluster")) as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def shared_shim(tmp_path_factory, shared_cluster):
    with Shim(tmp_path_factory.mktemp("shim"), yr_address=shared_cluster.address, dialect="execd") as shim:
        yield shim


@pytest.fixture
def cluster(shared_cluster):
    """Each test must leave nothing on the cluster."""
    yield shared_cluster
    shared_cluster.fail()
    eventually(lambda: not (shared_cluster.instances or shared_cluster.checkpoints))


@pytest.fixture
def shim(shared_shim, cluster):
    return shared_shim


@pytest.fixture
def own_shim(new_shim, cluster):
    return lambda **options: new_shim(yr_address=cluster.address, **options).start()


def restart(shim, how):
    worker = shim.worker
    shim.stop(how)
    eventually(lambda: not running([worker]))
    shim.start()


def delete_snapshot(shim, identifier):
    decoded(shim.http.delete(f"{V1}/snapshots/{identifier}", headers={"X-ADX-Request-ID": identifier}))


def refusal(shim, **fields):
    response = shim.http.post(ENVIRONMENTS, json=fields)
    return response.status_code, response.json()["message"]


def test_the_official_client_with_its_defaults(shim, cluster):
    with Environment(connection=shim.connection()) as environment:
        environment.files.write("/tmp/hello.txt", "hello")
        assert environment.commands.run("cat /tmp/hello.txt; pwd").stdout == "hello/workspace\n"
        ((identifier, instance),) = cluster.instances.items()
        assert identifier.startswith("yr_defalut_namespace-environment-")
        assert Path(instance["root"], "tmp/hello.txt").read_text() == "hello"
        assert "idle_timeout" not in instance["options"]
        assert instance["scheduling"]["resources"] == {"CPU": 1000, "Memory": 4096}


def test_every_kind_of_environment_survives_each_way_of_stopping_the_shim(own_shim, cluster):
    shim = own_shim()
    with shim.create() as fresh, shim.create() as resumed:
        for sandbox in (fresh, resumed):
            sandbox.sh(f"echo {sandbox.id} > file")
        snapshot = fresh.snapshot()
        decoded(resumed.operate("pause"))
        decoded(resumed.operate("resume"))
        with shim.create(snapshotId=snapshot) as clone:
            for how in (signal.SIGKILL, signal.SIGTERM):
                fresh.call("process.start", command_id="c", command="sleep 600")
                restart(shim, how)
                assert [sandbox.sh("cat file").strip() for sandbox in (fresh, resumed, clone)] == [
                    fresh.id,
                    resumed.id,
                    fresh.id,
                ]
        assert all(seconds > 50 * 365 * 86_400 for seconds in cluster.checkpoints.values())
        delete_snapshot(shim, snapshot)


def test_sigterm_lets_a_request_finish(own_shim):
    shim = own_shim()
    with shim.create() as sandbox, ThreadPoolExecutor() as pool:
        answer = pool.submit(sandbox.sh, "touch began; sleep 0.5; echo finished")
        eventually(lambda: sandbox.call("file.exists", path="began")["exists"])
        shim.process.terminate()
        assert answer.result() == "finished\n"
        assert shim.process.wait(30) == 0
        shim.start()


def test_dropped_connections_cost_no_call_and_no_command(shim, cluster):
    with shim.create() as sandbox, ThreadPoolExecutor() as pool:
        sandbox.call("process.start", command_id="c", command="sleep 600")
        waiting = pool.submit(sandbox.sh, "touch began; until [ -e go ]; do sleep 0.02; done; echo went")
        eventually(lambda: sandbox.call("file.exists", path="began")["exists"])
        assert cluster.drop_connections()
        cluster.fail(down=True)
        going = pool.submit(sandbox.sh, "touch go")
        time.sleep(0.2)
        cluster.fail()
        assert (going.result(), waiting.result()) == ("", "went\n")
        assert sandbox.call("process.get", command_id="c")["status"] == "RUNNING"


def test_a_lossy_network_neither_loses_nor_repeats_a_call(shim, cluster):
    cluster.fail(lossy=0.3)
    data = os.urandom(6 * 2**20)
    with shim.create() as sandbox, ThreadPoolExecutor(4) as pool:
        lines = [f"{number}\n" for number in range(40)]
        assert list(pool.map(sandbox.sh, [f"echo {line.strip()} | tee -a log" for line in lines])) == lines
        sandbox.call("file.write", path="large", data=data.hex(), binary=True)
        assert sandbox.sh("sort -n log") == "".join(lines)
        assert sandbox.sh("sha256sum < large").split()[0] == hashlib.sha256(data).hexdigest()
        assert shim.http.get(f"{sandbox.direct}/download", params={"path": "large"}).content == data
        assert len(cluster.instances) == 1


@thorough
def test_a_long_outage_fails_calls_and_keeps_files_and_a_delete_is_made_up(own_shim, cluster):
    shim = own_shim(command=IMPATIENT)
    with shim.create(name="root") as kept:
        deleted = shim.create()
        kept.sh("echo kept > file")
        cluster.fail(down=True)
        assert "transport error" in kept.invoke("file.read", path="file").json()["error"]
        assert kept.invoke("file.read", path="file").status_code == 503
        assert kept.operate("pause").status_code == 503
        decoded(deleted.delete())
        shim.stop(signal.SIGKILL)
        assert len(cluster.instances) == 2
        cluster.fail()
        shim.start()
        eventually(lambda: len(cluster.instances) == 1)
        assert kept.sh("cat file") == "kept\n"


@pytest.mark.parametrize(
    "harm",
    [
        "kill -KILL $PPID",
        # What `pkill python` does, and `pkill -f python`.
        "kill -KILL $(grep -l python /proc/[0-9]*/comm | cut -d/ -f3)",
        "kill -TERM $(grep -l '[p]ython' /proc/[0-9]*/cmdline | cut -d/ -f3)",
        pytest.param("kill -STOP $PPID", marks=thorough),
    ],
)
def test_a_guest_that_dies_or_falls_silent_leaves_the_files(shim, harm):
    with shim.create() as sandbox:
        assert sandbox.invoke("process.exec", cmd=f"echo kept > file; {harm}; sleep 600").status_code == 500
        assert sandbox.sh("cat file") == "kept\n"


def test_two_shims_can_use_one_name(shim, own_shim):
    with shim.create(name="n" * 63) as first:
        first.sh("touch mine")
        with own_shim().create(name="n" * 63) as second:
            assert second.sh("ls") == ""
        assert first.sh("ls") == "mine\n"


@pytest.mark.parametrize(
    ("code", "status"),
    [("ERR_RESOURCE_NOT_ENOUGH", 429), ("ERR_PARAM_INVALID", 400), ("ERR_USER_CODE_LOAD", 500)],
)
def test_a_failed_create_shows_yrs_own_cause(shim, cluster, code, status):
    cluster.fail(create=[code, "the cause"])
    answer = refusal(shim, name="failed")
    assert answer[0] == status
    assert "the cause" in answer[1]
    assert Sandbox(shim, "failed").status is None


def test_a_create_that_fails_late_leaves_no_instance(shim):
    assert refusal(shim, cwd="/usr/read-only")[0] == 400


@pytest.mark.parametrize("fields", [{}, {"image": "ubuntu"}])
def test_a_cluster_that_starts_plain_processes_is_refused(shim, cluster, fields):
    cluster.fail(sandboxd=False)
    status, message = refusal(shim, **fields)
    assert status == 501
    assert "--isolation none" in message


@thorough
def test_without_isolation_each_has_a_directory_that_goes_with_it(own_shim, cluster):
    shim = own_shim(isolation="none")
    with shim.create() as first, shim.create() as second:
        (node,) = {instance["root"] for instance in cluster.instances.values()}
        directory = Path(node + first.sh("touch mine; pwd").strip())
        assert (directory / "mine").exists()
        assert second.sh("ls") == ""
        assert first.operate("pause").status_code == 501
        assert first.sh("ls") == "mine\n"
    assert not directory.exists()


def test_a_pause_frees_the_instance_and_keeps_every_answered_write(shim, cluster):
    with shim.create() as sandbox, ThreadPoolExecutor() as pool:
        decoded(sandbox.operate("pause"))
        assert not cluster.instances
        sandbox.sh("touch 0")
        pause, written = pool.submit(sandbox.operate, "pause"), ["0"]
        while not pause.done() and sandbox.invoke("file.write", path=str(len(written)), data="x").is_success:
            written.append(str(len(written)))
        decoded(pause.result())
        assert set(sandbox.sh("ls").split()) >= set(written)
        assert len(cluster.checkpoints) == 1


@pytest.mark.parametrize("work", ["sleep 600 >/dev/null 2>&1 &", None])
def test_a_pause_keeps_an_instance_that_has_a_process_or_a_result(shim, cluster, work):
    with shim.create() as sandbox:
        if work:
            sandbox.sh(work)
        else:
            sandbox.call("process.start", command_id="c", command="echo result")
            sandbox.call("process.wait", command_id="c")
        before = cluster.instances.keys()
        decoded(sandbox.operate("pause"))
        assert cluster.instances.keys() == before
        if work:
            assert sandbox.sh("grep -l sleep /proc/[0-9]*/comm | wc -l") == "1\n"
        else:
            assert sandbox.call("process.get", command_id="c")["stdout"] == "result\n"


@pytest.mark.parametrize("work", ["sleep 601 >/dev/null 2>&1 &", ":"])
def test_a_snapshot_that_fails_leaves_a_pause_as_it_was(shim, cluster, work):
    with shim.create() as sandbox:
        sandbox.sh(f"echo kept > file; {work}")
        decoded(sandbox.operate("pause"))
        before = (cluster.instances.keys(), cluster.checkpoints)
        cluster.fail(snapshot=["ERR_INNER_SYSTEM_ERROR", "no room"])
        assert "no room" in sandbox.operate("snapshots").json()["message"]
        assert (sandbox.status, cluster.instances.keys(), cluster.checkpoints) == ("paused", *before)
        # This one fails only after its checkpoint has been taken.
        cluster.fail()
        (shim.state / "snapshots").rmdir()
        status = sandbox.operate("snapshots").status_code
        (shim.state / "snapshots").mkdir()
        assert status == 500
        assert (sandbox.status, cluster.instances.keys(), cluster.checkpoints) == ("paused", *before)
        lines = command_lines()
        sleepers = [pid for pid in descendants(cluster.process.pid) if lines.get(pid) == b"sleep\x00601\x00"]
        assert [process_status(pid)[0] for pid in sleepers] == ["T"] * len(cluster.instances)

        snapshot = sandbox.snapshot()
        assert sandbox.status == "running"
        with shim.create(snapshotId=snapshot) as clone:
            delete_snapshot(shim, snapshot)
            assert sandbox.sh("cat file") == clone.sh("cat file") == "kept\n"


def test_an_environment_that_cannot_resume_holds_no_instance(shim, cluster):
    with shim.create() as sandbox:
        sandbox.sh("echo kept > file")
        decoded(sandbox.operate("pause"))
        (point,) = shim.state.glob(f"environments/{sandbox.id}/restore-*")
        (obstacle := point.with_suffix(".resumed")).touch()
        assert (sandbox.operate("resume").status_code, cluster.instances) == (500, {})
        delete_snapshot(shim, sandbox.snapshot())
        assert (sandbox.status, cluster.instances) == ("paused", {})
        obstacle.unlink()
        assert sandbox.sh("cat file") == "kept\n"


def test_a_reload_that_fails_keeps_the_instance_and_one_that_works_replaces_a_lost_one(shim, cluster):
    with shim.create() as sandbox:
        sandbox.sh("echo paused > file")
        decoded(sandbox.operate("pause"))
        sandbox.sh("echo later > file")
        cluster.fail(restore=["ERR_RESOURCE_NOT_ENOUGH", "no room"])
        assert "no room" in sandbox.operate("reload").json()["message"]
        assert sandbox.sh("cat file") == "later\n"

        cluster.fail()
        cluster.lose(*cluster.instances)
        for _ in range(2):
            assert "not found" in sandbox.invoke("file.read", path="file").json()["error"]
        assert not cluster.instances
        decoded(sandbox.operate("reload"))
        assert sandbox.sh("cat file") == "paused\n"


def test_nodes_are_the_clusters(shim):
    (node,) = shim.http.get(f"{V1}/resources").json()["items"]
    assert (node["id"], node["capacity"]["CPU"]) == ("stand-in", 2000)


@thorough
@pytest.mark.parametrize("dialect", ["py", "execd"])
def test_the_gate_passes(own_shim, tmp_path, dialect):
    shim = own_shim(dialect=dialect, ignore="all")
    gate = [
        Path(sys.executable).with_name("adx-conformance"),
        "run",
        "--shim",
        shim.url,
        "--dialect",
        dialect,
    ]
    assert subprocess.run(gate, cwd=tmp_path).returncode == 0


@thorough
def test_a_damaged_pointer_frees_nothing(own_shim, cluster):
    shim = own_shim()
    with shim.create() as sandbox:
        sandbox.sh("touch file")
        pointer = shim.state / "environments" / sandbox.id / "root"
        intact = pointer.read_bytes()
        pointer.write_bytes(intact[:10])
        restart(shim, signal.SIGTERM)
        assert "nothing is freed" in shim.log
        pointer.write_bytes(intact)
        assert sandbox.sh("ls") == "file\n"


@thorough
def test_a_crash_during_creates_leaves_no_orphan(own_shim, cluster):
    def create():
        with contextlib.suppress(Exception):
            shim.create()

    shim = own_shim()
    with ThreadPoolExecutor() as pool:
        for _ in range(3):
            pool.submit(create)
        eventually(lambda: cluster.instances)
        os.kill(shim.worker, signal.SIGKILL)
        shim.stop(signal.SIGKILL)
    for listed in shim.start().http.get("/api/instances").json()["items"]:
        decoded(Sandbox(shim, listed["id"]).delete())


@thorough
def test_what_the_first_release_made_still_opens(own_shim, cluster, tmp_path):
    archive = subprocess.check_output(
        ["git", "archive", "3aec2af:shim", "adx_shim"], cwd=Path(__file__).parents[2]
    )
    subprocess.run(["tar", "x", "-C", tmp_path], input=archive, check=True)
    old = own_shim(state_dir=tmp_path / "state", variables={"PYTHONPATH": str(tmp_path)})
    made = {name: old.create(name=name, image="ubuntu") for name in ("fresh", "paused")}
    for name, sandbox in made.items():
        sandbox.sh(f"echo {name} > file")
    snapshot = made["fresh"].snapshot()
    decoded(made["paused"].operate("pause"))
    old.stop(signal.SIGKILL)
    assert "actor" not in json.loads((old.state / "environments/fresh/root").read_text())

    shim = own_shim(state_dir=tmp_path / "state")
    for name in made:
        with Sandbox(shim, name) as sandbox:
            assert sandbox.sh("cat file; pwd") == f"{name}\n/tmp/workspace\n"
            restart(shim, signal.SIGKILL)
            assert sandbox.sh("cat file") == f"{name}\n"
    with shim.create(snapshotId=snapshot) as clone:
        assert clone.sh("cat file") == "fresh\n"
    delete_snapshot(shim, snapshot)

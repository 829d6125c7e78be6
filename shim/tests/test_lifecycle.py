"""Pause, resume, reload, snapshots, idleness and the directory of instances."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from adx_environment import Environment
from hypothesis import given
from hypothesis import strategies as st

from adx_shim.environments.paging import page
from adx_shim.environments.registry import identifier_for
from shim_process import ENVIRONMENTS, V1, Sandbox, decoded, eventually, process_status


def delete_snapshot(shim, identifier):
    return shim.http.delete(f"{V1}/snapshots/{identifier}", headers={"X-ADX-Request-ID": os.urandom(8).hex()})


def test_pause_stops_processes_and_resume_continues_them(py_shim):
    with py_shim.create() as sandbox:
        sandbox.call("process.start", command_id="c", command="exec sleep 601")
        sleeper, _ = py_shim.sleeper(601)
        paused = decoded(sandbox.operate("pause", operation_id="pause-1"))
        assert paused.pop("size") > 0
        assert paused.pop("expiresAt") == pytest.approx(time.time() + 90_000, abs=60)
        assert paused == {"environmentId": sandbox.id, "snapshotId": "pause-1", "state": "paused"}
        eventually(lambda: process_status(sleeper)[0] == "T")
        assert py_shim.http.get(f"{sandbox.direct}/healthz").status_code == 200
        assert sandbox.status == "paused"

        assert decoded(sandbox.operate("resume"))["state"] == sandbox.status == "running"
        assert process_status(sleeper)[0] != "T"
        assert sandbox.call("process.get", command_id="c")["status"] == "RUNNING"


def test_traffic_resumes_and_an_operation_id_replays(py_shim):
    with py_shim.create() as sandbox:
        forever = {"retention": {"kind": "forever"}}
        first = sandbox.operate("pause", forever, "pause-same")
        assert decoded(first)["expiresAt"] is None
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(sandbox.sh, ["echo awake"] * 4)) == {"awake\n"}
        assert sandbox.operate("pause", forever, "pause-same").json() == first.json()
        assert sandbox.status == "running"
        conflict = sandbox.operate("pause", {}, "pause-same")
        assert (conflict.status_code, conflict.json()["error"]["operationId"]) == (409, "pause-same")


def test_an_operation_id_belongs_to_one_life_of_a_name(py_shim):
    def snapshot():
        return decoded(job.operate("snapshots", operation_id="snapshot-final"))["snapshotId"]

    def delete():
        return py_shim.http.delete(f"{ENVIRONMENTS}/job", headers={"X-Request-Id": "delete-final"})

    assert Sandbox(py_shim, "job").operate("pause", operation_id="pause-final").status_code == 404
    for content in "12":
        job = py_shim.create(name="job")
        job.sh(f"echo {content} > file")
        identifier = snapshot()
        for operation, status in (("pause", "paused"), ("resume", "running")):
            decoded(job.operate(operation, operation_id=f"{operation}-final"))
            assert job.status == status
        job.sh("rm file")
        decoded(job.operate("reload", operation_id="reload-final"))
        assert job.sh("cat file") == f"{content}\n"
        # Retries get their first answer even after the delete.
        assert (delete().status_code, delete().status_code, job.status) == (200, 200, None)
        assert snapshot() == identifier
        with py_shim.create(snapshotId=identifier) as copy:
            assert copy.sh("cat file") == f"{content}\n"


@pytest.mark.parametrize("operation", ["pause", "resume", "reload", "snapshots"])
def test_an_operation_needs_its_id_and_its_environment(py_shim, operation):
    url = f"{ENVIRONMENTS}/missing/{operation}"
    assert py_shim.http.post(url).status_code == 400
    assert py_shim.http.post(url, headers={"X-ADX-Request-ID": "other-1"}).status_code == 400
    assert (
        py_shim.http.post(url, headers={"X-ADX-Request-ID": f"{operation.removesuffix('s')}-1"}).status_code
        == 404
    )


def test_reload_returns_to_the_last_pause(py_shim):
    with py_shim.create() as sandbox:
        sandbox.sh("echo kept > file")
        assert sandbox.operate("reload").status_code == 409
        decoded(sandbox.operate("pause"))
        sandbox.sh("echo later > file; touch extra")
        sandbox.call("process.start", command_id="c", command="sleep 600")
        assert decoded(sandbox.operate("reload")) == {"success": True}
        assert sandbox.sh("cat file; ls") == "kept\nfile\n"
        assert sandbox.invoke("process.get", command_id="c").status_code == 404


def test_an_expired_restore_point_is_removed_and_the_files_stay(py_shim):
    with py_shim.create() as sandbox:
        sandbox.sh("touch file")
        decoded(sandbox.operate("pause", {"retention": {"kind": "ttl", "ttlSeconds": 1}}))
        decoded(sandbox.operate("resume"))
        eventually(lambda: not list((py_shim.state / "environments" / sandbox.id).glob("restore-*")))
        assert sandbox.operate("reload").status_code == 409
        assert sandbox.sh("ls") == "file\n"


def test_a_snapshot_is_an_independent_copy(py_shim):
    describe = "echo $A; cat file; readlink link; stat -c '%n %F %a %h %Y' file fifo"
    with py_shim.create(env={"A": "1"}) as source:
        source.sh("echo one > file; ln file hard; ln -s /nowhere link; mkfifo fifo; touch -d @86400 file")
        before = source.sh(describe)
        identifier = source.snapshot(name="base")
        source.sh("echo two > file")
    assert decoded(py_shim.http.get(f"{V1}/snapshots/{identifier}")) == {
        "snapshotId": identifier,
        "names": ["base"],
    }
    with (
        py_shim.create(snapshotId=identifier, env={"A": "2"}) as first,
        py_shim.create(snapshotId=identifier) as second,
    ):
        assert first.sh(describe) == before.replace("1", "2", 1)
        first.sh("rm file")
        assert decoded(delete_snapshot(py_shim, identifier))["snapshotId"] == identifier
        assert second.sh(describe) == before
    assert delete_snapshot(py_shim, identifier).status_code == 404
    assert py_shim.http.post(ENVIRONMENTS, json={"snapshotId": identifier}).status_code == 404
    assert not (py_shim.state / "snapshots" / identifier).exists()


def test_a_snapshot_is_of_one_moment(py_shim):
    with py_shim.create() as source:
        writer = "i=0; while :; do i=$((i+1)); echo $i >> a; echo $i >> z; done"
        source.sh("seq 300 | sed s/^/m/ | xargs touch a z")
        source.call("process.start", command_id="w", command=writer)
        identifier = source.snapshot()
        assert source.call("process.get", command_id="w")["status"] == "RUNNING"
    with py_shim.create(snapshotId=identifier) as copy:
        first, last = map(int, copy.sh("wc -l < a; wc -l < z").split())
    assert first - last in (0, 1)


def test_a_process_that_its_user_stopped_stays_stopped(py_shim):
    with py_shim.create() as sandbox:
        pid = sandbox.sh("sleep 600 & kill -STOP $!; echo $!").strip()
        eventually(lambda: "stopped" in sandbox.sh(f"cat /proc/{pid}/status"))
        sandbox.snapshot()
        assert "stopped" in sandbox.sh(f"cat /proc/{pid}/status")


def test_a_name_is_free_once_its_environment_is_not_found(py_shim):
    old = py_shim.create(name="reused")
    old.sh("seq 3000 | xargs touch")
    with ThreadPoolExecutor() as pool:
        pool.submit(old.delete)
        eventually(lambda: old.status is None)
        with py_shim.create(name="reused") as new:
            assert new.sh("ls") == ""


def test_deleting_a_snapshot_does_not_break_a_create_from_it(py_shim):
    with py_shim.create() as source:
        source.sh("seq 1000 | xargs touch")
        identifier = source.snapshot()
    with ThreadPoolExecutor() as pool:
        copy = pool.submit(py_shim.create, name="mid-copy", snapshotId=identifier)
        eventually((py_shim.state / "environments" / "mid-copy").exists)
        assert delete_snapshot(py_shim, identifier).status_code == 200
        with copy.result() as sandbox:
            assert sandbox.sh("ls | wc -l") == "1000\n"
    assert not (py_shim.state / "snapshots" / identifier).exists()


def test_snapshots_and_instances_are_paged(new_shim):
    shim = new_shim().start()
    first, _ = shim.create(name="a"), shim.create(name="b")
    made = [first.snapshot(name=name) for name in ("x", "y", "x")]

    def snapshots(**query):
        listing = decoded(shim.http.get(f"{V1}/snapshots", params=query))
        return [item["snapshotId"] for item in listing["items"]], listing["nextPageToken"]

    items, token = snapshots(pageSize=2)
    assert (items, snapshots(pageToken=token)) == (made[:2], (made[2:], ""))
    assert snapshots(name="x", pageSize=10**9) == (made[::2], "")

    listing = shim.http.get("/api/instances?pageSize=1").json()
    assert [item["id"] for item in listing["items"]] == ["a"]
    rest = shim.http.get("/api/instances", params={"pageToken": listing["nextPageToken"]}).json()
    assert ([item["id"] for item in rest["items"]], rest["nextPageToken"]) == (["b"], "")
    for query in ("pageSize=0", "pageSize=1001", "pageSize=x", "pageSize=1&pageSize=2", "instance_id="):
        assert shim.http.get(f"/api/instances?{query}").status_code == 400


def test_the_instance_view_follows_the_environment(py_shim):
    def view():
        response = py_shim.http.get("/api/instances", params={"instance_id": sandbox.id})
        assert response.headers["Cache-Control"] == "no-store"
        return response.json()[0]

    with py_shim.create(cpu=250, runtime="runsc", image="ubuntu", env={"KEY": "hush"}) as sandbox:
        first = view()
        limited = py_shim.http.get("/healthz").json()["limits"] != "none"
        assert (first["required_cpu"], first["required_mem"]) == ((250, 2048) if limited else (0, 0))
        assert (first["image"], first["runtime_class"]) == ("", py_shim.isolation)
        assert first["node_id"] == py_shim.http.get(f"{V1}/resources").json()["items"][0]["id"]
        assert first["env_vars"] == {"KEY": "hush"}
        assert "hush" not in py_shim.http.get("/api/instances").text

        for operation in ("pause", "reload"):
            decoded(sandbox.operate(operation))
        reloaded = view()
        assert (reloaded["revision"], reloaded["restart_attempts"]) == (first["revision"] + 2, 0)
        assert reloaded["runtime_id"] != first["runtime_id"]

        sandbox.call("process.start", command_id="c", command="exec sleep 605")
        os.kill(py_shim.sleeper(605)[1], signal.SIGKILL)
        eventually(lambda: view()["restart_pending"])
        sandbox.sh("true")
        assert (view()["restart_attempts"], view()["restart_pending"]) == (1, False)


@given(st.sets(st.text(min_size=1)), st.integers(1, 5))
def test_pages_give_each_item_once(keys, size):
    items, token = page({key: key for key in keys}, "", size)
    while token:
        more, token = page({key: key for key in keys}, token, size)
        assert 1 <= len(more) <= size
        items += more
    assert items == sorted(keys)


def test_an_id_never_turns_a_port_into_a_path_of_the_api():
    assert identifier_for("direct") == "direct"
    assert re.fullmatch("direct-[0-9a-f]{12}", identifier_for("direct", has_ports=True))


def test_capabilities_and_resources(py_shim):
    offered = ["workload-probes-v1"] if py_shim.isolation == "bubblewrap" else []
    assert py_shim.http.get(f"{V1}/capabilities").json() == {"capabilities": offered}
    (node,) = py_shim.http.get(f"{V1}/resources").json()["items"]
    assert node["capacity"]["CPU"] == 1000 * len(os.sched_getaffinity(0))
    assert 0 < node["allocatable"]["Disk"] <= node["capacity"]["Disk"]


def test_only_idle_environments_are_reaped(py_shim):
    with py_shim.create(idleTimeoutSeconds=2) as background, ThreadPoolExecutor() as pool:
        background.call("process.start", command_id="c", command="sleep 600")
        foreground = py_shim.create(idleTimeoutSeconds=2)
        slow_call = pool.submit(lambda: (foreground.sh("sleep 3; echo done"), foreground.delete()))
        held = py_shim.create(idleTimeoutSeconds=2)
        decoded(held.operate("pause"))
        pausing = py_shim.create(idleTimeoutSeconds=1, idleAction="pause")
        idle = py_shim.create(name="unused", idle_timeout=1)

        eventually(lambda: (idle.status, pausing.status) == (None, "paused"))
        assert slow_call.result()[0] == "done\n"
        assert (background.status, held.status) == ("running", "paused")
        assert pausing.sh("echo awake") == "awake\n"
        for sandbox in (held, pausing):
            sandbox.delete()

    for response in (idle.invoke("file.list", path="."), idle.operate("pause"), idle.delete()):
        assert (response.status_code, "deleted for being idle for 1 s" in response.text) == (404, True)
    py_shim.create(name="unused").delete()
    for sandbox in (idle, foreground):
        assert "idle" not in sandbox.invoke("file.list", path=".").text


def test_a_dead_guest_is_started_again_on_its_files(py_shim):
    with py_shim.create() as sandbox, ThreadPoolExecutor() as pool:
        call = pool.submit(sandbox.invoke, "process.exec", cmd="touch file; exec sleep 602")
        os.kill(py_shim.sleeper(602)[1], signal.SIGKILL)
        assert "died" in call.result().text
        assert sandbox.sh("ls") == "file\n"


def test_a_call_that_a_delete_overtakes_is_404(py_shim):
    sandbox = py_shim.create()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(sandbox.invoke, "process.exec", cmd="exec sleep 603")
        py_shim.sleeper(603)
        deletes = pool.map(lambda _: sandbox.delete().status_code, range(3))
        assert sorted(deletes) == [200, 404, 404]
        assert (call.result().status_code, call.result().json()["error_code"]) == (
            404,
            "ENVIRONMENT_NOT_FOUND",
        )


def test_the_official_clients_lifecycle(shim):
    connection = shim.connection()
    with Environment(name="client_a.b@c", connection=connection) as environment:
        environment.files.write("note", "saved")
        assert environment.is_running()
        assert environment.pause().state == "paused"
        assert not environment.is_running()
        assert environment.resume().state == "running"
        assert environment.reload()
        again = Environment.from_id(environment.id, connection=connection)
        assert again.files.read("note") == "saved"
        again.close()
        snapshot = environment.create_snapshot(name="from-client")
    assert Environment.get_snapshot(snapshot.snapshot_id, connection=connection) == snapshot
    assert Environment.list_snapshots(name="from-client", connection=connection)[0] == [snapshot]
    with Environment.create(snapshot, connection=connection) as copy:
        assert copy.files.read("note") == "saved"
    Environment.delete_snapshot(snapshot.snapshot_id, connection=connection)
    assert not Environment.list_snapshots(name="from-client", connection=connection)[0]


def test_the_manuals_example_prints_what_the_manual_says(py_shim, pytestconfig, monkeypatch, capsys):
    page = (pytestconfig.rootpath / "docs/lifecycle.md").read_text()
    example, output = re.search(r"```python\n(.*?)```\s*```text\n(.*?)```", page, re.DOTALL).groups()
    for name, value in {"SERVER_ADDRESS": py_shim.address, "TLS": "0", "TOKEN": "unused"}.items():
        monkeypatch.setenv(f"ADX_{name}", value)
    exec(example, {})
    assert capsys.readouterr().out == output

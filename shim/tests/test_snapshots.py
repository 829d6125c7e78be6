"""Copies of awkward files, and snapshots that are protected or prepared to order."""

import os
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from shim_process import ENVIRONMENTS, SERVE, V1, decoded, eventually, process_status

# Deeper than any path can name, with a second name for one file at the very bottom.
AWKWARD = r"""
import os, socket
os.makedirs("ro/inner"); os.mkdir("closed"); os.mkdir("deep")
for name in ("ro/a", "closed/a", "unreadable", "setuid", "-rf", "a\nb *", b"\xff", "n" * 255):
    with open(name, "w") as file:
        file.write(repr(name))
with open("sparse", "wb") as file:
    file.seek(2**35); file.write(b"end")
os.mkfifo("fifo"); socket.socket(socket.AF_UNIX).bind("socket"); os.symlink("/usr", "link")
os.link("ro/a", "hard")
top = os.open(".", os.O_RDONLY)
for name, mode in {"ro": 0o500, "closed": 0, "unreadable": 0, "setuid": 0o4755}.items():
    os.chmod(name, mode)
os.chdir("deep")
for _ in range(1100):
    os.mkdir("level"); os.chdir("level")
os.link("hard", "bottom", src_dir_fd=top)
"""
DESCRIBE = r"""
stat -c '%N %F %a %h %s %b %u %y' -- * ro/* | grep -v directory | od -c | cksum; stat -c '%n %a' ro closed
cat hard; tail -c 3 sparse; find deep -name bottom -printf ' %d %n\n'
"""


@pytest.mark.parametrize("served_by", ["py_shim", "ordinary_shim"])
def test_awkward_files_come_through_every_copy(request, bubblewrap, served_by):
    shim = request.getfixturevalue(served_by)
    with shim.create() as source:
        source.call("file.write", path="/tmp/make.py", data=AWKWARD)
        before = source.sh(f"python3 /tmp/make.py; {DESCRIBE}")
        assert before.endswith("ro 500\nclosed 0\n'ro/a'end 1101 3\n")
        identifier = source.snapshot()
        assert decoded(source.operate("pause"))["size"] < 2**24
        source.sh("rm sparse hard; chmod 700 ro")
        decoded(source.operate("reload"))
        assert source.sh(DESCRIBE) == before
    with shim.create(snapshotId=identifier) as copy:
        assert copy.sh(DESCRIBE) == before
        assert copy.sh("chmod 700 closed unreadable; cat closed/a unreadable") == "'closed/a''unreadable'"
        copy.sh("chmod 0 /")
        decoded(copy.operate("pause"))
    decoded(delete(shim, identifier))
    eventually(lambda: not os.listdir(shim.state / "scratch"))


def test_a_snapshot_of_a_paused_environment_resumes_it(py_shim):
    with py_shim.create() as source:
        source.sh("echo kept > note")
        decoded(source.operate("pause"))
        with py_shim.create(snapshotId=source.snapshot()) as copy:
            assert source.status == "running"
            assert source.sh("touch other; cat note") == copy.sh("cat note") == "kept\n"


def test_a_snapshot_that_fails_leaves_the_processes_of_a_pause_stopped(own_shim):
    scratch = own_shim.state / "scratch"
    with own_shim.create() as source:
        source.sh("sleep 602 >/dev/null 2>&1 &")
        pid, _ = own_shim.sleeper(602)
        decoded(source.operate("pause"))
        # With its files out of reach, the copy itself fails.
        files = own_shim.state / "environments" / source.id / "root"
        files.rename(scratch / "aside")
        assert source.operate("snapshots").is_error
        (scratch / "aside").rename(files)
        assert (source.status, process_status(pid)[0]) == ("paused", "T")


def delete(shim, identifier):
    return shim.http.delete(f"{V1}/snapshots/{identifier}", headers={"X-ADX-Request-ID": os.urandom(8).hex()})


def protection(shim, method, identifier, token):
    return shim.http.request(method, f"{V1}/snapshot-protections/{identifier}", json={"token": token})


def order(identifier, **environment):
    source = {"type": "directory", "storage_domain": "shared", "path": "/seeds/one"}
    volume = {"id": f"adx-agent-seed-{identifier}", "source": source, "access_mode": "exclusive"}
    return {"environment": environment, "volume": volume | {"create_if_missing": True}}


def prepare(shim, identifier, body):
    return shim.http.put(f"{V1}/snapshot-preparations/{identifier}", json=body)


def prepared(shim, identifier, body):
    return eventually(
        lambda: (view := decoded(prepare(shim, identifier, body)))["status"] != "pending" and view
    )


def test_only_its_token_ends_a_protected_snapshot(py_shim):
    token, other = str(uuid.uuid4()), str(uuid.uuid4())
    with py_shim.create() as source:
        identifier = source.snapshot()
    assert protection(py_shim, "DELETE", identifier, token).status_code == 409
    assert protection(py_shim, "PUT", identifier, "word").json()["message"] == "token must be a UUID"
    assert protection(py_shim, "PUT", "missing", token).status_code == 404
    statuses = [protection(py_shim, "PUT", identifier, each).status_code for each in (token, token, other)]
    assert statuses == [200, 200, 409]

    assert delete(py_shim, identifier).status_code == 409
    assert py_shim.provider("snapshot.delete", snapshot_id=identifier).status_code == 409
    assert protection(py_shim, "DELETE", identifier, other).status_code == 409
    py_shim.create(snapshotId=identifier).delete()

    assert [protection(py_shim, "DELETE", identifier, token).status_code for _ in range(2)] == [200, 200]
    assert py_shim.http.post(ENVIRONMENTS, json={"snapshotId": identifier}).status_code == 404
    assert protection(py_shim, "PUT", identifier, token).status_code == 404


@pytest.mark.usefixtures("bubblewrap")
def test_a_preparation_makes_one_snapshot_and_leaves_no_seed(py_shim):
    identifier = str(uuid.uuid4())
    mount = {"type": "bind", "target": "/mnt/seed", "volume_id": f"adx-agent-seed-{identifier}"}
    body = order(identifier, name=identifier, env={"A": "1"}, cwd="/app", mounts=[mount])
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: prepared(py_shim, identifier, body), range(2))
    (snapshot,) = decoded(py_shim.http.get(f"{V1}/snapshots", params={"name": identifier}))["items"]
    assert first == second == {"status": "ready", "snapshot_id": snapshot["snapshotId"]}
    assert "seed-" not in py_shim.http.get("/api/instances").text + py_shim.provider("volumes.list").text
    with py_shim.create(snapshotId=first["snapshot_id"]) as copy:
        assert copy.sh("echo $A $PWD; echo /mnt/*") == "1 /app\n/mnt/seed\n"

    assert prepare(py_shim, identifier, order(identifier)).status_code == 409
    decoded(delete(py_shim, first["snapshot_id"]))
    assert prepared(py_shim, identifier, body)["status"] == "failed"


def test_a_seed_is_copied_once_its_entrypoint_is_ready(own_shim, registry):
    identifier = str(uuid.uuid4())
    script = "test -e /warm || { sleep 0.2; stat -c %a /seed > /warm; }; touch /dev/shm/up; sleep 600"
    body = order(
        identifier,
        image=registry.tiny,
        inheritEntrypoint=True,
        process={"commands": [["sh", "-c", script]]},
        readinessProbe={"exec": {"command": ["test", "-e", "/dev/shm/up"]}},
        mounts=[{"type": "bind", "target": "/seed", "volume_id": f"adx-agent-seed-{identifier}"}],
    )
    body["volume"]["create_options"] = {"uid": 0, "gid": 0, "mode": "0750"}
    with own_shim.create(snapshotId=prepared(own_shim, identifier, body)["snapshot_id"]) as copy:
        assert copy.sh("cat /warm") == "750\n"


def test_a_preparation_that_cannot_work_says_why(py_shim):
    identifier = str(uuid.uuid4())
    for path, body, reason in [
        ("word", order("word"), "preparationId must be a UUID"),
        (identifier, order(uuid.uuid4()), "volume.id must be"),
        (identifier, {"environment": {}}, "volume is required"),
        (identifier, order(identifier, cpu="1"), "cpu must be an integer"),
        (identifier, order(identifier, snapshotId="snap-1"), "snapshotId is not accepted"),
        (
            identifier,
            order(identifier, extra_config={"volume_mounts": {"/mnt": "v"}}),
            "no volume but its own",
        ),
    ]:
        response = prepare(py_shim, path, body)
        assert (response.status_code, reason in response.json()["message"]) == (400, True), response.text
    view = prepared(py_shim, identifier, order(identifier, cwd="/dev/null/below"))
    assert (view["status"], "working directory" in view["message"]) == ("failed", True)


def test_protections_and_preparations_outlast_a_crash(new_shim, tmp_path):
    # A flag file holds a seed's snapshot back, so that the kill finds its preparation half done.
    hold = tmp_path / "hold"
    patch = f"""
import asyncio, os, runpy
from adx_shim.environments import preparations
from adx_shim.environments.snapshots import Snapshots
add = Snapshots.add
async def held(*arguments):
    while os.path.exists({str(hold)!r}):
        await asyncio.sleep(0.05)
    return await add(*arguments)
Snapshots.add = held
preparations._PATIENCE_SECONDS = 0.1
runpy.run_module("adx_shim", run_name="__main__")
"""
    shim = new_shim(command=(SERVE[0], "-c", patch, "serve")).start()
    done, cut_off, token = (str(uuid.uuid4()) for _ in range(3))
    ready = prepared(shim, done, order(done))
    decoded(protection(shim, "PUT", ready["snapshot_id"], token))
    hold.touch()
    assert decoded(prepare(shim, cut_off, order(cut_off))) == {"status": "pending"}
    eventually(lambda: shim.http.get("/api/instances").json()["items"])
    shim.stop(signal.SIGKILL)
    hold.unlink()

    shim.start()
    eventually(lambda: not shim.http.get("/api/instances").json()["items"])
    assert prepared(shim, done, order(done)) == ready
    assert prepared(shim, cut_off, order(cut_off))["status"] == "ready"
    assert delete(shim, ready["snapshot_id"]).status_code == 409
    assert protection(shim, "DELETE", ready["snapshot_id"], token).status_code == 200

"""The state directory: an older version's, one that a crash or a hand has damaged, and a full one."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from shim_process import ENVIRONMENTS, SERVE, V1, Sandbox, decoded, eventually

# Written by the last version with format 1, less the host's files: its /etc and the way to its Python.
FORMAT_1 = Path(__file__).parent / "data/state-format-1.tar.gz"


@pytest.mark.usefixtures("bubblewrap")
def test_a_state_of_format_1_opens_whole(new_shim):
    shim = new_shim()
    shim.state.mkdir(parents=True)
    subprocess.run(["tar", "--numeric-owner", "-xpzf", FORMAT_1, "-C", shim.state], check=True)
    shim.start()
    views = {view["id"]: view for view in shim.http.get("/api/instances").json()["items"]}
    statuses = {name: view["status"] for name, view in views.items()}
    assert statuses == {"running": "running", "paused": "paused", "resumed": "running", "ignored": "running"}
    assert (views["running"]["labels"], views["ignored"]["image"]) == ({"team": "x"}, "")
    running, paused, resumed, ignored = (
        Sandbox(shim, name) for name in ("running", "paused", "resumed", "ignored")
    )

    describe = "echo $A $PWD $HOME; cat link; stat -c %a note"
    assert (
        running.sh(f"{describe}; cat /mnt/data/file; touch new /mnt/data/new")
        == "1 /app\nsecond\n640\nshared\n"
    )
    volumes = shim.provider("volumes.list").json()["volumes"]
    assert [(each["name"], each["mounted_by"]) for each in volumes] == [
        ("data", ["running"]),
        ("spare/one", []),
    ]
    assert (paused.sh("cat note; rm note"), resumed.sh("cat note")) == ("held\n", "after\n")
    base, other = decoded(shim.http.get(f"{V1}/snapshots"))["items"]
    assert (base["names"], other["names"]) == (["base"], ["ignored"])
    assert shim.create(snapshotId=base["snapshotId"]).sh(describe) == "1 /app\nfirst\n640\n"
    # It asked for an image, a tmpfs over its files and 16 MiB, none of which that version applied.
    for sandbox in (ignored, shim.create(snapshotId=other["snapshotId"])):
        assert sandbox.sh("cat note; python3 -c 'b\"x\" * 50_000_000'") == "plain\n"

    shim.stop()
    shim.start()
    assert paused.status == "running"
    for sandbox, note in ((paused, "held\n"), (resumed, "before\n")):
        decoded(sandbox.operate("reload"))
        assert sandbox.sh("cat note") == note
    assert "left alone" not in shim.log


def test_a_start_repairs_what_a_crash_left(new_shim):
    shim = new_shim().start()
    reloading, expired = shim.create(), shim.create()
    decoded(expired.operate("pause"))
    decoded(expired.operate("resume"))
    reloading.sh("touch file")
    shim.stop()
    environments = shim.state / "environments"
    home = environments / reloading.id
    for debris in (home / "incoming", home / "restore-1", environments / "begun"):
        debris.mkdir()
    for half in (environments / "half", shim.state / "snapshots/half"):
        (half / "root/workspace").mkdir(parents=True)
        (half / "debris").touch()
    (home / "debris").touch()
    next(environments.glob(f"{expired.id}/restore-*")).rename(shim.state / "scratch/expired")
    (home / "root").rename(home / "incoming/root")

    shim.start()
    assert not {"incoming", "restore-1", "debris"} & set(os.listdir(home))
    assert reloading.sh("ls") == "file\n"
    assert sorted(os.listdir(environments)) == sorted([reloading.id, expired.id])
    assert expired.status == "running"
    assert [expired.operate(operation).status_code for operation in ("reload", "pause")] == [409, 200]
    eventually(lambda: not os.listdir(shim.state / "scratch") + os.listdir(shim.state / "snapshots"))


@pytest.mark.usefixtures("bubblewrap")
def test_what_has_lost_its_record_keeps_its_files_and_its_volumes(new_shim):
    shim = new_shim().start()
    for name in ("mounted", "unrecorded"):
        shim.provider("volumes.create", name=name)
    mounts = {"volume_mounts": {"/mnt/data": "mounted"}}
    lost, garbled, sound = (
        shim.create(name=name, extra_config=mounts) for name in ("lost", "garbled", "sound")
    )
    rootless = shim.create()
    for sandbox in (lost, garbled):
        sandbox.sh("echo work > file")
    snapshot = lost.snapshot()
    shim.stop()

    environments = shim.state / "environments"
    (volume,) = (
        path for path in shim.state.glob("volumes/*/record.json") if "unrecorded" in path.read_text()
    )
    removed = (environments / "lost/record.json", shim.state / f"snapshots/{snapshot}/record.json", volume)
    for record in removed:
        record.rename(f"{record}.bak")
    (environments / "garbled/record.json").write_bytes(b'{"spec": "\xff')
    shutil.copy(environments / "sound/record.json", environments / "sound/record.json.bak")
    (environments / rootless.id / "root").rename(environments / rootless.id / "root.bak")
    (environments / "notes.txt").touch()
    before = set(shim.state.glob("*/*/*")) - set(shim.state.glob("etc/*/*"))

    shim.start()
    assert all(map(os.path.lexists, before))
    assert f"{environments}/lost is left alone" in shim.log
    assert sound.delete().status_code == 200
    for response, status, reason in [
        (lost.invoke("file.list", path="."), 404, "kept in environments/lost"),
        (garbled.delete(), 404, "kept in environments/garbled"),
        (shim.http.post(ENVIRONMENTS, json={"name": "lost"}), 409, "taken by a damaged sandbox"),
        (shim.provider("volumes.create", name="unrecorded"), 409, "taken by a damaged volume"),
        (shim.provider("volumes.delete", name="mounted"), 409, "may be mounted by sandbox garbled"),
        (rootless.invoke("file.list", path="."), 500, "No such file"),
        (rootless.operate("pause"), 409, "No such file"),
    ]:
        assert (response.status_code, reason in response.text) == (status, True), response.text
        assert str(shim.state) not in response.text
    assert rootless.delete().status_code == 200

    shim.stop()
    for record in removed:
        Path(f"{record}.bak").rename(record)
    shim.start()
    assert lost.sh("cat file") == shim.create(snapshotId=snapshot).sh("cat file") == "work\n"
    assert (environments / "garbled/root/workspace/file").read_text() == "work\n"
    lost.delete()
    (environments / "garbled").rename(shim.directory / "rescued")
    assert shim.provider("volumes.delete", name="mounted").status_code == 200


def test_kill_9_at_random_moments(isolation, pytestconfig):
    script = pytestconfig.rootpath / "benchmarks/crash.py"
    command = [sys.executable, script, "--rounds", "2", "--isolation", isolation]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["acknowledged"]["write"] > 0


@pytest.fixture
def shim_on_small_disk(new_shim, require, isolation, tmp_path):
    """Its disk is a tmpfs in the mount namespace of a process that outlasts the shim's restarts."""
    root, small = os.geteuid() == 0, tmp_path / "small"
    small.mkdir()
    script = f"mount -t tmpfs -o size=16m,nr_inodes=4000 small {small} && echo mounted && exec cat"
    command = ["unshare", "-m" if root else "-Urm", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        require(holder.stdout.readline(), "needs a tmpfs")
        enter = ["nsenter", "-t", str(holder.pid), "-m", *([] if root else ["-U", "--preserve-credentials"])]
        yield new_shim(
            command=[*enter, *SERVE],
            state_dir=small / "state",
            isolation=isolation if root else "none",
            variables={"TMPDIR": str(small)},
        )


def test_a_full_disk_damages_nothing_and_blocks_no_restart_or_resume(shim_on_small_disk):
    shim = shim_on_small_disk.start()
    sandbox, expiring, early, late = (shim.create() for _ in range(4))
    decoded(expiring.operate("pause", {"retention": {"kind": "ttl", "ttlSeconds": 1}}))
    decoded(expiring.operate("resume"))
    for bystander in (early, late):
        bystander.sh("echo kept > file")
        decoded(bystander.operate("pause"))
    checksum = sandbox.sh("head -c 10000000 /dev/urandom > big; cksum big")
    for operation in ("snapshots", "pause"):
        response = sandbox.operate(operation)
        assert (response.status_code, response.json()["error"]["code"]) == (507, "resource_exhausted")

    seen_by_shim = Path(f"/proc/{shim.process.pid}/root{shim.state}")
    eventually(lambda: not list(seen_by_shim.glob(f"environments/{expiring.id}/restore-*")))
    eventually(lambda: not os.listdir(seen_by_shim / "scratch"))
    sandbox.sh("cat /dev/zero > filler; seq 4000 | xargs touch; true")
    assert shim.http.post(ENVIRONMENTS, json={"name": "new"}).status_code == 507
    assert shim.provider("volumes.create", name="new").status_code == 507
    assert (early.sh("cat file"), early.status) == ("kept\n", "running")

    shim.stop(signal.SIGKILL)
    shim.start()
    statuses = [each.status for each in (sandbox, expiring, early, late, Sandbox(shim, "new"))]
    assert statuses == ["running", "running", "running", "paused", None]
    assert (late.sh("cat file"), sandbox.sh("cksum big")) == ("kept\n", checksum)
    assert decoded(shim.http.get(f"{V1}/snapshots"))["items"] == []
    assert sandbox.delete().status_code == 200
    assert shim.create(name="new").snapshot()
    decoded(early.operate("reload"))

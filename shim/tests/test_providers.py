"""Provider commands, their manifest, their command line, and volumes."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from adx_shim.providers import manifest
from shim_process import ENVIRONMENTS, Sandbox, eventually

COMMANDS = "/v1/providers/yr/commands"
CONNECTION = {"X-Abx-Connection": '{"provider": "yr"}'}
HEAD = '[commands]\nprotocol = "provider-commands/1"\n'
CLOSED = 'type = "object", additionalProperties = false'


def entry(**changes):
    fields = {
        "id": '"volumes.list"',
        "description": '"List"',
        "description_zh": '"列出"',
        "input_schema": f"{{ {CLOSED} }}",
        "output_schema": "{}",
        "effect": '"read"',
        "idempotent": "true",
    }
    return "[[commands.entries]]\n" + "".join(
        f"{key} = {text}\n" for key, text in (fields | changes).items() if text
    )


def run(shim, command, **arguments):
    response = shim.provider(command, **arguments)
    assert response.status_code == 200, response.text
    return response.json()


def cli(url, *arguments):
    command = [sys.executable, "-m", "adx_shim", "command", *arguments, "--url", url]
    return subprocess.run(command, capture_output=True, text=True)


def test_valid_manifests():
    assert manifest.load("") == manifest.load(HEAD + "entries = []") == {}
    named_format = f"{{ {CLOSED}, properties = {{ format = {{ const = {{ pattern = 1 }} }} }} }}"
    assert list(manifest.load(HEAD + entry(input_schema=named_format))) == ["volumes.list"]


@pytest.mark.parametrize(
    ("entries", "reason"),
    [
        ("", "entries"),
        (entry() * 2, "twice"),
        ("".join(entry(id=f'"c{number}"') for number in range(129)), "128"),
        (entry(id='"Volumes"'), "id"),
        (entry(id=f'"{"a" * 81}"'), "80"),
        (entry(description_zh=None), "description_zh"),
        (entry(description=f'"{"a" * 65536}"'), "larger"),
        (entry(effect='"maybe"'), "effect"),
        (entry(idempotent="1"), "idempotent"),
        (entry(surprise="1"), "surprise"),
        (entry(input_schema='{ type = "object" }'), "additionalProperties"),
        (entry(output_schema='{ type = "thing" }'), "thing"),
        (entry(output_schema='{ items = [{ "$ref" = "#" }] }'), "ref"),
        (entry(output_schema='{ properties = { a = { format = "uri" } } }'), "format"),
        (entry(output_schema="{ const = { constructor = 1 } }"), "constructor"),
        (entry(output_schema="{ maximum = inf }"), "not a JSON value"),
        (entry(output_schema="{ const = 2020-01-01 }"), "not a JSON value"),
        (entry(output_schema="{ not = " * 16 + "{}" + " }" * 16), "deeper"),
    ],
    ids=lambda value: value[-20:],
)
def test_invalid_manifests(entries, reason):
    with pytest.raises(manifest.InvalidManifest, match=reason):
        manifest.load(HEAD + entries)


def test_discovery(py_shim):
    commands = py_shim.http.get(COMMANDS, headers=CONNECTION).json()["commands"]
    assert " ".join(command["id"] for command in commands) == (
        "sandbox.pause sandbox.resume snapshot.create snapshot.list snapshot.restore snapshot.delete"
        " volumes.create volumes.list volumes.delete"
    )
    assert py_shim.http.get(f"{COMMANDS}/sandbox.pause", headers=CONNECTION).json() == commands[0]


@pytest.mark.parametrize(
    ("path", "connection", "status", "code"),
    [
        (f"{COMMANDS}/storage.mount", '{"provider": "yr"}', 404, "E8004"),
        ("/v1/providers/other/commands", '{"provider": "other"}', 404, "E8004"),
        (COMMANDS, '{"provider": "other"}', 400, "invalid"),
        (COMMANDS, "", 400, "invalid"),
    ],
)
def test_the_route_and_the_connection_are_checked(py_shim, path, connection, status, code):
    response = py_shim.http.get(path, headers={"X-Abx-Connection": connection})
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)


def test_input_and_confirmation_are_checked(py_shim):
    for arguments, message in [
        ({"sandbox_id": [1] * 1000}, "input.sandbox_id must be of type string"),
        ({"sandbox_id": ""}, "input.sandbox_id must have a length of at least 1"),
        ({"sandbox_id": "a", "request_timeout": 0}, "input.request_timeout must be at least 1"),
        ({"sandbox_id": "a", "request_timeout": 9999}, "input.request_timeout must be at most 3600"),
        ({"sandbox_id": "a", "size": 1}, "input has the unknown field size"),
        ({}, "input needs the field sandbox_id"),
    ]:
        assert py_shim.provider("sandbox.pause", **arguments).json()["error"]["message"] == message
    for arguments in (
        {},
        {"name": 1},
        {"name": "a", "size": 1},
        {"name": " a"},
        {"name": "a\0"},
        {"name": "a" * 256},
    ):
        assert py_shim.provider("volumes.create", **arguments).json()["error"]["code"] == "invalid"
    assert (
        "__proto__" in py_shim.provider("snapshot.restore", snapshot_id="s", metadata={"__proto__": "x"}).text
    )
    for command in ("volumes.create", "volumes.delete"):
        assert (
            py_shim.provider(command, confirm=False, name="a").json()["error"]["code"]
            == "CONFIRMATION_REQUIRED"
        )
    assert py_shim.provider("volumes.create", confirm="true", name="a").status_code == 400
    assert "a" not in [volume["name"] for volume in run(py_shim, "volumes.list", confirm=False)["volumes"]]


def test_the_lifecycle(py_shim):
    sandbox = py_shim.create()
    sandbox.sh("echo saved > file")
    snapshot = run(py_shim, "snapshot.create", sandbox_id=sandbox.id, name="checkpoint", request_timeout=300)
    assert run(py_shim, "snapshot.list", sandbox_id=sandbox.id, limit=1) == {
        "snapshots": [snapshot],
        "next_token": "",
    }
    assert run(py_shim, "sandbox.pause", sandbox_id=sandbox.id)["state"] == sandbox.status == "paused"
    assert run(py_shim, "sandbox.resume", sandbox_id=sandbox.id, timeout=1)["state"] == "running"
    restored = run(py_shim, "snapshot.restore", snapshot_id=snapshot["snapshot_id"], metadata={"run": "7"})
    with Sandbox(py_shim, restored["sandbox_id"]) as copy:
        assert copy.sh("cat file") == "saved\n"
        assert py_shim.http.get(f"/api/instances?instance_id={copy.id}").json()[0]["labels"] == {"run": "7"}
    assert run(py_shim, "snapshot.delete", snapshot_id=snapshot["snapshot_id"])["deleted"]
    assert py_shim.provider("snapshot.delete", snapshot_id=snapshot["snapshot_id"]).status_code == 404
    eventually(lambda: sandbox.status is None)


def test_a_volume_outlives_its_environments(bubblewrap, py_shim):
    name = "../team/数据"
    run(py_shim, "volumes.create", name=name)
    assert py_shim.provider("volumes.create", name=name).status_code == 409
    with py_shim.create(extra_config={"volume_mounts": {"/mnt/data": name}}) as first:
        first.call("file.write", path="/mnt/data/note", data="kept")
        assert first.id in py_shim.provider("volumes.delete", name=name).json()["error"]["message"]
        for path in ("/usr/data", "/etc", "/proc/data"):
            clash = py_shim.http.post(ENVIRONMENTS, json={"extra_config": {"volume_mounts": {path: name}}})
            assert (clash.status_code, "overlaps" in clash.text) == (400, True)
    with py_shim.create(extra_config={"volume_mounts": {"/workspace": name}}) as second:
        assert second.sh("cat note") == "kept"
    run(py_shim, "volumes.delete", name=name)
    assert (
        py_shim.http.post(ENVIRONMENTS, json={"extra_config": {"volume_mounts": {"/d": name}}}).status_code
        == 404
    )


@pytest.mark.parametrize(
    "mounts",
    [
        *(
            {path: "v"}
            for path in ("/", "data", "/a/", "/a//b", "/a/.b", "/a/..", "/a\0", "/a ", " /a", "/" + "a" * 256)
        ),
        *({path: "v"} for path in ("/bin", "/opt/a", "/var", "/dev/a")),
        *({"/a": name} for name in ("", " v", "v\0", 1)),
        {"/a": "v", "/a/b": "v"},
        {f"/m{number}": "v" for number in range(33)},
    ],
)
def test_bad_mounts_are_refused(py_shim, mounts):
    assert (
        py_shim.http.post(ENVIRONMENTS, json={"extra_config": {"volume_mounts": mounts}}).status_code == 400
    )


def test_a_volume_cannot_be_mounted_without_bubblewrap(new_shim):
    shim = new_shim(isolation="none").start()
    run(shim, "volumes.create", name="v")
    assert (
        shim.http.post(ENVIRONMENTS, json={"extra_config": {"volume_mounts": {"/d": "v"}}}).status_code == 501
    )


def test_the_command_line(own_shim):
    def command(*arguments):
        return cli(own_shim.url, *arguments, "--token", own_shim.token)

    assert "volumes.delete    delete" in command("list").stdout
    assert json.loads(command("info", "volumes.create").stdout)["effect"] == "write"
    create = ("run", "volumes.create", "--input", '{"name": "a\\u001b"}')
    assert "--yes" in command(*create).stderr
    assert json.loads(command(*create, "--yes").stdout)["name"] == "a\x1b"
    again = command(*create, "--yes")
    assert (again.returncode, again.stderr) == (1, "adx-shim: conflict: volume a\\x1b exists already\n")
    assert "E8004" in command("run", "not UTF-8 \udcff").stderr
    assert "not JSON" in command("run", "volumes.list", "--input", "{").stderr
    assert "unauthenticated" in cli(own_shim.url, "list").stderr


def test_a_write_whose_answer_is_lost_is_not_sent_again():
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(30)
        running = pool.submit(cli, f"127.0.0.1:{server.getsockname()[1]}", "run", "volumes.create", "--yes")
        server.accept()[0].close()
        assert (running.result().returncode, "may have run" in running.result().stderr) == (2, True)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()

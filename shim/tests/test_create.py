"""Create and delete, as the design documents them."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adx_shim.environments.registry import identifier_for
from shim_process import ENVIRONMENTS, Sandbox, decoded, descendants, eventually, running

SSE = {"Accept": "text/event-stream"}


def refusal(shim, body):
    response = shim.http.post(ENVIRONMENTS, json=body)
    assert response.status_code == 400, response.text
    return response.json()["message"]


def events(response):
    blocks = [
        dict(line.split(": ", 1) for line in block.splitlines()) for block in response.text.split("\n\n")
    ]
    return [(block["event"], json.loads(block["data"])) for block in blocks if "event" in block]


def test_the_documented_create_and_delete(py_shim, tmp_path):
    body = {
        "image": "ubuntu:22.04",
        "cpu": 2000,
        "memory": 4096,
        "ports": ["8080"],
        "idleTimeoutSeconds": 600,
        "runtime": "supervisor",
        "extra_config": {"working_dir": f"{tmp_path}/ws"},
    }
    headers = {"X-Request-Id": "req-create-013", "X-Trace-ID": "trace-abc"}
    response = py_shim.http.post(ENVIRONMENTS, json=body, headers=headers)
    assert response.headers["X-Request-Id"] == "req-create-013"
    assert response.json() | {"data": ""} == {"code": 200, "message": "ok", "data": ""}
    result = decoded(response)
    sandbox = Sandbox(py_shim, result.pop("environmentId"))
    unapplied = ["image", "runtime"]
    assert result == {"status": "running", "requestId": "req-create-013", "unapplied": unapplied}
    assert sandbox.sh("pwd") == f"{tmp_path}/ws\n"
    eventually(lambda: "request=req-create-013 trace=trace-abc" in py_shim.log)

    assert sandbox.delete().json() == {"code": 200, "message": "ok", "data": "eyJzdWNjZXNzIjp0cnVlfQ=="}
    assert sandbox.invoke("process.exec", cmd="true").json()["error_code"] == "ENVIRONMENT_NOT_FOUND"


@pytest.mark.parametrize(
    ("method", "path", "status", "message", "codes", "outcome"),
    [
        ("POST", "", 400, "cpu must be an integer", ("invalid", "INVALID_ARGUMENT"), "not_started"),
        ("DELETE", "/sbx-123", 404, "sandbox sbx-123 not found", ("not_found", "NOT_FOUND"), "terminal"),
    ],
)
def test_the_documented_errors(shim, method, path, status, message, codes, outcome):
    response = shim.http.request(
        method, ENVIRONMENTS + path, json={"cpu": "2"}, headers={"X-Request-Id": "r-7"}
    )
    assert (response.status_code, response.headers["X-Request-Id"]) == (status, "r-7")
    detail = {
        "code": codes[shim.dialect == "execd"],
        "retry": "never",
        "outcome": outcome,
        "requestId": "r-7",
    }
    assert response.json() == {"code": status, "message": message, "data": None, "error": detail}


@pytest.mark.parametrize("headers", [{}, {"X-Request-Id": ""}])
def test_a_request_id_is_generated(py_shim, headers):
    first, second = (py_shim.http.post(ENVIRONMENTS, content=b"{", headers=headers) for _ in range(2))
    assert (
        first.headers["X-Request-Id"] == first.json()["error"]["requestId"] != second.headers["X-Request-Id"]
    )


@pytest.mark.parametrize(
    "headers", [{"X-Request-Id": "x" * 129}, {"X-Trace-ID": "a b"}, {"X-Trace-ID": "x" * 129}]
)
def test_malformed_ids_are_refused(py_shim, headers):
    response = py_shim.http.post(ENVIRONMENTS, json={}, headers=headers)
    assert response.status_code == 400
    assert next(iter(headers)) in response.json()["message"]


def test_one_request_id_creates_once(py_shim):
    def create(body):
        return py_shim.http.post(ENVIRONMENTS, json=body, headers={"X-Request-Id": "only-once"})

    with ThreadPoolExecutor(4) as pool:
        (identifier,) = {decoded(response)["environmentId"] for response in pool.map(create, [{}] * 4)}
    assert create({"cpu": 1}).status_code == 409
    for _ in range(2):
        assert decoded(py_shim.http.delete(f"{ENVIRONMENTS}/{identifier}", headers={"X-Request-Id": "gone"}))


def test_a_failed_create_replays(py_shim):
    def create():
        return py_shim.http.post(ENVIRONMENTS, json={"name": "taken"}, headers={"X-Request-Id": "late"})

    with py_shim.create(name="taken") as sandbox:
        assert sandbox.id == "taken"
        assert create().json()["error"]["code"] == "conflict"
    assert create().status_code == 409
    py_shim.create(name="taken").delete()


@given(st.text(min_size=1), st.text(min_size=1))
def test_names_give_distinct_plain_ids(first, second):
    identifier = identifier_for(first)
    assert identifier.isascii()
    assert identifier.replace("-", "a").isalnum()
    assert len(identifier) <= 63
    assert (identifier == identifier_for(second)) == (first == second)


def test_create_streams_events(shim):
    response = shim.http.post(ENVIRONMENTS, json={"name": "streamed"}, headers=SSE | {"X-Request-Id": "s1"})
    assert response.headers["Content-Type"] == "text/event-stream"
    assert events(response) == [
        ("accepted", {"status": "creating", "requestId": "s1"}),
        ("final", {"status": "running", "environmentId": "streamed", "requestId": "s1"}),
    ]
    with Sandbox(shim, "streamed"):
        _, (_, final) = events(shim.http.post(ENVIRONMENTS, json={"name": "streamed"}, headers=SSE))
    assert (final["status"], final["errorCode"], final["error"]["code"].lower()) == (
        "failed",
        409,
        "conflict",
    )


@pytest.mark.parametrize(
    ("body", "hint"),
    [
        ({"sandbox_type": "docker"}, "runtime"),
        ({"upstream": "a:1"}, "extra_config.upstream"),
        ({"working_dir": "/ws"}, "extra_config.working_dir"),
        ({"trace_id": "t"}, "X-Trace-ID"),
        ({"surprise": 1}, "surprise"),
        ({"name": None}, "name must be a string"),
        ({"cpu": True}, "cpu must be an integer"),
        ({"cpu": 1.5}, "cpu must be an integer"),
        ({"idleTimeoutSeconds": -1}, "idleTimeoutSeconds"),
        ({"idleAction": "pause"}, "positive idleTimeoutSeconds"),
        ({"cwd": "relative"}, "cwd"),
        ({"cwd": "/proc/nowhere"}, "working directory"),
        ({"env": {"A": 1}}, "string values"),
        ({"env": {"A=B": "c"}}, "A=B"),
        ({"env": {"A": "\0"}}, "NUL"),
        *(
            ({"ports": [port]}, "ports")
            for port in ("0", "65536", "080", "80\n", "x", "foo:80", "tcp:80:1", 80)
        ),
        ({"ports": ["80", "80"]}, "repeat"),
        ({"tunnel": {"proxyPort": 0}}, "tunnel.proxyPort"),
        ({"extra_config": {"working_dir": 1}}, "extra_config.working_dir must be a string"),
        ({"readinessProbe": {"tcpSocket": {"port": 1}, "exec": {"command": ["x"]}}}, "exactly one"),
        ({"readinessProbe": {"tcpSocket": {"port": 1}, "failureThreshold": 1}}, "failureThreshold"),
        ({"pauseOptions": {"retention": {"kind": "forever", "ttlSeconds": 1}}}, "ttlSeconds"),
        ({"scheduleAffinities": [{"labelOps": [{"labelKey": "k"}]}]}, "labelValues"),
        ({"network": {"dns": {"defaultAction": "maybe"}}}, "network.dns.defaultAction"),
    ],
)
def test_invalid_fields_are_named(shim, body, hint):
    assert hint in refusal(shim, body)


@pytest.mark.parametrize("body", [b"", b"[]", b"{", b'{"cpu": 1e999}', b'{"name": "\xff"}', b"[" * 100_000])
def test_a_body_that_is_no_object_is_refused(py_shim, body):
    assert py_shim.http.post(ENVIRONMENTS, content=body).json()["error"]["code"] == "invalid"


@pytest.mark.parametrize(
    ("body", "hint"),
    [
        ({"user": "1000", "group": "1000"}, "extra_config.user"),
        ({"extra_config": {"sandbox_type": "docker"}}, "runtime"),
        ({"rootfs": "text", "mounts": [{"type": "tmpfs", "target": "/m"}]}, "string rootfs"),
        ({"rootfs": {"type": "image"}, "image": "ubuntu"}, "image and rootfs"),
        ({"tunnel": {"enabled": True}}, "extra_config.upstream"),
    ],
)
def test_only_py_refuses(py_shim, execd_shim, body, hint):
    assert hint in refusal(py_shim, body)
    assert execd_shim.create(**body).delete().status_code == 200


@pytest.mark.parametrize(
    "body",
    [
        {"idle_timeout": 5},
        {"ports": ["udp:53"]},
        {"rootfs": {"workdir": "/w"}},
        {"image": "i", "mounts": [{"a": 1}]},
    ],
)
def test_only_py_accepts(py_shim, execd_shim, body):
    assert refusal(execd_shim, body)
    assert py_shim.create(**body).delete().status_code == 200


@pytest.mark.parametrize(
    ("content_type", "status"),
    [
        ("text/plain", 400),
        ("Application/JSON; charset=utf-8", 200),
        ("application/x-www-form-urlencoded", 200),
    ],
)
def test_a_create_must_not_claim_to_be_something_else(py_shim, content_type, status):
    response = py_shim.http.post(ENVIRONMENTS, content=b"{}", headers={"Content-Type": content_type})
    assert response.status_code == status


def test_env_joins_the_default_in_the_execd_dialect(execd_shim):
    script = "cd ~ && touch mine && echo $DEBUG $MORE"
    with execd_shim.create(env={"DEBUG": "yes"}) as sandbox:
        assert sandbox.sh(script) == "yes\n"
        with execd_shim.create(snapshotId=sandbox.snapshot(), env={"MORE": "too"}) as copy:
            assert copy.sh(script) == "yes too\n"


def test_env_replaces_a_clean_default(py_shim):
    def names(sandbox):
        with sandbox:
            return {
                line.partition("=")[0] for line in sandbox.call("process.exec", cmd=["env"])["stdout"].split()
            }

    assert names(py_shim.create()) == {"PATH", "HOME", "LANG"}
    assert names(py_shim.create(env={"ONLY": "1"})) == {"ONLY"}


def test_a_reserved_variable_is_named_as_unapplied(py_shim):
    result = decoded(py_shim.http.post(ENVIRONMENTS, json={"env": {"ADX_A": "1", "B": "2"}}))
    with Sandbox(py_shim, result["environmentId"]) as sandbox:
        assert (result["unapplied"], sandbox.sh("echo $ADX_A$B")) == (["env.ADX_A"], "2\n")


def test_delete_leaves_no_process_or_file(new_shim):
    shim = new_shim().start()
    sandbox = shim.create()
    sandbox.sh("setsid sleep 600 >/dev/null 2>&1 & mkdir -p locked/$(seq -s/ 500); chmod 0 locked")
    processes = descendants(shim.worker)
    assert len(processes) >= 3
    assert sandbox.delete().status_code == 200
    assert running(processes) == []
    assert os.listdir(shim.state / "environments") + os.listdir(shim.state / "scratch") == []


def test_a_worker_that_crashes_as_it_starts_is_given_up(new_shim, tmp_path):
    (tmp_path / "yr.py").write_text("import os; os.kill(os.getpid(), 9)")
    assert "keeps dying" in new_shim(variables={"PYTHONPATH": str(tmp_path)}).refusal()


def test_a_state_directory_in_no_home_is_refused(new_shim):
    assert "give --state-dir a full path" in new_shim(state_dir="~no-such-user/state").refusal()

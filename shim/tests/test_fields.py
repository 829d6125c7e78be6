"""Every field of the contract's create request takes effect or is refused."""

import os
import socket
import time
from typing import NamedTuple

import pytest
import yaml

from image_support import OS_RELEASE
from network_support import Outside, get, listening, python
from shim_process import ENVIRONMENTS, SERVE, Sandbox, decoded, eventually

# Stands for the test registry's image, and for the address of a server of the caller's.
IMAGE, OUTSIDE = "IMAGE", "OUTSIDE"
ENTRYPOINT = {"image": IMAGE, "inheritEntrypoint": True}
S3 = {"endpoint": "127.0.0.1:1", "bucket": "b", "object": "o"}


class Refused(NamedTuple):
    """The name that the refusal and `unapplied` give."""

    name: str


def prints(script, text):
    return lambda sandbox: eventually(lambda: sandbox.call("process.exec", cmd=script)["stdout"] == text, 5)


def holds_only(mebibytes):
    def check(sandbox):
        fits, exceeds = (python(f'b"x" * {size} * 2**20') for size in (mebibytes - 40, mebibytes + 10))
        return prints(f"{fits} && ! {exceeds} && echo held", "held\n")(sandbox)

    return check


def uses_one_core_at_most(sandbox):
    """With a quota, two busy processes get no more than one would."""
    spin = python(
        "import time; end = time.time() + 0.4\nwhile time.time() < end: pass\nprint(time.process_time())"
    )
    started = time.monotonic()
    used = sum(map(float, sandbox.sh(f"{spin} & {spin}; wait").split()))
    share = 1 if sandbox.shim.http.get("/healthz").json()["limits"] == "rlimits" else 0.3
    return used < share * (time.monotonic() - started) + 0.05


def serves_its_port(sandbox):
    sandbox.call("process.start", command_id="web", command="touch page; python3 -S -m http.server 8080")
    url = f"{sandbox.shim.url}/{sandbox.id}/8080/page"
    listening(url, {"X-Auth": sandbox.shim.token})
    return sandbox.shim.http.get(url).status_code == 200


def becomes(status):
    return lambda sandbox: eventually(lambda: sandbox.status == status, 5)


def view(sandbox):
    return sandbox.shim.http.get("/api/instances", params={"instance_id": sandbox.id}).json()[0]


works = prints("echo hi", "hi\n")

# The field, a request that uses it, and the proof of its effect or the name that is refused.
CASES = [
    ("name", {"name": "named"}, lambda sandbox: sandbox.id == "named"),
    ("namespace", {"namespace": "default"}, works),
    ("namespace", {"namespace": "team"}, Refused("namespace")),
    ("image", {"image": IMAGE}, prints("cat /etc/os-release", OS_RELEASE)),
    ("image", {"image": "/etc"}, Refused("image")),
    ("runtime", {"runtime": "runsc"}, Refused("runtime")),
    ("user", {"user": "1000", "group": "1000"}, Refused("user")),
    ("group", {"user": "1000", "group": "1000"}, Refused("group")),
    ("cwd", {"cwd": "/a/b"}, prints("pwd", "/a/b\n")),
    ("rootfs", {"rootfs": {"type": "image", "imageurl": IMAGE}}, prints("echo $FLAVOUR", "tiny\n")),
    ("rootfs", {"rootfs": "text"}, Refused("rootfs")),
    ("rootfs", {"rootfs": {"type": "s3", "storageInfo": S3}}, Refused("rootfs")),
    ("rootfs", {"rootfs": {"type": "local", "path": "/usr"}}, Refused("rootfs")),
    ("rootfs", {"rootfs": {"readonly": True}}, Refused("rootfs.readonly")),
    ("rootfs", {"rootfs": {"runtime": "runsc"}}, Refused("rootfs.runtime")),
    ("cpu", {"cpu": 200}, uses_one_core_at_most),
    ("cpu", {"cpu": 1}, Refused("cpu")),
    ("cpu_limit", {"cpu_limit": 1}, Refused("cpu_limit")),
    ("memory", {"memory": 64}, holds_only(64)),
    ("memory", {"memory": 1}, Refused("memory")),
    ("mem_limit", {"memory": 1, "mem_limit": 96}, holds_only(96)),
    ("mem_limit", {"mem_limit": 1}, Refused("mem_limit")),
    ("storageMb", {"storageMb": 10}, Refused("storageMb")),
    ("storage_limit_mb", {"storage_limit_mb": 10}, Refused("storage_limit_mb")),
    ("env", {"env": {"A": "1"}}, prints("echo $A", "1\n")),
    ("env", {"env": {"ADX_A": "1"}}, Refused("env.ADX_A")),
    ("labels", {"labels": {"a": "b"}}, lambda sandbox: view(sandbox)["labels"] == {"a": "b"}),
    ("ports", {"ports": ["8080"]}, serves_its_port),
    ("snapshotId", {"snapshotId": "SNAPSHOT"}, prints("cat saved", "saved\n")),
    ("snapshotId", {"snapshotId": "SNAPSHOT", "memory": 64}, holds_only(64)),
    ("snapshotId", {"snapshotId": "SNAPSHOT", "image": IMAGE}, Refused("image")),
    ("idleTimeoutSeconds", {"idleTimeoutSeconds": 1}, becomes(None)),
    ("idleAction", {"idleTimeoutSeconds": 1, "idleAction": "pause"}, becomes("paused")),
    (
        "pauseOptions",
        {"pauseOptions": {"retention": {"kind": "forever"}, "storage": "local"}},
        lambda sandbox: decoded(sandbox.operate("pause"))["expiresAt"] is None,
    ),
    ("pauseOptions", {"pauseOptions": {"storage": "shared"}}, Refused("pauseOptions.storage")),
    (
        "restartPolicy",
        {"restartPolicy": {"maxAttempts": 1, "initialBackoffSeconds": 0, "maxBackoffSeconds": 0}},
        Refused("restartPolicy"),
    ),
    ("failover", {"failover": True}, Refused("failover")),
    ("inheritEntrypoint", ENTRYPOINT, prints("cat /tmp/started", "from-cmd\n")),
    ("inheritEntrypoint", {"inheritEntrypoint": True}, Refused("inheritEntrypoint")),
    (
        "process",
        ENTRYPOINT | {"process": {"commands": [["sh", "-c", "pwd > /tmp/ran"]], "cwd": "/etc"}},
        prints("cat /tmp/ran", "/etc\n"),
    ),
    ("process", {"process": {"cwd": "/"}}, Refused("process")),
    ("process", {"process": {"user": "app"}}, Refused("process.user")),
    (
        "readinessProbe",
        ENTRYPOINT | {"readinessProbe": {"exec": {"command": ["touch", "/tmp/probed"]}}},
        lambda sandbox: sandbox.call("file.exists", path="/tmp/probed")["exists"],
    ),
    ("readinessProbe", {"readinessProbe": {"tcpSocket": {"port": 80}}}, Refused("readinessProbe")),
    ("healthcheckProbe", {"healthcheckProbe": {"tcpSocket": {"port": 80}}}, Refused("healthcheckProbe")),
    (
        "mounts",
        {"rootfs": {}, "mounts": [{"type": "tmpfs", "target": "/m"}]},
        prints("stat -fc %T /m", "tmpfs\n"),
    ),
    *(
        ("mounts", {"rootfs": {}, "mounts": [{"type": "tmpfs", "target": "/m"} | change]}, Refused("mounts"))
        for change in (
            {"type": "bind", "host_path": "/usr"},
            {"type": "erofs", "s3_config": S3},
            {"s3_config": S3},
            {"options": ["noexec"]},
            *(
                {"target": target}
                for target in ("/", "/usr/m", "//proc", "/m/../dev", "/\0", "/" + "m" * 300)
            ),
        )
    ),
    ("network", {"network": {"blockNetwork": True}}, prints("grep -c : /proc/net/dev", "1\n")),
    (
        "network",
        {
            "network": {
                "dns": {"defaultAction": "deny", "rules": [{"action": "allow", "pattern": "a.invalid"}]}
            }
        },
        Refused("network"),
    ),
    ("dataPlane", {"dataPlane": {"tunnelSecurityMode": "tls"}}, Refused("dataPlane")),
    ("extra_config", {"extra_config": {"working_dir": "/w"}}, prints("pwd", "/w\n")),
    ("extra_config", {"extra_config": {"user": "0"}}, Refused("extra_config.user")),
    ("extra_config", {"extra_config": {"a.b": 0}}, Refused("extra_config.a.b")),
    (
        "scheduleAffinities",
        {"scheduleAffinities": [{"labelOps": [{"labelKey": "k", "type": 2}]}]},
        Refused("scheduleAffinities"),
    ),
    # Budgets that are met. test_a_slow_pull_outlasts_its_create and test_workload.py exceed two of them.
    *((field, {field: 10}, works) for field in ("createTimeoutSeconds", "initCallTimeoutSeconds")),
    ("scheduleTimeoutSeconds", {"scheduleTimeoutSeconds": 1}, works),
    ("xpu", {"xpu": "gpu:1"}, Refused("xpu")),
    (
        "tunnel",
        {"tunnel": {"enabled": True, "proxyPort": 9000}, "extra_config": {"upstream": OUTSIDE}},
        lambda sandbox: "/through" in sandbox.sh(get("/through", 9000)),
    ),
]


@pytest.fixture(scope="module")
def outside():
    with Outside() as server:
        yield server


@pytest.fixture
def filled(request):
    """Put real names in the place of those in capitals."""

    def fill(shim, value):
        if isinstance(value, dict):
            return {key: fill(shim, each) for key, each in value.items()}
        if value == "SNAPSHOT":
            with shim.create() as source:
                source.sh("echo saved > saved")
                return source.snapshot()
        if value == OUTSIDE:
            return request.getfixturevalue("outside").address
        return request.getfixturevalue("registry").tiny if value == IMAGE else value

    return fill


@pytest.mark.parametrize("version", ["pinned", "next"])
def test_the_table_has_every_field_of_the_contract(shared, version):
    contract = yaml.load((shared / "contract" / version / "environment.yaml").read_bytes(), yaml.CSafeLoader)
    fields = contract["components"]["schemas"]["CreateEnvironmentRequest"]["properties"]
    assert fields.keys() <= {field for field, _, _ in CASES}


@pytest.mark.parametrize(("field", "body", "outcome"), CASES, ids=[case[0] for case in CASES])
def test_a_field_takes_effect_or_is_refused(own_shim, execd_shim, filled, field, body, outcome):
    assert field in body
    response = own_shim.http.post(ENVIRONMENTS, json=filled(own_shim, body))
    if not isinstance(outcome, Refused):
        result = decoded(response)
        with Sandbox(own_shim, result["environmentId"]) as sandbox:
            assert "unapplied" not in result
            assert outcome(sandbox)
        return
    assert response.status_code in (400, 501)
    # The py dialect has a refusal of its own for a top-level user.
    assert ("extra_config.user" if "user" in body else f"--ignore {outcome.name}") in response.json()[
        "message"
    ]

    result = decoded(execd_shim.http.post(ENVIRONMENTS, json=filled(execd_shim, body)))
    with Sandbox(execd_shim, result["environmentId"]) as sandbox:
        assert outcome.name in result["unapplied"]
        assert works(sandbox)


def test_a_value_that_asks_for_nothing_is_accepted(own_shim):
    nothing = {
        **dict.fromkeys(("cpu", "memory", "cpu_limit", "mem_limit", "storage_limit_mb"), 0),
        **dict.fromkeys(("image", "runtime", "xpu", "namespace", "snapshotId"), ""),
        "mounts": [],
        "scheduleAffinities": [],
        "dataPlane": {},
        "process": {},
        "failover": False,
        "rootfs": {"type": "image", "readonly": False},
        "network": {"blockNetwork": False},
        "tunnel": {"enabled": False, "proxyPort": 1},
        "restartPolicy": {"maxAttempts": 0, "initialBackoffSeconds": 1, "maxBackoffSeconds": 1},
        "lifecycle": "detached",
    }
    result = decoded(own_shim.http.post(ENVIRONMENTS, json=nothing))
    with Sandbox(own_shim, result["environmentId"]) as sandbox:
        assert "unapplied" not in result
        assert works(sandbox)


def test_more_than_the_machine_has_is_no_limit(confined):
    with confined.create(cpu=10**30, memory=10**30) as sandbox:
        assert works(sandbox)


def test_py_wants_a_root_for_mounts(own_shim):
    response = own_shim.http.post(ENVIRONMENTS, json={"mounts": [{"type": "tmpfs", "target": "/m"}]})
    assert (response.status_code, "mounts require rootfs or image" in response.text) == (400, True)


def test_what_needs_an_ignored_field_is_lost_with_it(execd_shim):
    body = {
        "image": "image.invalid/a",
        "inheritEntrypoint": True,
        "readinessProbe": {"tcpSocket": {"port": 1}},
    }
    result = decoded(execd_shim.http.post(ENVIRONMENTS, json=body | {"memory": 1}))
    with Sandbox(execd_shim, result["environmentId"]) as sandbox:
        assert result["unapplied"] == sorted([*body, "memory"])
        assert (view(sandbox)["image"], view(sandbox)["required_mem"]) == ("", 2048)


def test_only_the_named_fields_are_ignored(new_shim):
    shim = new_shim(command=[*SERVE, "--ignore", "image", "--ignore", "extra_config,runtime"]).start()
    assert shim.http.get("/healthz").json()["ignored"] == ["extra_config", "image", "runtime"]
    body = {"rootfs": {"imageurl": "image.invalid/a", "runtime": "runsc"}, "extra_config": {"a": 1}}
    result = decoded(shim.http.post(ENVIRONMENTS, json=body))
    assert result["unapplied"] == ["extra_config.a", "rootfs", "rootfs.runtime"]

    response = shim.http.post(ENVIRONMENTS, json=body | {"xpu": "gpu:1", "failover": True})
    assert (response.status_code, response.json()["error"]["retry"]) == (501, "never")
    assert response.json()["message"].endswith("start the shim with --ignore xpu --ignore failover.")
    assert len(os.listdir(shim.state / "environments")) == 1


def test_a_misspelt_field_stops_the_start(new_shim):
    assert "did you mean memory?" in new_shim(ignore="memroy").refusal()


def test_a_slow_pull_outlasts_its_create(own_shim, registry):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        body = {"image": f"127.0.0.1:{silent.getsockname()[1]}/a", "createTimeoutSeconds": 1}
        response = own_shim.http.post(ENVIRONMENTS, json=body)
    assert (response.status_code, "not ready within 1 s" in response.text) == (504, True)

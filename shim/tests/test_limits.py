"""The sizes and counts in the manual's table of limits that no test of a feature reaches."""

import contextlib
import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed

from dataplane_support import Workplace
from shim_process import ENVIRONMENTS, V1, decoded, lowered

pytest_plugins = ["dataplane_support"]

MIB = 2**20
WATCH = f"{V1}/commands/watch"


@pytest.fixture(scope="module")
def small_shim(tmp_path_factory, isolation):
    """Low counts and sizes. Nothing here depends on the clock."""
    shim = lowered(
        tmp_path_factory.mktemp("small"),
        isolation,
        MAX_BODY_BYTES=MIB,
        MAX_REPLAY_BYTES=10_000,
        MAX_ENVIRONMENTS=3,
        MAX_SNAPSHOTS=4,
        MAX_VOLUMES=1,
        DEFAULT_PAGE_SIZE=2,
        MAX_PAGE_SIZE=3,
        MAX_SEARCH_RESULTS=5,
        MAX_COMMANDS=3,
        MAX_RETAINED_OUTPUT_BYTES=1000,
        MAX_EXPIRED_IDS=2,
        MAX_EXEC_OUTPUT_BYTES=5000,
        MAX_SHELLS=2,
        MAX_SHELL_OUTPUT_BYTES=1000,
        MAX_SUBSCRIPTIONS=2,
    )
    with shim:
        yield shim


@pytest.fixture
def small(small_shim):
    with Workplace(small_shim) as sandbox:
        yield sandbox


def test_a_chunked_invoke_is_counted_and_an_upload_is_not(small):
    def padded(size):
        return iter([b'{"action": "process.list"}'.ljust(size)])

    assert [small.post(padded(size)).status_code for size in (MIB, MIB + 1)] == [200, 413]
    for body in (padded(MIB + 1), bytes(MIB + 1)):
        assert small.upload("file", body).json()["size"] == MIB + 1


def test_the_body_and_the_depth_of_a_provider_command(py_shim):
    url, headers = "/v1/providers/yr/commands/volumes.list", {"X-Abx-Connection": '{"provider": "yr"}'}
    for size, status in ((4 * MIB, 200), (4 * MIB + 1, 413)):
        assert (
            py_shim.http.post(url, content=iter([b"{}".ljust(size)]), headers=headers).status_code == status
        )
    for depth in (16, 17):
        nested = json.loads("[" * (depth - 1) + "]" * (depth - 1))
        assert ("deeper" in py_shim.provider("volumes.list", a=nested).text) == (depth > 16)


@pytest.mark.parametrize(
    ("target", "headers", "status"),
    [
        (ENVIRONMENTS, {}, 413),
        ("/nowhere", {}, 404),
        ("/direct/a/upload", {}, 400),
        ("/", {"A": "x" * 9000}, 431),
    ],
)
def test_a_caller_that_sends_all_before_it_reads_sees_the_refusal(py_shim, target, headers, status):
    for body in (bytes(16 * MIB), iter([bytes(MIB)] * 16)):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", py_shim.port, timeout=30)
        ) as connection:
            connection.request("POST", target, body, headers)
            assert connection.getresponse().status == status


def test_headers(py_shim):
    def status(headers):
        return py_shim.http.get("/healthz", headers=headers).status_code

    assert [status({"A": "x" * size}) for size in (8100, 8200)] == [200, 431]
    assert [status({f"A{number}": "x" for number in range(count)}) for count in (90, 101)] == [200, 431]


def test_the_length_of_ids(py):
    for size, status in ((128, 200), (129, 400)):
        assert py.operate("resume", operation_id="resume-" + "x" * size).status_code == status
        assert py.invoke("process.start", command_id="x" * size, command="true").status_code == status
    with py.shim.create(name="n" * 63) as exact, py.shim.create(name="n" * 64) as longer:
        assert exact.id == "n" * 63 != longer.id
        assert len(longer.id) == 63


def test_a_websocket_message(py):
    with py.open_socket(WATCH) as watch:
        watch.send(" " * (2 * MIB + 1))
        watch.recv(30)
        assert "larger than 2 MiB" in watch.recv(30)
    with py.open_socket(WATCH) as watch:
        # A masked binary frame that only announces its length.
        watch.socket.sendall(b"\x82\xff" + (16 * MIB + 1).to_bytes(8) + b"mask")
        with pytest.raises(ConnectionClosed, match="1009"):
            watch.recv(30)


def test_answers_kept_for_request_ids(small):
    def runs():
        counted = small.invoke("process.exec", {"X-Request-Id": "count"}, cmd="echo >> runs; wc -l < runs")
        return int(counted.json()["stdout"])

    small.sh("truncate -s 1000 fits; truncate -s 200000 large")
    assert runs() == 1
    small.invoke("file.read", {"X-Request-Id": "large"}, path="large")
    assert runs() == 1
    for request_id in "ab":
        small.invoke("file.read", {"X-Request-Id": request_id}, path="fits")
    assert runs() == 2


def test_environments_and_volumes(small):
    shim = small.shim
    with shim.create(), shim.create():
        refused = shim.http.post(ENVIRONMENTS, json={})
        assert (refused.status_code, refused.json()["error"]["retry"]) == (429, "after_backoff")
        assert len(shim.http.get("/api/instances").json()["items"]) == 2
    assert [shim.provider("volumes.create", name=name).status_code for name in "ab"] == [200, 429]


def test_snapshots_and_their_pages(small):
    def listed(**query):
        return len(decoded(small.shim.http.get(f"{V1}/snapshots", params=query))["items"])

    for _ in range(3):
        small.snapshot()
    with small.shim.create() as other, ThreadPoolExecutor() as pool:
        racing = pool.map(lambda sandbox: sandbox.operate("snapshots").status_code, (small, other))
        assert sorted(racing) == [200, 429]
    assert (listed(), listed(pageSize=4)) == (2, 3)
    decoded(small.operate("pause"))
    assert (small.operate("snapshots").status_code, small.status) == (429, "paused")


def test_the_paths_and_variables_of_a_create(py_shim, tmp_path):
    def path(size):
        return f"{tmp_path}{'/d' * size}"[: size - 1] + "d"

    def status(**body):
        return py_shim.http.post(ENVIRONMENTS, json=body).status_code

    longest = "x" * (128 * 1024 - 3)
    with py_shim.create(cwd=path(1024), env=dict.fromkeys("ABCDEFGH", longest)) as sandbox:
        assert sandbox.sh("pwd; echo $H") == f"{path(1024)}\n{longest}\n"
    assert status(cwd=path(1025)) == status(extra_config={"working_dir": path(1025)}) == 400
    assert status(env={"A": longest + "x"}) == status(env=dict.fromkeys("ABCDEFGHI", longest)) == 400
    assert status(extra_config={"volume_mounts": {"/d" * 512 + "d": "v"}}) == 400
    assert status(extra_config={"volume_mounts": {"/d" * 512: "v" * 255}}) == 404


def test_durations_of_a_pause(py):
    assert py.operate("pause", {"timeoutSeconds": 3601}).status_code == 400
    for_ages = {"timeoutSeconds": 3600, "retention": {"kind": "ttl", "ttlSeconds": 10**30}}
    assert decoded(py.operate("pause", for_ages))["expiresAt"] < 2**53


def test_a_retention_of_centuries_is_kept(py):
    seconds = 300 * 365 * 86_400
    paused = decoded(py.operate("pause", {"retention": {"kind": "ttl", "ttlSeconds": seconds}}))
    assert paused["expiresAt"] == pytest.approx(time.time() + seconds, abs=60)


def test_the_bounds_of_file_arguments(execd):
    search = {"path": ".", "pattern": "none"}
    for action, args, name, most, past in [
        ("file.read_chunk", {"path": "/dev/null"}, "limit", 4 * MIB, 4 * MIB + 1),
        ("file.list", {"path": "."}, "depth", 64, 65),
        ("file.search", search, "depth", 64, 65),
        ("file.search", search, "max_results", 10_000, 10_001),
        ("file.search", search, "max_entries", 1_000_000, 1_000_001),
        ("file.search", search, "timeout_ms", 30_000, 30_001),
        ("file.search", search, "pattern", "x" * 1024, "x" * 1025),
        ("file.search", search, "pattern", "?" * 234, "?" * 235),
        ("file.search", search, "exclude_patterns", ["x"] * 64, ["x"] * 65),
    ]:
        statuses = [execd.invoke(action, **args | {name: value}).status_code for value in (most, past)]
        assert statuses == [200, 400], name
    for size in (4096, 4097):
        assert ("at most 4096" in execd.invoke("file.search", path="x" * size).text) == (size > 4096)


def test_py_clamps_depth_and_results(small):
    small.sh(f"mkdir -p {'d/' * 66}; touch {'d/' * 63}deepest {'d/' * 64}too-deep 1 2 3 4 5")
    assert len(small.call("file.list", path="d", depth=1000)["entries"]) == 64 + 2
    found = small.call("file.search", path=".", pattern="*deep*", depth=1000)["entries"]
    assert [entry["name"] for entry in found] == ["deepest"]
    assert small.invoke("file.search", path=".", max_results=1000).status_code == 429


def test_background_commands_and_their_expired_ids(small):
    def status(command):
        return small.invoke("process.get", command_id=command).status_code

    commands = [small.start("sleep 60") for _ in range(3)]
    assert small.answer("process.start", command="true")[1]["error_code"] == "RESOURCE_EXHAUSTED"
    for command in commands:
        small.call("process.kill", command_id=command)
        small.start("sleep 60")
    assert [status(command) for command in commands] == [404, 410, 410]


def test_the_oldest_command_expires_when_too_much_output_is_retained(small):
    first, second = (small.finish(small.start("head -c 600 /dev/zero"))["command_id"] for _ in range(2))
    for action in ("process.get", "process.start"):
        status, body = small.answer(action, command_id=first)
        assert (status, body["error_code"]) == (410, "COMMAND_EXPIRED")
    assert len(small.finish(second)["stdout"]) == 600


def test_a_command_that_writes_too_much_is_killed(small):
    assert len(small.sh("head -c 5000 /dev/zero")) == 5000
    for script in ("head -c 5001 /dev/zero >&2", "head -c 5001 /dev/zero; sleep 60"):
        result = small.call("process.exec", cmd=script)
        assert (result["exit_code"], "more than 5000 bytes" in result["stderr"]) == (-1, True)


def test_shells_and_their_output(small):
    assert [small.invoke("shell.create", session_id=name).status_code for name in "stu"] == [200, 200, 429]
    small.call("shell.close", session_id="t")
    small.call("shell.create", session_id="u")
    result = small.run_in_shell("seq 5000; (exit 3)")
    assert (result["exit_code"], result["stderr"]) == (3, "output past 1000 bytes was dropped")
    assert 1000 <= len(result["stdout"]) < 1100


def test_commands_watched_on_one_socket(small):
    commands = [{"environmentId": small.id, "commandId": small.start("sleep 60")} for _ in range(3)]
    with small.open_socket(WATCH) as watch:
        watch.send(json.dumps({"op": "subscribe", "commands": commands}))
        watch.recv(30)
        news = [json.loads(watch.recv(30))["status"] for _ in commands]
    assert sorted(news) == ["REJECTED", "RUNNING", "RUNNING"]

"""The engine's path to a guest, over real yr in this process."""

import ast
import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import cloudpickle
import pytest
import yr
from hypothesis import given
from hypothesis import strategies as st

import adx_shim.guest
from adx_shim.engine import channel, runtime
from adx_shim.engine.actor import GuestActor
from adx_shim.engine.bundle import guest_bundle
from adx_shim.engine.channel import Guest, GuestFailed, GuestStopped, Launch
from adx_shim.engine.local_link import LocalLink
from adx_shim.guest import wire


@pytest.fixture(scope="module", autouse=True)
def embedded_yr():
    runtime.start(None)
    yield
    runtime.stop()


@pytest.fixture
def with_guest(tmp_path):
    """Run an async scenario against an unconfined guest whose directory is `tmp_path`."""

    async def run(scenario):
        launch = Launch((), None, str(tmp_path), {"PATH": "/usr/bin:/bin"}, None)
        guest = await Guest.start(launch, await LocalLink.create(None))
        try:
            await asyncio.wait_for(scenario(guest), 30)
        finally:
            await guest.stop()

    return lambda scenario: asyncio.run(run(scenario))


async def sh(guest, command, trace_id=None):
    options = {"cwd": None, "env": None, "replace_env": False, "timeout": None, "exit_signal": False}
    reply = await guest.call("processes.execute", {"command": command, **options}, trace_id)
    return json.loads(reply.body)["stdout"]


def state_of(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return None


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


@given(st.lists(st.tuples(st.integers(0, 2**64 - 1), st.integers(0, 599), st.binary())), st.integers(1, 40))
def test_frames_survive_any_cutting(sent, step):
    stream, frames, received = b"".join(wire.frame(*frame) for frame in sent), wire.Frames(), []
    for start in range(0, len(stream), step):
        frames.feed(stream[start : start + step])
        received += iter(frames.pop, None)
    assert received == sent


def test_the_guest_imports_only_the_standard_library():
    for source in Path(adx_shim.guest.__file__).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(source.read_text())))
        names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
        assert {name.partition(".")[0] for name in names} <= sys.stdlib_module_names, source.name


def test_the_actor_and_its_guest_run_without_our_package(tmp_path):
    (tmp_path / "actor").write_bytes(cloudpickle.dumps(GuestActor.get_original_cls()))
    (tmp_path / "bundle").write_bytes(guest_bundle())
    node = """
import marshal, pickle, struct, sys
sys.modules["adx_shim"] = None
def frame(message):
    payload = marshal.dumps(message)
    return struct.pack("<QHI", 1, 1, len(payload)) + payload
actor = pickle.load(open("actor", "rb"))()
actor.start([], None, open("bundle", "rb").read(), frame({"cwd": ".", "env": {}, "drop_to": None}))
print(actor.exchange((0, frame(("lifecycle.ping", {})), 1000)), actor.stop(5))
"""
    assert '{"status":"ok"}' in subprocess.check_output([sys.executable, "-c", node], cwd=tmp_path, text=True)
    assert (tmp_path / "actor").stat().st_size < 102_400, "more does not fit in a cluster's create request"


def test_yr_retains_nothing(with_guest, tmp_path):
    async def scenario(guest):
        read = {"path": "file", "binary": False, "failure_status": 400}
        await guest.call("files.read", read)
        tracemalloc.start()
        for _ in range(500):
            await guest.call("files.read", read)
        retained = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert retained < 400_000

    (tmp_path / "file").write_text("x" * 10_000)
    with_guest(scenario)


def test_large_and_small_calls_cross_together_without_mixing(with_guest):
    async def round_trip(guest, number):
        path, data = str(number), bytes([65 + number]) * (9_000_000 if number % 9 == 0 else number)
        await guest.call("files.write", {"path": path, "data": data, "append": False, "failure_status": 400})
        with guest.stream("transfers.download", {"path": path, "first": None, "last": None}, path) as call:
            replies = [await call.receive()]
            while replies[-1].status == wire.PIECE:
                replies.append(await call.receive())
        assert b"".join(reply.body for reply in replies[1:]) == data

    async def scenario(guest):
        await asyncio.gather(*(round_trip(guest, number) for number in range(26)))

    with_guest(scenario)


def test_the_trace_id_reaches_yr(with_guest, monkeypatch):
    local, seen = yr.runtime_holder.global_runtime.get_runtime(), []
    invoke = local.invoke_instance
    monkeypatch.setattr(
        local, "invoke_instance", lambda **call: seen.append(call["opt"].trace_id) or invoke(**call)
    )

    async def scenario(guest):
        await asyncio.gather(sh(guest, "true", "trace-1"), sh(guest, "true", "trace-2"))

    with_guest(scenario)
    assert [trace for trace in seen if trace] == ["trace-1", "trace-2"]


def test_stop_fails_calls_in_flight_and_leaves_no_process_or_thread(with_guest):
    threads = set(threading.enumerate())

    async def scenario(guest):
        daemon = await sh(guest, "setsid sleep 60 >/dev/null 2>&1 & echo $!")
        slow = asyncio.ensure_future(sh(guest, "sleep 60"))
        await sh(guest, "true")
        await guest.stop()
        assert not guest.alive
        assert state_of(daemon) is None
        for refused in (slow, sh(guest, "true")):
            with pytest.raises(GuestStopped):
                await refused

    with_guest(scenario)
    for thread in set(threading.enumerate()) - threads:
        thread.join(10)
        assert not thread.is_alive()


@pytest.mark.parametrize(
    ("number", "reason"), [(signal.SIGKILL, "died"), (signal.SIGSTOP, "stopped answering")]
)
def test_a_guest_that_is_killed_or_stopped_fails_its_calls(with_guest, monkeypatch, number, reason):
    async def scenario(guest):
        pid, child = (await sh(guest, "sleep 60 & echo $PPID $!")).split()
        slow = asyncio.ensure_future(sh(guest, "sleep 60"))
        await sh(guest, "true")
        monkeypatch.setattr(channel, "MAX_SILENT_PINGS", 3)
        os.kill(int(pid), number)
        with pytest.raises(GuestFailed, match=reason):
            await slow
        await guest.stop()
        assert state_of(pid) is state_of(child) is None

    monkeypatch.setattr(channel, "PING_SECONDS", 0.1)
    monkeypatch.setattr(channel, "MAX_SILENT_PINGS", 100)
    monkeypatch.setattr(channel, "EXIT_PATIENCE_SECONDS", 0.1)
    with_guest(scenario)


def test_freeze_stops_processes_and_holds_writes_but_not_reads(with_guest, tmp_path):
    async def scenario(guest):
        daemon = await sh(guest, "setsid sleep 60 >/dev/null 2>&1 & echo $!")
        await guest.freeze()
        await until(lambda: state_of(daemon) == "T")
        write = asyncio.ensure_future(guest.call("files.make_dir", {"path": "held", "parents": True}))
        await asyncio.sleep(0.05)
        assert (await guest.call("files.exists", {"path": "held"})).body == b'{"exists":false}'
        await guest.thaw()
        await write
        assert (tmp_path / "held").is_dir()
        assert state_of(daemon) != "T"

    with_guest(scenario)


def test_busy_follows_background_commands(with_guest, tmp_path):
    async def scenario(guest):
        start = {"command_id": "c", "cwd": None, "env": {}, "want_stdin": False, "timeout": None}
        await guest.call("commands.start", {"command": "until [ -e go ]; do sleep 0.02; done", **start})
        assert guest.busy
        (tmp_path / "go").touch()
        await until(lambda: not guest.busy)

    with_guest(scenario)


@pytest.mark.parametrize(
    ("wrapper", "cause"),
    [(("no-such-wrapper",), "no-such-wrapper"), (("sh", "-c", "echo no namespaces >&2"), "no namespaces")],
)
def test_a_failed_start_names_its_cause(wrapper, cause):
    async def start():
        await Guest.start(Launch(wrapper, None, "/", {}, None), await LocalLink.create(None))

    with pytest.raises(GuestFailed, match=cause):
        asyncio.run(start())

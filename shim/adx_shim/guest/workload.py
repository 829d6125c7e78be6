"""An environment's entrypoint: starting it, waiting until it is ready, and telling how it ended."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import threading
import time

from . import lifecycle, oom
from .processes import kill_group, now_ms, peek_exit_code
from .server import Call, Failure, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

    from .server import Json

# As in execd.
_STDERR_TAIL_BYTES = 64 * 2**10
_LONGEST_POLL_SECONDS = 30
# How long the last of stderr may take to arrive, if a child still holds it.
_LATE_OUTPUT_SECONDS = 0.2

_changed = threading.Condition()
_status: Json = {"status": "error", "message": "inherit_entrypoint is not enabled for this sandbox"}
_running: set[int] = set()


def start(
    call: Call, commands: list[list[str]], cwd: str, readiness: Json | None, ready_seconds: int
) -> Json:
    """Answer once it is ready, or has failed. Only a create is failed by that, through `lifecycle.enter`."""
    global _status
    call.detach()
    deadline = time.monotonic() + ready_seconds
    with _changed:
        try:
            for argv in commands:
                process = _spawn(argv, cwd, subprocess.PIPE)
                if not _running:
                    _status = {"status": "running", "pid": process.pid, "started_at": now_ms()}
                _running.add(process.pid)
                threading.Thread(target=_follow, args=(process,), daemon=True).start()
        except (OSError, ValueError) as error:
            message = f"the entrypoint {argv[0]!r} did not start in {cwd!r}: {describe(error)}"
            _end({"status": "error", "message": message})
            lifecycle.start_failure = Failure(400, message)
            return {}
    if readiness and (reason := _wait_until_ready(readiness, cwd, deadline)):
        lifecycle.start_failure = Failure(400, f"readinessProbe did not pass: {reason}")
    call.answer({})
    # If this thread ended, the commands would fall to the one that reaps orphans.
    _ends_within(threading.TIMEOUT_MAX)
    return {}


def poll(call: Call, seconds: float) -> Json:
    call.detach()
    _ends_within(min(seconds, _LONGEST_POLL_SECONDS))
    return _status


def _ends_within(seconds: float) -> bool:
    with _changed:
        return bool(_changed.wait_for(lambda: _status["status"] != "running", seconds))


def _spawn(argv: list[str], cwd: str, stderr: int) -> subprocess.Popen[bytes]:
    nothing, env = subprocess.DEVNULL, lifecycle.variables
    with oom.ranking_commands():
        return subprocess.Popen(
            argv, stdin=nothing, stdout=nothing, stderr=stderr, cwd=cwd, env=env, process_group=0
        )


def _end(status: Json) -> None:
    """The other commands end with it."""
    global _status
    _status = status
    for pid in _running:
        kill_group(pid)
    _changed.notify_all()


def _follow(process: subprocess.Popen[bytes]) -> None:
    tail = bytearray()
    reader = threading.Thread(target=_keep_tail, args=(process.stderr, tail), daemon=True)
    reader.start()
    try:
        code = peek_exit_code(process.pid)
    except ChildProcessError:  # The entrypoint has ended, and this was reaped as an orphan.
        return
    reader.join(_LATE_OUTPUT_SECONDS)
    with _changed:
        if not code:  # What it left running is its own affair.
            _running.discard(process.pid)
        if _status["status"] == "running" and (code or not _running):
            _end(_ending(process.pid, code, tail.decode(errors="replace")))
        process.wait()


def _keep_tail(stream: IO[bytes], tail: bytearray) -> None:
    with stream:
        while piece := os.read(stream.fileno(), _STDERR_TAIL_BYTES):
            tail += piece
            del tail[:-_STDERR_TAIL_BYTES]


def _ending(pid: int, code: int, stderr: str) -> Json:
    number = -code if code < 0 else None
    name = next((known.name for known in signal.Signals if known == number), None)
    ending = f"after signal {name or number}" if number else f"with code {code}"
    return {
        "status": "exited",
        "type": "entrypoint_exited",
        "pid": pid,
        "status_kind": "signaled" if number else "exited",
        "exit_code": None if number else code,
        "signal": number,
        "signal_name": name,
        "shell_exit_code": 128 + number if number else code,
        "started_at": _status["started_at"],
        "exited_at": (now := now_ms()),
        "runtime_ms": now - _status["started_at"],
        "stderr_tail": stderr,
        "message": f"entrypoint exited {ending}",
    }


def _wait_until_ready(probe: Json, cwd: str, deadline: float) -> str | None:
    """Return why it is not ready."""
    pause, reason = probe["delay_seconds"], "it was not tried"
    while not _ends_within(min(pause, deadline - time.monotonic())):
        if (left := deadline - time.monotonic()) <= 0:
            return f"initCallTimeoutSeconds ran out, and {reason}"
        try:
            if not (reason := _fault(probe, cwd, min(probe["timeout_seconds"], left))):
                return None
        except Exception as error:  # Whatever the workload answers, it is only not ready.
            reason = f"the last try failed: {describe(error)}"
        pause = probe["period_seconds"]
    return f"the {_status['message']}. {_status['stderr_tail'][-1000:]}".strip()


def _fault(probe: dict[str, Any], cwd: str, seconds: float) -> str:
    if probe["command"]:
        with _spawn(probe["command"], cwd, subprocess.DEVNULL) as process:
            try:
                with open(os.pidfd_open(process.pid), "rb") as handle:
                    if handle not in select.select([handle], [], [], seconds)[0]:
                        raise subprocess.TimeoutExpired(process.args, seconds)
            finally:
                kill_group(process.pid)
        return f"its command exited with code {process.returncode}" if process.returncode else ""
    import http.client

    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", probe["port"], seconds)) as connection:
        connection.connect()
        if probe["path"] is None:
            return ""
        connection.request("GET", probe["path"])
        status = connection.getresponse().status
        return "" if 200 <= status < 400 else f"the last answer was {status}"

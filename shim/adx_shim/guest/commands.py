"""Background commands: starting, awaiting and killing them. They outlive the request that started them."""

from __future__ import annotations

import contextlib
import os
import select
import subprocess
import time

from . import limits, processes
from .files import write_all
from .records import MAX_COMMANDS, Command, not_found, registry
from .server import Call, Failure, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .server import Json

_CAPABILITIES = (
    "stable-command-id",
    "recoverable-command-result",
    "multiplexed-command-watch",
    "bounded-command-output",
    "command-activity-lease",
)
_FOR_EVER = float("inf")
_NO_ERROR = {"error": None, "error_code": None}


def capabilities(call: Call) -> Json:
    return {"protocol_version": 1, "capabilities": _CAPABILITIES}


def start(
    call: Call,
    command_id: str | None,
    command: str,
    cwd: str | None,
    env: dict[str, str],
    want_stdin: bool,
    timeout: float | None,
) -> Json | None:
    name = command_id or f"legacy-{processes.now_ms()}-{next(registry.sequence)}"
    # As in execd, a retry is the same request if its timeout is, to the millisecond.
    milliseconds = None if timeout is None else int(min(timeout * 1000 + 0.5, 2**63))
    request = (command, cwd or "", env, want_stdin, milliseconds)

    def refusal(status: int, code: str, message: str, pid: int = -1) -> Failure:
        return Failure(status, message, error_code=code, command_id=name, pid=pid)

    if known := registry.find(name, -1):
        if known.request != request:
            raise refusal(
                409, "COMMAND_CONFLICT", "command_id already exists with a different request", known.pid
            )
        return _started(known)
    if name in registry.expired:
        raise refusal(410, "COMMAND_EXPIRED", "command result expired; command_id cannot be reused")
    registry.evict(room=1)
    if len(registry.commands) >= MAX_COMMANDS:
        raise refusal(429, "RESOURCE_EXHAUSTED", "command registry is full")

    call.server.keep_thread_ready()
    fresh = registry.commands[name] = Command(name, command, request)
    stdin = subprocess.PIPE if want_stdin else subprocess.DEVNULL
    try:
        pipes = (subprocess.PIPE, subprocess.PIPE)
        process = processes.spawn(call, command, cwd, processes.variables(env), pipes, stdin)
    except processes.ReservedVariable as error:
        registry.retire(fresh)  # As in execd, the id is spent and its record stays PENDING.
        raise refusal(400, "INVALID_ARGUMENT", str(error)) from None
    except (OSError, ValueError) as error:
        fresh.spawn_error = describe(error)
        _finish(fresh, "FAILED")
        return fresh.record(by_pid=command_id is None)

    with process:
        assert process.stdout
        assert process.stderr
        fresh.pipes = {
            process.stdout.fileno(): fresh.outputs["stdout"],
            process.stderr.fileno(): fresh.outputs["stderr"],
        }
        with call.server.busy():
            fresh.pid = process.pid
            if process.stdin:
                fresh.stdin = os.dup(process.stdin.fileno())
                os.set_blocking(fresh.stdin, False)
                process.stdin.close()
            fresh.advance("RUNNING", "started_at_ms")
            call.answer(_started(fresh))
            call.detach()
            _run_to_end(fresh, process, timeout)
        # Children may go on writing, and would die of SIGPIPE if nobody read.
        if fresh.pipes:
            while fresh.pipes:
                _collect(fresh, _FOR_EVER)
            registry.retire(fresh)
            fresh.wake()
    return None


def _started(command: Command) -> Json:
    return {"command_id": command.id, "pid": command.pid, "status": command.status, **_NO_ERROR}


def _collect(command: Command, seconds: float, handle: int | None = None) -> bool:
    """Take the output that comes next, and say whether the process behind `handle` has ended."""
    poller, ended = select.poll(), False
    for descriptor in (*command.pipes, *([] if handle is None else [handle])):
        poller.register(descriptor, select.POLLIN)
    for descriptor, _ in poller.poll(min(seconds, 3600) * 1000):
        if descriptor == handle:
            ended = True
        elif data := os.read(descriptor, 2**16):
            command.pipes[descriptor].add(data)
        else:
            del command.pipes[descriptor]
    return ended


def _run_to_end(command: Command, process: subprocess.Popen[bytes], timeout: float | None) -> None:
    deadline = time.monotonic() + (timeout or _FOR_EVER)
    with open(os.pidfd_open(process.pid), "rb", 0) as handle:
        while not _collect(command, max(deadline - time.monotonic(), 0), handle.fileno()):
            if time.monotonic() >= deadline:
                command.stop("TIMED_OUT")
                deadline = _FOR_EVER
    _collect(command, 0)  # What it wrote last, or the end of its pipes.
    command.late_until = time.monotonic() + limits.LATE_OUTPUT_SECONDS
    code = command.reap(process)
    if command.stopped_as:
        command.exit_signal = 9
    else:
        command.exit_code, command.exit_signal = (code, None) if code >= 0 else (-1, -code)
    _finish(command, command.stopped_as or ("FAILED" if code else "SUCCEEDED"))
    with command.stdin_lock:
        command.close_stdin()


def _finish(command: Command, status: str) -> None:
    command.advance(status, "finished_at_ms")
    registry.retire(command)  # First, so that whoever waited finds room for another command.
    command.wake()


def get(call: Call, command_id: str | None, pid: int) -> Json:
    command = registry.require(command_id, pid)
    command.wait(call, command.created + limits.QUICK_COMMAND_SECONDS - time.monotonic())
    command.settle(call, _FOR_EVER)
    return command.record(by_pid=command_id is None)


def poll(call: Call, command_id: str | None, pid: int, seconds: float) -> Json:
    return _awaited(call, command_id, pid, seconds).record(by_pid=command_id is None)


def wait(call: Call, command_id: str | None, pid: int, seconds: float | None) -> Json:
    command = _awaited(call, command_id, pid, _FOR_EVER if seconds is None else seconds)
    if command.running:
        message = "command wait timed out"
        return {"status": "running", "error_code": "WAIT_TIMEOUT", "error_message": message, "error": None}
    return command.record(by_pid=command_id is None)


def _awaited(call: Call, command_id: str | None, pid: int, seconds: float) -> Command:
    command, deadline = registry.require(command_id, pid), time.monotonic() + seconds
    command.wait(call, seconds)
    command.settle(call, deadline - time.monotonic())
    return command


def watch(call: Call, command_id: str) -> Json:
    """Send the state of a running command as a piece, and its last state as the answer."""
    if not (command := registry.find(command_id, -1)):
        return {"status": "EXPIRED" if command_id in registry.expired else "NOT_FOUND", "stateVersion": 0}
    if command.running:
        call.send(b'{"status":"%b","stateVersion":%d}' % (command.status.encode(), command.version))
        command.wait(call, _FOR_EVER)
    return {"status": command.status, "stateVersion": command.version}


def kill(call: Call, command_id: str | None, pid: int) -> Json:
    command = registry.find(command_id, pid)
    if not command or command.status != "RUNNING":
        return {"status": "ALREADY_EXITED" if command else "NOT_FOUND", "killed": False, **_NO_ERROR}
    command.stop("KILLED")
    with contextlib.suppress(Failure):  # With no thread left to wait on, it has been killed all the same.
        command.wait(call, limits.STALL_SECONDS)
    return {"status": "KILLED", "killed": True, **_NO_ERROR}


def listing(call: Call) -> Json:
    registry.evict()
    return {"processes": [command.record(with_output=False) for command in list(registry.commands.values())]}


def send_stdin(call: Call, command_id: str | None, pid: int, data: bytes, eof: bool, more: int = 0) -> Json:
    if not (command := registry.find(command_id, pid)):
        raise not_found(command_id, pid)
    if command.status != "RUNNING":
        raise Failure(400, "the command is not running", error_code="COMMAND_NOT_RUNNING")
    call.detach()
    with command.stdin_lock:
        if command.stdin is None:
            if eof and command.stdin_ended:
                return _NO_ERROR
            raise Failure(400, "stdin is closed, or was not asked for", error_code="STDIN_UNAVAILABLE")
        try:
            for piece in call.data(data, more):
                write_all(command.stdin, piece)
        except OSError as error:
            raise Failure(400, describe(error), error_code="STDIN_WRITE_FAILED") from None
        if eof:
            command.stdin_ended = True
            command.close_stdin()
    return _NO_ERROR

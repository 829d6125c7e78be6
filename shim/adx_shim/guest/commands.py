"""Background commands: records with stable ids, which outlive the request that started them."""

from __future__ import annotations

import contextlib
import itertools
import os
import select
import subprocess
import threading
import time
from collections import OrderedDict

from . import lifecycle, limits, processes
from .files import write_all
from .server import Call, Failure, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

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


def _limit(variable: str, ours: float) -> int:
    """execd takes these limits from its variables. Here they can only lower one."""
    given = lifecycle.variables.get(variable, "")
    return int(min(float(given) or ours, ours) if given.isascii() and given.isdigit() else ours)


_MAX_OUTPUT_BYTES = _limit("EXECD_COMMAND_OUTPUT_LIMIT_BYTES", limits.MAX_COMMAND_OUTPUT_BYTES)
_MAX_COMMANDS = _limit("EXECD_COMMAND_REGISTRY_MAX_RECORDS", limits.MAX_COMMANDS)
_TTL_SECONDS = _limit("EXECD_COMMAND_RESULT_TTL_SECS", limits.COMMAND_TTL_SECONDS)
_MAX_EXPIRED_IDS = _limit("EXECD_COMMAND_EXPIRED_MAX_RECORDS", limits.MAX_EXPIRED_IDS)


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


class _Output:
    def __init__(self) -> None:
        self.kept = bytearray()
        self.total = 0

    def add(self, data: bytes) -> None:
        self.kept += data[: _MAX_OUTPUT_BYTES - len(self.kept)]
        self.total += len(data)


class _Command:
    def __init__(self, command_id: str, text: str, request: object) -> None:
        self.id = command_id
        self.text = text
        self.request = request
        self.pid = -1
        self.created = time.monotonic()
        self.status = "PENDING"
        self.version = 1
        self.times: Json = {"created_at_ms": _now_ms(), "started_at_ms": None, "finished_at_ms": None}
        self.outputs = {"stdout": _Output(), "stderr": _Output()}
        self.exit_code: int | None = None
        self.exit_signal: int | None = None
        self.spawn_error: str | None = None
        self.stopped_as: str | None = None
        self.stdin: int | None = None
        self.stdin_ended = False
        self.stdin_lock = threading.Lock()
        self.waiters: set[threading.Event] = set()
        # The pipes that the command, or a child of it, may still write to.
        self.pipes: dict[int, _Output] = {}
        self.late_until = 0.0
        self._pid_lock = threading.Lock()
        self._reaped = False

    @property
    def running(self) -> bool:
        return self.status in ("PENDING", "RUNNING")

    def advance(self, status: str, moment: str) -> None:
        self.times[moment] = _now_ms()
        self.version += 1
        self.status = status

    def wait(self, call: Call, seconds: float) -> None:
        self._wait_while(call, lambda: self.running, seconds)

    def settle(self, call: Call, seconds: float) -> None:
        """Give the children of a command that has ended some time to finish its output."""
        seconds = min(max(seconds, limits.LEAST_LATE_OUTPUT_SECONDS), self.late_until - time.monotonic())
        self._wait_while(call, lambda: bool(self.pipes), seconds)

    def wake(self) -> None:
        for waiter in self.waiters.copy():
            waiter.set()

    def _wait_while(self, call: Call, condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while condition() and (left := deadline - time.monotonic()) > 0:
            changed = threading.Event()
            call.on_cancel = changed.set
            self.waiters.add(changed)
            call.detach()
            if condition() and not call.cancelled:
                changed.wait(min(left, threading.TIMEOUT_MAX / 2))
            self.waiters.discard(changed)
            call.check()

    def stop(self, status: str) -> None:
        with self._pid_lock:
            self.stopped_as = self.stopped_as or status
            if not self._reaped:
                processes.kill_group(self.pid)

    def reap(self, process: subprocess.Popen[bytes]) -> int:
        with self._pid_lock:
            self._reaped = True
            return process.wait()

    def close_stdin(self) -> None:
        if self.stdin is not None:
            os.close(self.stdin)
            self.stdin = None

    def record(self, *, by_pid: bool = False, with_output: bool = True) -> Json:
        status, running = self.status, self.running
        shown = with_output and not running
        record = {
            "command_id": self.id,
            "pid": self.pid,
            "cmd": self.text,
            "status": status,
            "running": running,
            "state_version": self.version,
            "exit_code": self.exit_code,
            "exit_signal": self.exit_signal,
            "error_code": self.spawn_error and "SPAWN_FAILED",
            "error_message": self.spawn_error,
            **self.times,
        }
        for name, output in self.outputs.items():
            record[name] = output.kept.decode(errors="replace") if shown else ""
            record[f"{name}_total_bytes"] = output.total
            record[f"{name}_retained_bytes"] = len(output.kept)
            record[f"{name}_truncated"] = shown and output.total > len(output.kept)
        record["truncated"] = record["stdout_truncated"] or record["stderr_truncated"]
        if by_pid:  # The older form of the record.
            record |= {"status": "running" if running else "done", "error": None}
            if self.spawn_error:
                raise Failure(400, **record | {"status": "error", "error": self.spawn_error})
            if self.exit_code is None and not running:
                record["exit_code"] = -1
        return record


class _Registry:
    def __init__(self) -> None:
        self.commands: dict[str, _Command] = {}
        self.expired: OrderedDict[str, None] = OrderedDict()
        self.sequence = itertools.count()
        self._retired: OrderedDict[str, tuple[float, int]] = OrderedDict()
        self._retained_bytes = 0
        self._lock = threading.Lock()

    def retire(self, command: _Command) -> None:
        """Start the clock on a command that has ended. Late output counts once it is complete."""
        size = sum(len(output.kept) for output in command.outputs.values())
        with self._lock:
            if self.commands.get(command.id) is command:
                expires, counted = self._retired.get(command.id) or (time.monotonic() + _TTL_SECONDS, 0)
                self._retired[command.id] = (expires, size)
                self._retained_bytes += size - counted
        self.evict()

    def evict(self, room: int = 0) -> None:
        with self._lock:
            while self._retired:
                oldest, (expires, size) = next(iter(self._retired.items()))
                if (
                    expires > time.monotonic()
                    and len(self.commands) + room <= _MAX_COMMANDS
                    and self._retained_bytes <= limits.MAX_RETAINED_OUTPUT_BYTES
                ):
                    return
                self.expired[oldest] = None
                del self._retired[oldest], self.commands[oldest]
                self._retained_bytes -= size
                if len(self.expired) > _MAX_EXPIRED_IDS:
                    self.expired.popitem(last=False)

    def find(self, command_id: str | None, pid: int) -> _Command | None:
        self.evict()
        if command_id is not None:
            return self.commands.get(command_id)
        return next((one for one in list(self.commands.values())[::-1] if one.pid == pid), None)

    def require(self, command_id: str | None, pid: int) -> _Command:
        if command := self.find(command_id, pid):
            return command
        if command_id in self.expired:
            message = "command result expired"
            raise Failure(410, message, error_code="COMMAND_EXPIRED", command_id=command_id)
        raise _not_found(command_id, pid, status="error" if command_id is None else "not_found")


_registry = _Registry()


def _not_found(command_id: str | None, pid: int, **fields: str) -> Failure:
    what = f"process with pid {pid}" if command_id is None else f"command with id {command_id}"
    message = f"No {what}; commands do not survive a restart of their environment"
    return Failure(404, message, error_code="COMMAND_NOT_FOUND", **fields)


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
    name = command_id or f"legacy-{_now_ms()}-{next(_registry.sequence)}"
    # As in execd, a retry is the same request if its timeout is, to the millisecond.
    milliseconds = None if timeout is None else int(min(timeout * 1000 + 0.5, 2**63))
    request = (command, cwd or "", env, want_stdin, milliseconds)

    def refusal(status: int, code: str, message: str, pid: int = -1) -> Failure:
        return Failure(status, message, error_code=code, command_id=name, pid=pid)

    if known := _registry.find(name, -1):
        if known.request != request:
            raise refusal(
                409, "COMMAND_CONFLICT", "command_id already exists with a different request", known.pid
            )
        return _started(known)
    if name in _registry.expired:
        raise refusal(410, "COMMAND_EXPIRED", "command result expired; command_id cannot be reused")
    _registry.evict(room=1)
    if len(_registry.commands) >= _MAX_COMMANDS:
        raise refusal(429, "RESOURCE_EXHAUSTED", "command registry is full")

    call.server.keep_thread_ready()
    fresh = _registry.commands[name] = _Command(name, command, request)
    stdin = subprocess.PIPE if want_stdin else subprocess.DEVNULL
    try:
        pipes = (subprocess.PIPE, subprocess.PIPE)
        process = processes.spawn(call, command, cwd, processes.variables(env), pipes, stdin)
    except processes.ReservedVariable as error:
        _registry.retire(fresh)  # As in execd, the id is spent and its record stays PENDING.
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
            _registry.retire(fresh)
            fresh.wake()
    return None


def _started(command: _Command) -> Json:
    return {"command_id": command.id, "pid": command.pid, "status": command.status, **_NO_ERROR}


def _collect(command: _Command, seconds: float, handle: int | None = None) -> bool:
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


def _run_to_end(command: _Command, process: subprocess.Popen[bytes], timeout: float | None) -> None:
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


def _finish(command: _Command, status: str) -> None:
    command.advance(status, "finished_at_ms")
    _registry.retire(command)  # First, so that whoever waited finds room for another command.
    command.wake()


def get(call: Call, command_id: str | None, pid: int) -> Json:
    command = _registry.require(command_id, pid)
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


def _awaited(call: Call, command_id: str | None, pid: int, seconds: float) -> _Command:
    command, deadline = _registry.require(command_id, pid), time.monotonic() + seconds
    command.wait(call, seconds)
    command.settle(call, deadline - time.monotonic())
    return command


def watch(call: Call, command_id: str) -> Json:
    """Send the state of a running command as a piece, and its last state as the answer."""
    if not (command := _registry.find(command_id, -1)):
        return {"status": "EXPIRED" if command_id in _registry.expired else "NOT_FOUND", "stateVersion": 0}
    if command.running:
        call.send(b'{"status":"%b","stateVersion":%d}' % (command.status.encode(), command.version))
        command.wait(call, _FOR_EVER)
    return {"status": command.status, "stateVersion": command.version}


def kill(call: Call, command_id: str | None, pid: int) -> Json:
    command = _registry.find(command_id, pid)
    if not command or command.status != "RUNNING":
        return {"status": "ALREADY_EXITED" if command else "NOT_FOUND", "killed": False, **_NO_ERROR}
    command.stop("KILLED")
    with contextlib.suppress(Failure):  # With no thread left to wait on, it has been killed all the same.
        command.wait(call, limits.STALL_SECONDS)
    return {"status": "KILLED", "killed": True, **_NO_ERROR}


def listing(call: Call) -> Json:
    _registry.evict()
    return {"processes": [command.record(with_output=False) for command in list(_registry.commands.values())]}


def send_stdin(call: Call, command_id: str | None, pid: int, data: bytes, eof: bool, more: int = 0) -> Json:
    if not (command := _registry.find(command_id, pid)):
        raise _not_found(command_id, pid)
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

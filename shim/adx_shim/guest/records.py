"""The records of background commands, and how long they are kept."""

from __future__ import annotations

import itertools
import os
import threading
import time
from collections import OrderedDict

from . import lifecycle, limits, processes
from .server import Call, Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    import subprocess
    from collections.abc import Callable

    from .server import Json


def _limit(variable: str, ours: float) -> int:
    """execd takes these limits from its variables. Here they can only lower one."""
    given = lifecycle.variables.get(variable, "")
    return int(min(float(given) or ours, ours) if given.isascii() and given.isdigit() else ours)


_MAX_OUTPUT_BYTES = _limit("EXECD_COMMAND_OUTPUT_LIMIT_BYTES", limits.MAX_COMMAND_OUTPUT_BYTES)
MAX_COMMANDS = _limit("EXECD_COMMAND_REGISTRY_MAX_RECORDS", limits.MAX_COMMANDS)
_TTL_SECONDS = _limit("EXECD_COMMAND_RESULT_TTL_SECS", limits.COMMAND_TTL_SECONDS)
_MAX_EXPIRED_IDS = _limit("EXECD_COMMAND_EXPIRED_MAX_RECORDS", limits.MAX_EXPIRED_IDS)


class _Output:
    def __init__(self) -> None:
        self.kept = bytearray()
        self.total = 0

    def add(self, data: bytes) -> None:
        self.kept += data[: _MAX_OUTPUT_BYTES - len(self.kept)]
        self.total += len(data)


class Command:
    def __init__(self, command_id: str, text: str, request: object) -> None:
        self.id = command_id
        self.text = text
        self.request = request
        self.pid = -1
        self.created = time.monotonic()
        self.status = "PENDING"
        self.version = 1
        self.times: Json = {
            "created_at_ms": processes.now_ms(),
            "started_at_ms": None,
            "finished_at_ms": None,
        }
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
        self.times[moment] = processes.now_ms()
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
        self.commands: dict[str, Command] = {}
        self.expired: OrderedDict[str, None] = OrderedDict()
        self.sequence = itertools.count()
        self._retired: OrderedDict[str, tuple[float, int]] = OrderedDict()
        self._retained_bytes = 0
        self._lock = threading.Lock()

    def retire(self, command: Command) -> None:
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
                    and len(self.commands) + room <= MAX_COMMANDS
                    and self._retained_bytes <= limits.MAX_RETAINED_OUTPUT_BYTES
                ):
                    return
                self.expired[oldest] = None
                del self._retired[oldest], self.commands[oldest]
                self._retained_bytes -= size
                if len(self.expired) > _MAX_EXPIRED_IDS:
                    self.expired.popitem(last=False)

    def find(self, command_id: str | None, pid: int) -> Command | None:
        self.evict()
        if command_id is not None:
            return self.commands.get(command_id)
        return next((one for one in list(self.commands.values())[::-1] if one.pid == pid), None)

    def require(self, command_id: str | None, pid: int) -> Command:
        if command := self.find(command_id, pid):
            return command
        if command_id in self.expired:
            message = "command result expired"
            raise Failure(410, message, error_code="COMMAND_EXPIRED", command_id=command_id)
        raise not_found(command_id, pid, status="error" if command_id is None else "not_found")


registry = _Registry()


def not_found(command_id: str | None, pid: int, **fields: str) -> Failure:
    what = f"process with pid {pid}" if command_id is None else f"command with id {command_id}"
    message = f"No {what}; commands do not survive a restart of their environment"
    return Failure(404, message, error_code="COMMAND_NOT_FOUND", **fields)

"""Processes on a pseudo-terminal: persistent shells, and the PTY socket."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import select
import signal
import struct
import termios
import threading

from . import lifecycle, limits, processes, wire
from .files import write_all
from .server import Call, Cancelled, Failure, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .server import Json

# The official client strips this prompt and this marker from what a shell prints.
_PROMPT = b"__EXECD_PROMPT__ "
_MARKER_COMMAND = b"echo __EXECD_DONE_$?__%b\n"
_MARKER = rb"__EXECD_DONE_(\d{1,9})__%b"
_MARKER_BYTES = 32
# A wrapped echo would reach the client as output, since it drops only the first line.
_SHELL_COLUMNS = 32_000


class _Terminal:
    """A session leader on its own terminal. The thread that makes it must call `pump`."""

    def __init__(self, call: Call, argv: list[str], env: dict[str, str], rows: int, columns: int) -> None:
        try:
            self._master, self._slave = os.openpty()
        except OSError as error:
            message = f"no terminal is free: {describe(error)}"
            raise Failure(429, message, error_code="RESOURCE_EXHAUSTED") from None
        self._lock = threading.Lock()
        self.exit_code: int | None = None
        try:
            os.set_blocking(self._master, False)
            self.resize(rows, columns)
            # A session leader gains the first terminal that it opens.
            attach = [(os.POSIX_SPAWN_OPEN, 0, os.ttyname(self._slave), os.O_RDWR, 0)]
            copies = [(os.POSIX_SPAWN_DUP2, 0, 1), (os.POSIX_SPAWN_DUP2, 0, 2)]
            ignored = (signal.SIGPIPE, signal.SIGXFSZ)
            with lifecycle.Changing(call):
                self.pid = os.posix_spawnp(
                    argv[0], argv, env, file_actions=[*attach, *copies], setsid=True, setsigdef=ignored
                )
        except (OSError, ValueError) as error:
            os.close(self._master)
            os.close(self._slave)
            raise Failure(400, f"spawn failed: {describe(error)}") from None

    def pump(self, sink: Callable[[bytes], None]) -> int:
        """Pass on output until the process ends, then return its exit code, as a shell would give it."""
        try:
            with open(os.pidfd_open(self.pid), "rb", 0) as handle:
                poller = select.poll()
                poller.register(self._master, select.POLLIN)
                poller.register(handle, select.POLLIN)
                ended = False
                while not ended:
                    ended = any(ready != self._master for ready, _ in poller.poll())
                    if output := self._read():
                        sink(output)
        except BaseException:
            self.hang_up()
            raise
        finally:
            code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            with self._lock:
                self.exit_code = code if code >= 0 else 128 - code
                os.close(self._slave)
                os.close(self._master)
        return self.exit_code

    def type(self, keys: bytes, stall: float | None) -> None:
        with self._lock:
            if self.exit_code is not None:
                raise BrokenPipeError(errno.EPIPE, "")
            master = os.dup(self._master)  # The write may block, and must not hold up the end of `pump`.
        with open(master, "wb", 0):
            write_all(master, keys, stall)

    def resize(self, rows: int, columns: int) -> None:
        with self._lock:
            if self.exit_code is None:
                fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def hang_up(self) -> None:
        """Kill the leader and whatever it runs in the foreground."""
        with self._lock:
            if self.exit_code is not None:
                return
            with contextlib.suppress(OSError):
                if (foreground := os.tcgetpgrp(self._master)) > 0:
                    processes.kill_group(foreground)
            processes.kill_group(self.pid)

    def _read(self) -> bytes:
        output = bytearray()
        with contextlib.suppress(OSError):
            while len(output) < limits.QUICK_BYTES and (data := os.read(self._master, 2**16)):
                output += data
        return bytes(output)


def attach(call: Call, argv: list[str], rows: int, columns: int) -> Json:
    """The PTY socket: an empty piece says that it started, the rest are output, the answer is its exit."""
    terminal = _Terminal(call, argv, {"TERM": "xterm-256color"} | lifecycle.variables, rows, columns)
    call.on_cancel = terminal.hang_up
    if call.cancelled:  # While a freeze held up the start.
        terminal.hang_up()

    def forward_input() -> None:
        with contextlib.suppress(Cancelled, OSError):
            while piece := call.receive():
                if piece.startswith(wire.RESIZE):
                    terminal.resize(*map(int, piece[1:].split()))
                else:
                    terminal.type(piece[1:], stall=None)

    with call.server.busy():
        call.detach()
        call.server.write(call.id, wire.PIECE)
        threading.Thread(target=forward_input).start()
        try:
            return {"exit_code": terminal.pump(call.send)}
        finally:
            call.pieces.put(b"")


class _Shell:
    def __init__(self, terminal: _Terminal) -> None:
        self.terminal = terminal
        self.changed = threading.Condition()
        self.output = bytearray()
        self.tail = b""
        self.truncated = False
        self.used = False
        self.tag = b""
        self.result: Json | None = None
        self.prompts = True
        self.prompt_due = True

    def begin(self) -> bytes:
        """Start on a command, and return what to type after it.

        If the last one has not ended, its marker is still to come, so this one's gets a tag.
        """
        self.tag = f"{os.urandom(3).hex()}__".encode() if self.used and self.result is None else b""
        self.output.clear()
        self.tail, self.truncated, self.result, self.used = b"", False, None, True
        return _MARKER_COMMAND % self.tag

    def take(self, data: bytes) -> None:
        with self.changed:
            recent = self.tail + data
            self.tail = recent[-_MARKER_BYTES:]
            if self.result is None:
                self.output += data
                if marker := re.search(_MARKER % self.tag, recent):
                    del self.output[len(self.output) - len(recent) + marker.start() :]
                    self.finish(int(marker[1]))
                    self.prompt_due, recent = True, recent[marker.end() :]
                elif len(self.output) > limits.MAX_SHELL_OUTPUT_BYTES + _MARKER_BYTES:
                    del self.output[limits.MAX_SHELL_OUTPUT_BYTES : -_MARKER_BYTES]
                    self.truncated = True
            if _PROMPT in recent:
                self.prompt_due = False
            self.changed.notify_all()

    def finish(self, exit_code: int) -> None:
        notice = f"output past {limits.MAX_SHELL_OUTPUT_BYTES} bytes was dropped" if self.truncated else ""
        own = re.split(_MARKER % b"(?:[0-9a-f]{6}__)?", self.output)[-1] if self.tag else self.output
        stdout = own.decode(errors="replace")
        self.result = {"status": "done", "stdout": stdout, "stderr": notice, "exit_code": exit_code}
        self.output.clear()

    def await_prompt(self) -> None:
        """Keys typed before the prompt are echoed twice. A shell that never shows ours is not waited for."""
        if self.prompts:
            self.prompts = self.changed.wait_for(lambda: not self.prompt_due, limits.PROMPT_SECONDS)


_shells: dict[str, _Shell] = {}
_creating = threading.Lock()


def create(call: Call, session_id: str, shell: str) -> Json:
    call.detach()
    with _creating:
        if session_id in _shells:
            raise Failure(400, f"session {session_id} already exists")
        if len(_shells) >= limits.MAX_SHELLS:
            message = f"{limits.MAX_SHELLS} shells are open; close some"
            raise Failure(429, message, error_code="RESOURCE_EXHAUSTED")
        argv = [shell, "--noprofile", "--norc"] if os.path.basename(shell) == "bash" else [shell]
        env = lifecycle.variables | {"PS1": _PROMPT.decode(), "HISTFILE": ""}
        session = _shells[session_id] = _Shell(_Terminal(call, argv, env, 24, _SHELL_COLUMNS))
    call.answer({"error": None})
    exit_code = session.terminal.pump(session.take)
    with session.changed:
        if session.result is None:
            session.finish(exit_code)
        session.prompt_due = False
        session.changed.notify_all()
    return {}


def run(call: Call, session_id: str, command: bytes) -> Json:
    if not (session := _shells.get(session_id)):
        raise Failure(400, f"session {session_id} not found")
    call.detach()
    with session.changed:
        session.await_prompt()
        if session.terminal.exit_code is not None:
            raise Failure(400, f"the shell of session {session_id} has exited")
        marker_command = session.begin()
    try:
        session.terminal.type(command + b"\n" + marker_command, limits.STALL_SECONDS)
    except OSError as error:
        raise Failure(400, f"write failed: {describe(error)}") from None
    return {"error": None}


def poll(call: Call, session_id: str) -> Json:
    if not (session := _shells.get(session_id)):
        raise Failure(400, f"session {session_id} not found", status="error")
    call.detach()
    with session.changed:
        return session.changed.wait_for(lambda: session.result, limits.SHELL_POLL_SECONDS) or {
            "status": "running"
        }


def close(call: Call, session_id: str) -> Json:
    if session := _shells.pop(session_id, None):
        session.terminal.hang_up()
    return {"error": None}

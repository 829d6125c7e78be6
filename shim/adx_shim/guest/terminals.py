"""A process on a pseudo-terminal, and the PTY socket."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import select
import signal
import struct
import termios
import threading

from . import lifecycle, limits, oom, processes, repairs, wire
from .files import write_all
from .server import Call, Cancelled, Failure, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .server import Json

_LOCAL_MODES = 3  # Their place among a terminal's attributes.


class Terminal:
    """A session leader on its own terminal. The thread that makes it must call `pump`."""

    def __init__(
        self, call: Call, argv: list[str], env: dict[str, str], rows: int, columns: int, echo: bool = True
    ) -> None:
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
            if not echo:
                modes = termios.tcgetattr(self._slave)
                modes[_LOCAL_MODES] &= ~termios.ECHO
                termios.tcsetattr(self._slave, termios.TCSANOW, modes)
            # A session leader gains the first terminal that it opens.
            attach = [(os.POSIX_SPAWN_OPEN, 0, os.ttyname(self._slave), os.O_RDWR, 0)]
            copies = [(os.POSIX_SPAWN_DUP2, 0, 1), (os.POSIX_SPAWN_DUP2, 0, 2)]
            ignored = (signal.SIGPIPE, signal.SIGXFSZ)
            with lifecycle.Changing(call), oom.ranking_commands():
                repairs.before_start(call.server.cwd)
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
            code = processes.peek_exit_code(self.pid)
            with self._lock:
                os.waitpid(self.pid, 0)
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

    def discard_input(self) -> None:
        with self._lock:
            if self.exit_code is None:
                termios.tcflush(self._slave, termios.TCIFLUSH)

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
    call.detach()
    terminal = Terminal(call, argv, {"TERM": "xterm-256color"} | lifecycle.variables, rows, columns)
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
        call.server.write(call.id, wire.PIECE)
        try:
            threading.Thread(target=forward_input).start()
        except RuntimeError:  # The environment is at its limit.
            terminal.hang_up()
        try:
            return {"exit_code": terminal.pump(call.send)}
        finally:
            call.pieces.put(b"")

"""Starting a process, and running one to its end (process.exec)."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import subprocess
import time

from . import content, lifecycle, limits, oom, repairs
from .server import Call, Cancelled, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from .server import Json

# How often output is measured: quickly while it grows, since `yes` writes a gigabyte a second.
_SHORTEST_TICK, _LONGEST_TICK = 0.01, 0.5
_NOTHING = os.open(os.devnull, os.O_RDONLY)


class ReservedVariable(ValueError):
    pass


def spawn(
    call: Call,
    command: str | list[str],
    cwd: str | None,
    env: dict[str, str],
    outputs: tuple[int, int],
    stdin: int = _NOTHING,
) -> subprocess.Popen[bytes]:
    """Start a process group. The calling thread must also be the one that waits for it."""
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
    if not (argv and all(isinstance(word, str) for word in argv)):
        raise ValueError("a command given as an array must be one or more strings")
    script = []
    if isinstance(command, str) and len(text := command.encode()) > limits.MAX_ARGUMENT_BYTES:
        script = [_as_file(text)]
        argv[-1] = f". /proc/self/fd/{script[0]}"
    try:
        with lifecycle.Changing(call), oom.ranking_commands():
            repairs.before_start(call.server.cwd)
            return subprocess.Popen(
                argv,
                stdin=stdin,
                stdout=outputs[0],
                stderr=outputs[1],
                pass_fds=script,
                cwd=cwd or None,
                env=env,
                process_group=0,
            )
    finally:
        if script:
            os.close(script[0])


def _as_file(script: bytes) -> int:
    if b"\0" in script:
        raise ValueError("embedded null byte")
    with open(os.memfd_create("command"), "wb") as file:
        file.write(script)
        return os.dup(file.fileno())


def variables(given: dict[str, str] | None, replace: bool = False) -> dict[str, str]:
    if given is None:
        return lifecycle.variables
    merged = {} if replace else dict(lifecycle.variables)
    for name, value in given.items():
        if name.startswith(lifecycle.RESERVED_PREFIX):
            raise ReservedVariable(f"environment variable {name} uses the reserved ADX_ prefix")
        # execd passes on a name that holds `=`, and the command reads it up to the first one.
        name, _, value = f"{name}={value}".partition("=")
        if name:
            merged[name] = value
    return merged


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def kill_group(pid: int) -> None:
    """Its leader may have moved to another group. Once that is reaped, its pid may be anyone's."""
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)


def peek_exit_code(pid: int) -> int:
    """Wait for a child to end, and leave it unreaped, so that its group can still be killed."""
    ending = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert ending
    return ending.si_status if ending.si_code == os.CLD_EXITED else -ending.si_status


def execute(
    call: Call,
    command: str | list[str],
    cwd: str | None,
    env: dict[str, str] | None,
    replace_env: bool,
    timeout: float | None,
    exit_signal: bool,
) -> Json | None:
    """Output goes to files, as in execd, so a background child that holds it delays nothing."""
    call.detach()
    outputs: list[int] = []
    try:
        try:
            for _ in range(2):
                outputs.append(os.memfd_create("output"))
                fcntl.flock(outputs[-1], fcntl.LOCK_SH)
            process = spawn(call, command, cwd, variables(env, replace_env), (outputs[0], outputs[1]))
        except (OSError, ValueError) as error:
            return {"stdout": "", "stderr": describe(error), "exit_code": -1}
        notice = _supervise(process.pid, outputs, timeout)
        if notice:
            kill_group(process.pid)
        code = process.wait()
        with contextlib.suppress(Cancelled):
            call.answer_in_parts(_result(outputs, code, notice, exit_signal))
        _discard_late_output(outputs)
        return None
    finally:
        for output in outputs:
            os.close(output)


def _result(outputs: list[int], code: int, notice: str | None, exit_signal: bool) -> Iterator[bytes]:
    sizes = [os.fstat(output).st_size for output in outputs]
    notice = notice or _overflow(max(sizes))
    yield b'{"stdout":"'
    yield from _text(outputs[0], sizes[0])
    yield b'","stderr":"'
    yield from content.as_text([notice.encode()]) if notice else _text(outputs[1], sizes[1])
    if not exit_signal:
        yield b'","exit_code":%d}' % (-1 if notice else code)
    elif notice or code < 0:
        yield b'","exit_code":-1,"exit_signal":%d}' % (signal.SIGKILL if notice else -code)
    else:
        yield b'","exit_code":%d,"exit_signal":null}' % code


def _supervise(pid: int, outputs: list[int], timeout: float | None) -> str | None:
    """Wait for the process to end, or say why it must be killed."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    tick, written = _SHORTEST_TICK, 0
    with open(os.pidfd_open(pid), "rb", 0) as handle:
        ended = select.poll()
        ended.register(handle, select.POLLIN)
        while (left := deadline - time.monotonic()) > 0:
            if ended.poll(min(left, tick) * 1000):
                return None
            if notice := _overflow(_largest(outputs)):
                return notice
            before, written = written, _largest(outputs)
            tick = _SHORTEST_TICK if written != before else min(tick * 2, _LONGEST_TICK)
    return f"Command timed out after {timeout:g} seconds"


def _largest(outputs: list[int]) -> int:
    return max([os.fstat(output).st_size for output in outputs])


def _overflow(size: int) -> str | None:
    if size <= limits.MAX_EXEC_OUTPUT_BYTES:
        return None
    return f"Command wrote more than {limits.MAX_EXEC_OUTPUT_BYTES} bytes of output; redirect it to a file"


def _text(output: int, size: int) -> Iterable[bytes]:
    if size > limits.MAX_EXEC_OUTPUT_BYTES:
        size = limits.MAX_COMMAND_OUTPUT_BYTES
    return content.as_text(content.pieces(output, size)) if size else ()


def _discard_late_output(outputs: list[int]) -> None:
    """Keep emptying the files while background children hold them, or they would fill the memory.

    The shared lock lasts as long as any process has the original descriptor.
    """
    for index, inherited in enumerate(outputs):
        outputs[index] = os.open(f"/proc/self/fd/{inherited}", os.O_WRONLY)
        os.close(inherited)
    tick = _SHORTEST_TICK
    while True:
        try:
            for output in outputs:
                fcntl.flock(output, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            tick = _SHORTEST_TICK if _largest(outputs) else min(tick * 2, _LONGEST_TICK)
            for output in outputs:
                os.ftruncate(output, 0)
            time.sleep(tick)

"""The environment as a whole: its variables, its processes, and freezing it for a snapshot."""

from __future__ import annotations

import contextlib
import errno
import os
import threading
import time

from . import limits
from .server import Call, Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:  # `signal` imports `enum`, which takes 3 ms of every start.
    import _signal as signal

RESERVED_PREFIX = "ADX_"
_PR_SET_CHILD_SUBREAPER = 36

variables: dict[str, str] = {}
# The command that runs GNU tar.
tar = ["tar"]
# Why the entrypoint did not start, or did not get ready.
start_failure: Failure | None = None

_gate = threading.Condition()
_frozen = False
_changing = 0
_keeper = 0
# While the processes are stopped: those that their user had stopped, which a thaw leaves so.
_stay_stopped: set[int] | None = None


class Changing:
    """Surrounds a change to files, or the start of a process. A freeze waits for it, and it for a thaw."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def __enter__(self) -> None:
        global _changing
        with _gate:
            while _frozen:
                self._call.detach()
                _gate.wait()
            _changing += 1

    def __exit__(self, *_: object) -> None:
        global _changing
        with _gate:
            _changing -= 1
            if _frozen:
                _gate.notify_all()


def ping(call: Call) -> bytes:
    return b'{"status":"ok"}'


def enter(call: Call) -> bytes:
    """Make the working directory, and change into it. A create succeeds only if this does."""
    if start_failure:
        raise start_failure
    cwd = call.server.cwd
    try:
        os.makedirs(cwd, exist_ok=True)
        os.chdir(cwd)
    except (OSError, ValueError) as error:
        status = 507 if getattr(error, "errno", None) == errno.ENOSPC else 400
        raise Failure(status, f"cannot use {cwd!r} as the working directory: {error}") from None
    return b"{}"


def freeze(call: Call) -> bytes:
    global _frozen, _stay_stopped
    with _gate:
        _frozen = True
        call.detach()
        _gate.wait_for(lambda: not (_changing and _frozen))
        if _frozen and _stay_stopped is None:
            _stay_stopped = _stop_all()
    return b"{}"


def thaw(call: Call) -> bytes:
    global _frozen, _stay_stopped
    with _gate:
        if _stay_stopped is not None:
            for pid in reversed(_family()):
                if pid not in _stay_stopped:
                    _signal(pid, signal.SIGCONT)
        _frozen, _stay_stopped = False, None
        _gate.notify_all()
    return b"{}"


def count_processes(call: Call) -> dict[str, int]:
    """The processes that have not ended, but for the guest's own."""
    return {"count": sum(member.state != b"Z" for member in _family().values())}


def fork_keeper() -> None:
    """Stand in for a pid namespace: the parent adopts every orphan, and kills them all after the child."""
    import ctypes

    global _keeper
    _keeper = os.getpid()
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if not (guest := os.fork()):
        return
    while os.wait()[0] != guest:
        pass
    with contextlib.suppress(ChildProcessError):
        while True:
            _signal_all(signal.SIGKILL)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            time.sleep(0.001)
    os._exit(0)


def _stop_all() -> set[int]:
    """Stop every process, and return those that were stopped already.

    A shell that saw its job stop would abandon it. So a parent stops before its children do, and
    `thaw` continues it after them.
    """
    family = _family()
    stopped_already = {pid for pid, member in family.items() if member.state == b"T"}
    parents = {member.parent for member in family.values()}
    deadline = time.monotonic() + limits.STOP_SECONDS
    for pid in filter(parents.__contains__, family):
        _signal(pid, signal.SIGSTOP)
        _await_stop(pid, deadline)
    _signal_all(signal.SIGSTOP)
    # A signal is only a request: a write or a rename under way would go on beneath the copy.
    for pid in _family():
        _await_stop(pid, deadline)
    return stopped_already


def _await_stop(pid: int, deadline: float) -> None:
    with contextlib.suppress(OSError, IndexError):
        while _Process(pid).state in b"RS" and time.monotonic() < deadline:
            time.sleep(0.0005)


def _signal_all(number: int) -> None:
    """Without a pid namespace, go on until a pass finds nothing newly forked."""
    if os.getpid() == 1:
        _signal(-1, number)
        return
    seen: set[int] = set()
    while fresh := _family().keys() - seen:
        for pid in fresh:
            _signal(pid, number)
        seen |= fresh


def _signal(pid: int, number: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, number)


class _Process:
    def __init__(self, pid: int) -> None:
        with open(f"/proc/{pid}/stat", "rb") as status:
            fields = status.read().rpartition(b")")[2].split()
        self.state, self.parent = fields[0], int(fields[1])


def _family() -> dict[int, _Process]:
    """The environment's processes but this one, parents before their children."""
    children: dict[int, dict[int, _Process]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError, IndexError):
            process = _Process(pid)
            children.setdefault(process.parent, {})[pid] = process
    # Without its keeper this process has a stranger for a parent, whose children are not ours.
    root = _keeper if _keeper and os.getppid() == _keeper else os.getpid()
    found = list(children.pop(root, {}).items())
    for pid, _ in found:
        found += children.pop(pid, {}).items()
    return {pid: process for pid, process in found if pid != os.getpid()}

"""The environment as a whole: its variables, its processes, and freezing it for a snapshot."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time

from .server import Call

RESERVED_PREFIX = "ADX_"
_PR_SET_CHILD_SUBREAPER = 36

variables: dict[str, str] = {}

_gate = threading.Condition()
_frozen = False
_changing = 0
_keeper = 0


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


def entrypoint(call: Call) -> bytes:
    return b'{"status":"error","message":"inherit_entrypoint is not enabled for this sandbox"}'


def freeze(call: Call) -> bytes:
    global _frozen
    with _gate:
        _frozen = True
        call.detach()
        _gate.wait_for(lambda: not (_changing and _frozen))
        if _frozen:
            _signal_all(signal.SIGSTOP)
    return b"{}"


def thaw(call: Call) -> bytes:
    global _frozen
    with _gate:
        _frozen = False
        _signal_all(signal.SIGCONT)
        _gate.notify_all()
    return b"{}"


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
            _signal_descendants(_keeper, signal.SIGKILL)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            time.sleep(0.001)
    os._exit(0)


def _signal_all(number: int) -> None:
    if os.getpid() == 1:
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, number)
    else:
        # Without its keeper this process has a stranger for a parent, whose children are not ours.
        _signal_descendants(_keeper if os.getppid() == _keeper else os.getpid(), number)


def _signal_descendants(root: int, number: int) -> None:
    """Signal all below `root` but this process, again until a pass finds nothing newly forked."""
    seen = {os.getpid()}
    while fresh := _descendants(root) - seen:
        for pid in fresh:
            with contextlib.suppress(OSError):
                os.kill(pid, number)
        if number == signal.SIGCONT:
            return
        seen |= fresh


def _descendants(root: int) -> set[int]:
    children: dict[int, list[int]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as status:
            parent = int(status.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(pid))
    found = children.pop(root, [])
    for member in found:
        found += children.pop(member, [])
    return set(found)

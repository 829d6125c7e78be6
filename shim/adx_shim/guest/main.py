"""The guest's start: give up privileges, take charge of orphans, and serve until the channel closes."""

import _thread
import contextlib
import marshal
import os
import resource
import sys
import time

from . import lifecycle, limits, oom, repairs, scratch
from .server import Call, Failure, Server

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:  # `signal` imports `enum`, which takes 3 ms of every start.
    import _signal as signal

# Linux's __WNOTHREAD. Orphans fall to the main thread, while commands belong to the thread that
# started them, so this reaps the first kind without taking the exit status of the second.
_OWN_THREAD_ONLY = 0x20000000
# Stacks count as data. This is ample for Python's own bound on recursion, and an eighth of the default.
_STACK_BYTES = limits.MIB


def main() -> None:
    server = Server(os.dup(0))
    settings = marshal.loads(server.next_frame()[2])
    oom.rank_guest()
    if (user := settings["drop_to"]) is not None:
        if os.getgroups():
            os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    os.umask(0o022)
    _limit(settings.get("rlimits", {}), settings.get("cores"))
    repairs.guard(settings.get("links"))
    lifecycle.tar = settings.get("tar", lifecycle.tar)
    _enter(server, settings["cwd"])
    _prepare(settings["env"])
    if os.getpid() != 1:
        lifecycle.fork_keeper()
    scratch.sweep()
    server.hand_over()
    while True:
        try:
            os.waitpid(-1, _OWN_THREAD_ONLY)
        except ChildProcessError:
            time.sleep(1)


def _limit(rlimits: dict[int, int], cores: list[int] | None) -> None:
    _thread.stack_size(_STACK_BYTES)
    for kind, most in rlimits.items():
        if (hard := resource.getrlimit(kind)[1]) != resource.RLIM_INFINITY:
            most = min(most, hard)
        resource.setrlimit(kind, (most, most))
    if cores:
        with contextlib.suppress(OSError):  # The service has lost those cores since it started.
            os.sched_setaffinity(0, cores)


def _enter(server: Server, cwd: str) -> None:
    server.cwd = cwd if os.path.isabs(cwd) else os.path.join(os.getcwd(), cwd)
    try:
        lifecycle.enter(Call(server, 0))
    except Failure:
        # Until a call repairs it, a relative path finds nothing, as after a removal.
        os.mkdir(nowhere := f"/dev/shm/adx-{os.urandom(8).hex()}")
        os.chdir(nowhere)
        os.rmdir(nowhere)


def _prepare(env: dict[str, str]) -> None:
    lifecycle.variables.update(
        (name, value) for name, value in env.items() if not name.startswith(lifecycle.RESERVED_PREFIX)
    )
    os.environ["PATH"] = env.get("PATH", os.defpath)  # Where posix_spawnp looks.

    # Commands must inherit none of the channel, the bundle and the service's ignored signals.
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 2)
    os.close(null)
    os.set_inheritable(int(os.path.basename(sys.path[-1])), False)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, limits.OPEN_FILES)), hard))

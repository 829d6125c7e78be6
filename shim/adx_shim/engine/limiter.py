"""Holds each embedded environment to its CPU, memory and processes, so that none can starve the rest."""

import contextlib
import itertools
import logging
import math
import os
import resource
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from adx_shim import limits
from adx_shim.engine.cgroups import Allowance, Cgroups, Group
from adx_shim.spec import Resources

_USUAL_PID_MAX = 32_768

log = logging.getLogger(__name__)


class Confinement(NamedTuple):
    """The start of a guest's command, the limits that the guest sets on itself, and what frees them."""

    entry: list[str]
    settings: dict[str, object]
    release: Callable[[], None]


class Limiter:
    """Uses cgroups where the service may make them, and else resource limits and CPU affinity."""

    def __init__(self, guest_uid: int) -> None:
        self._cores = sorted(os.sched_getaffinity(0))
        self._next_core = itertools.count()
        self._cgroups: Cgroups | None = None
        own = None
        with contextlib.suppress(OSError):
            own = Group.own()
        self._taken = _tasks_of(guest_uid)
        self._together = _share_of_machine(own, len(self._cores), self._taken)
        try:
            self._cgroups = Cgroups(own, self._together) if own else None
        except OSError as error:
            log.debug("cgroups cannot be used: %s", error)
        self.mechanism = f"cgroup-v{self._cgroups.version}" if self._cgroups else "rlimits"

    @property
    def has_cgroups(self) -> bool:
        return self._cgroups is not None

    def why_not(self, topic: str, resources: Resources) -> str | None:
        if topic in ("memory", "mem_limit"):
            # A request below a limit is no ceiling, so any size will do.
            size = resources.memory_limit if topic == "mem_limit" else resources.memory_ceiling
            if size and size < limits.MIN_MEMORY and (topic == "mem_limit" or not resources.memory_limit):
                return f"an environment needs at least {limits.MIN_MEMORY} MiB; ask for that or more"
        elif topic == "cpu_limit" or not resources.cpu_limit:
            if resources.cpu_ceiling < limits.MIN_CPU:
                return f"an environment needs at least {limits.MIN_CPU} millicores; ask for that or more"
            partial = resources.cpu_ceiling % 1000 and resources.cpu_ceiling < self._together.cpu
            if topic == "cpu_limit" and partial and not self._cgroups:
                return "without cgroups only whole cores can be given; ask for a multiple of 1000"
        return None

    def allowance(self, resources: Resources) -> Allowance:
        return Allowance(
            min(resources.cpu_ceiling, self._together.cpu),
            min(resources.memory_ceiling, self._together.memory),
            min(limits.MAX_PROCESSES, self._together.processes // limits.RUNAWAYS_AT_ONCE),
        )

    def confine(self, name: str, allowance: Allowance, counted_apart: bool) -> Confinement:
        """`counted_apart` says that Linux counts this guest's processes apart from its user's others."""
        if cgroups := self._cgroups:
            group, entry = cgroups.add(name, allowance)
            return Confinement(entry, {}, lambda: cgroups.release(group))
        # The size of data, and not of the address space, which Go, Node and the JVM reserve freely.
        rlimits = {resource.RLIMIT_DATA: allowance.memory * limits.MIB}
        together = self._taken + self._together.processes
        if (of_user := resource.getrlimit(resource.RLIMIT_NPROC)[0]) != resource.RLIM_INFINITY:
            together = min(together, of_user)
        rlimits[resource.RLIMIT_NPROC] = allowance.processes if counted_apart else together
        # A user namespace remembers its maker's limit, and holds all of that user's processes to it.
        entry = [program, f"--nproc={together}"] if (program := shutil.which("prlimit")) else []
        count = math.ceil(allowance.cpu / 1000)
        cores = [self._cores[next(self._next_core) % len(self._cores)] for _ in range(count)]
        return Confinement(entry, {"rlimits": rlimits, "cores": cores}, lambda: None)

    def close(self) -> None:
        if self._cgroups:
            self._cgroups.close()


def _share_of_machine(own: Group | None, cores: int, taken: int) -> Allowance:
    """What all environments may use together. The rest is left to the service and the machine."""
    memory: list[int | None] = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    tasks: list[int | None] = []
    with contextlib.suppress(OSError):  # A container may hide any of these.
        tasks += (int(Path("/proc/sys/kernel", name).read_text()) for name in ("pid_max", "threads-max"))
    with contextlib.suppress(OSError):
        memory.append(own.ceiling("memory") if own else None)
        tasks.append(own.ceiling("pids") if own else None)
    if (of_user := resource.getrlimit(resource.RLIMIT_NPROC)[0]) != resource.RLIM_INFINITY:
        # The user may only be busy for the moment.
        tasks.append(max(of_user - taken, of_user // 4))
    mebibytes = min(filter(None, memory)) // limits.MIB
    return Allowance(
        cores * 1000,
        max(mebibytes - limits.SERVICE_MEMORY, mebibytes // 2),
        int(min(filter(None, tasks), default=_USUAL_PID_MAX) * limits.ENVIRONMENTS_SHARE_OF_PROCESSES),
    )


def _tasks_of(uid: int) -> int:
    count = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if (status := os.stat(f"/proc/{pid}/task")).st_uid == uid:
                count += status.st_nlink - 2
    return count

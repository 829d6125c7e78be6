"""Control groups below the service's own, in version 2 or 1."""

import contextlib
import errno
import fcntl
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from adx_shim import disk, limits

CONTROLLERS = ("cpu", "memory", "pids")
_PREFIX = "adx-shim-"
# In version 2 a group has processes or limited children, never both. So the service moves here.
_SERVICE = "adx-service"
# Processes sit one level below their limits, where a cgroup namespace of theirs cannot show those.
_LEAF = "guest"
_PERIOD_MICROSECONDS = 100_000


class Allowance(NamedTuple):
    """Millicores, MiB, and processes with their threads."""

    cpu: int
    memory: int
    processes: int


class Group(NamedTuple):
    """A directory for each controller. In version 2 all are the same one."""

    version: int
    directories: dict[str, Path]

    @classmethod
    def own(cls, proc: Path = Path("/proc/self")) -> Self | None:
        """This process's group, in the version that has all three controllers."""
        places = dict(_own_directories(proc))
        if unified := places.get(""):
            unified = unified.parent if unified.name == _SERVICE else unified
            if set(CONTROLLERS) <= set((unified / "cgroup.controllers").read_text().split()):
                return cls(2, dict.fromkeys(CONTROLLERS, unified))
        if set(CONTROLLERS) <= places.keys():
            return cls(1, {controller: places[controller] for controller in CONTROLLERS})
        return None

    @property
    def paths(self) -> list[Path]:
        return sorted(set(self.directories.values()))

    def child(self, name: str) -> Self:
        made = self._replace(directories={key: path / name for key, path in self.directories.items()})
        for path in made.paths:
            path.mkdir()
        return made

    def delegate(self) -> None:
        """Let children have limits."""
        if self.version == 2:
            wanted = " ".join(f"+{controller}" for controller in CONTROLLERS)
            (self.paths[0] / "cgroup.subtree_control").write_text(wanted)

    def ceiling(self, controller: str) -> int | None:
        """The lowest limit on `memory` (in bytes) or `pids`, of this group and those above it."""
        name = "memory.limit_in_bytes" if (controller, self.version) == ("memory", 1) else f"{controller}.max"
        directory = self.directories[controller]
        texts = [
            file.read_text().strip() for up in (directory, *directory.parents) if (file := up / name).exists()
        ]
        return min(map(int, filter(str.isdigit, texts)), default=None)

    def limit(self, allowance: Allowance) -> None:
        cpu, memory, pids = (self.directories[controller] for controller in CONTROLLERS)
        size, quota = allowance.memory * limits.MIB, allowance.cpu * _PERIOD_MICROSECONDS // 1000
        (pids / "pids.max").write_text(str(allowance.processes))
        if self.version == 2:
            (memory / "memory.max").write_text(str(size))
            swap, no_swap = memory / "memory.swap.max", 0
        else:
            (memory / "memory.limit_in_bytes").write_text(str(size))
            swap, no_swap = memory / "memory.memsw.limit_in_bytes", size
        if swap.exists():
            swap.write_text(str(no_swap))
        # A quota for every core would never bind, and costs time to account for.
        if allowance.cpu >= 1000 * len(os.sched_getaffinity(0)):
            return
        if self.version == 2:
            (cpu / "cpu.max").write_text(f"{quota} {_PERIOD_MICROSECONDS}")
            return
        try:
            (cpu / "cpu.cfs_quota_us").write_text(str(quota))
        except OSError as error:
            if error.errno != errno.EINVAL:  # A group above has a lower quota, which holds here too.
                raise

    def entry(self) -> list[str]:
        """The start of a command that runs in this group."""
        # Moving one thread spares version 1 a lock on every process of the machine.
        files = [str(path / ("cgroup.procs" if self.version == 2 else "tasks")) for path in self.paths]
        script = "for file in " + " ".join(f'"${n}"' for n in range(1, len(files) + 1))
        return [
            "/bin/sh",
            "-ec",
            f'{script}; do echo 0 >"$file"; done; shift {len(files)}; exec "$@"',
            "sh",
            *files,
        ]

    def remove(self) -> bool:
        """Remove the group and those below it. Say whether all are gone; one with a process stays."""
        for path in self.paths:
            _remove_tree(path)
        return not any(path.exists() for path in self.paths)


class Cgroups:
    """One group for all environments of this service, and one below it for each guest."""

    def __init__(self, own: Group, together: Allowance) -> None:
        """Raise `OSError` unless a process can be limited here."""
        self.version = own.version
        self._numbers = itertools.count()
        self._unremoved: list[Group] = []
        _vacate(own)
        with contextlib.ExitStack() as turn:
            for path in own.paths:
                turn.callback(os.close, _lock(path, fcntl.LOCK_EX))
                _remove_abandoned(path)
            self._all = own.child(f"{_PREFIX}{os.urandom(4).hex()}")
            # Held for this process's life. A group without its lock is a dead service's.
            self._locks = [_lock(path, fcntl.LOCK_EX) for path in self._all.paths]
        try:
            self._all.limit(together)
            self._all.delegate()
            trial, entry = self.add("trial", together._replace(cpu=limits.MIN_CPU))
            disk.run([*entry, "true"])
            self.release(trial)
        except OSError:
            self.close()
            raise

    def add(self, name: str, allowance: Allowance) -> tuple[Group, list[str]]:
        """Make a guest's group. Return it, and the start of a command that runs in it."""
        group = self._all.child(f"{name}-{next(self._numbers)}")
        try:
            group.limit(allowance)
            return group, group.child(_LEAF).entry()
        except OSError:
            self.release(group)
            raise

    def release(self, group: Group) -> None:
        self._unremoved = [each for each in (*self._unremoved, group) if not each.remove()]

    def close(self) -> None:
        self._all.remove()
        for lock in self._locks:
            os.close(lock)


def _own_directories(proc: Path) -> Iterator[tuple[str, Path]]:
    """Each controller of version 1, and "" for version 2, with this process's directory in it."""
    memberships = {}
    for line in (proc / "cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        memberships.update(dict.fromkeys(controllers.split(","), Path(path)))
    for line in (proc / "mountinfo").read_text(errors="replace").splitlines():
        root, mount_point = line.split()[3:5]
        kind, *_, options = line.partition(" - ")[2].split()
        for controller in {"cgroup": options.split(","), "cgroup2": [""]}.get(kind, []):
            own = memberships.get(controller)
            if not own or not own.is_relative_to(root) or ".." in own.parts:
                continue
            if (directory := Path(mount_point) / own.relative_to(root)).is_dir():
                yield controller, directory


def _vacate(own: Group) -> None:
    """Enable the controllers, first moving aside if the group holds this service and nothing else."""
    try:
        own.delegate()
    except OSError as error:
        members = (own.paths[0] / "cgroup.procs").read_text().split()
        if error.errno != errno.EBUSY or {*map(int, members)} - {os.getpid(), os.getppid()}:
            raise
        (aside := own.paths[0] / _SERVICE).mkdir(exist_ok=True)
        for pid in members:
            (aside / "cgroup.procs").write_text(pid)
        own.delegate()


def _lock(directory: Path, how: int) -> int:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove_abandoned(parent: Path) -> None:
    for path in parent.glob(f"{_PREFIX}{'[0-9a-f]' * 8}"):
        with contextlib.suppress(OSError):
            os.close(_lock(path, fcntl.LOCK_EX | fcntl.LOCK_NB))
            _remove_tree(path)


def _remove_tree(path: Path) -> None:
    for directory, _, _ in os.walk(path, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(directory)

"""Builds bubblewrap's command lines."""

import functools
import os
import shutil
from pathlib import Path

from adx_shim import disk
from adx_shim.engine.interpreter import SYSTEM
from adx_shim.errors import Refused

NOBODY = 65534
REMEDIES = "Install bubblewrap and allow it to create namespaces, or pass --isolation none."

SYSTEM_LINKS = {path: os.readlink(path) for path in SYSTEM if os.path.islink(path)}
SYSTEM_DIRECTORIES = [path for path in SYSTEM if os.path.isdir(path) and path not in SYSTEM_LINKS]


def guest_uid() -> int:
    """Root without capabilities still owns root's files, so its guests become another user."""
    return os.geteuid() or NOBODY


def hand_over(path: Path) -> None:
    if not os.geteuid():
        os.chown(path, NOBODY, NOBODY)


class Command:
    """One run of bubblewrap, in new namespaces and without privileges."""

    def __init__(self) -> None:
        program = shutil.which("bwrap")
        if program is None:
            raise Refused(f"bubblewrap (bwrap) is not installed. {REMEDIES}")
        self._program = os.path.realpath(program)
        self._options = ["--new-session", "--unshare-pid", "--unshare-ipc", "--unshare-cgroup-try"]
        self._options += ["--cap-drop", "ALL"]
        self._sources: list[str] = []

    def add(self, *options: str) -> None:
        self._options += options

    def bind(self, source: str | Path, target: str | Path, writable: bool = False) -> None:
        self._sources.append(str(source))
        self.add("--bind" if writable else "--ro-bind", str(source), str(target))

    def tmpfs(self, target: str, size: int) -> None:
        bounded = ["--size", str(size)] if _can_size(self._program) else []
        self.add("--perms", "1777", *bounded, "--tmpfs", target)

    def overlay(self, lowers: list[Path], upper: Path, work: Path) -> None:
        """Make the root of `lowers`, the last on top. `upper` and `work` must be in one directory."""
        self._sources += map(str, (*lowers, upper.parent))
        for lower in lowers:
            self.add("--overlay-src", str(lower))
        self.add("--overlay", str(upper), str(work), "/")

    def show_system(self) -> None:
        self.add(*_system())

    def as_service(self) -> list[str]:
        """Under a root service, the program starts as root and must become `NOBODY` by itself."""
        if os.geteuid():
            return self.as_guest()
        return [self._program, *self._options, "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]

    def as_guest(self) -> list[str]:
        """The program starts as the guests' user, in a user namespace of its own."""
        command = [self._program, "--unshare-user", *self._options]
        if os.geteuid():
            return command
        # That user cannot enter the state directory, so a first bubblewrap shows it what the second needs.
        stage = [self._program, *_system(), "--bind", "/proc", "/proc", "--dev", "/dev", "--dir", "/tmp"]
        for source in dict.fromkeys([self._program, *self._sources]):
            if not any(Path(source).is_relative_to(top) for top in SYSTEM):
                stage += ["--perms", "0755", "--dir", os.path.dirname(source), "--bind", source, source]
        drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--inh-caps=-all"]
        return [*stage, *drop, *command, "--die-with-parent"]


@functools.cache
def _can_size(program: str) -> bool:
    """Ubuntu 22.04 has 0.6, which cannot."""
    return "--size" in disk.run([program, "--help"])


def _system() -> list[str]:
    options = []
    for path in SYSTEM_DIRECTORIES:
        options += ["--ro-bind", path, path]
    for path, target in SYSTEM_LINKS.items():
        options += ["--symlink", target, path]
    return options

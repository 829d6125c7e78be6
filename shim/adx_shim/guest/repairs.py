"""Mends what an environment's own commands broke, where that would stop every later command.

Nothing is erased: what stands in the way is renamed.
"""

from __future__ import annotations

import contextlib
import os
import stat
import time

# A change within one tick of the kernel's clock leaves a directory's ctime as it was.
_TICK_SECONDS = 0.02

_links: dict[str, str] | None = None
_sound_at = 0.0


def guard(links: dict[str, str] | None) -> None:
    """Keep / searchable, and these links in it. With None, / is not the environment's own."""
    global _links
    _links = links


def displaced(path: str) -> str:
    directory, name = os.path.split(path)
    return os.path.join(directory, f"{name[:60]}.displaced-{os.urandom(4).hex()}")


def before_call(cwd: str, options: dict[str, object]) -> None:
    """Ready the guest for any operation. The working directory is made again only if a path needs it."""
    _mend_root()
    try:
        os.chdir(cwd)  # It may have been replaced since the last call.
    except (OSError, ValueError):
        paths = (value for name, value in options.items() if name.endswith("path"))
        if any(isinstance(path, str) and not path.startswith("/") for path in paths):
            before_start(cwd)


def before_start(cwd: str) -> None:
    """Ready the guest for starting a process."""
    # The process may take away the means to import what its result needs.
    import json  # noqa: F401

    try:
        os.chdir(cwd)
    except OSError:
        with contextlib.suppress(OSError):
            _mend_directory(cwd)
            os.chdir(cwd)


def _mend_root() -> None:
    global _sound_at
    if _links is None or (changed := os.stat("/").st_ctime) == _sound_at:
        return
    with contextlib.suppress(OSError):
        _allow("/", stat.S_IXUSR)
        for path, target in _links.items():
            if not os.path.islink(path) or os.readlink(path) != target:
                _clear(path)
                os.symlink(target, path)
        if time.time() - changed > _TICK_SECONDS:
            _sound_at = changed


def _mend_directory(directory: str) -> None:
    path = "/"
    for step in filter(None, directory.split("/")):
        path = os.path.join(path, step)
        if not os.path.isdir(path):
            _clear(path)
            os.mkdir(path)
        if not os.access(path, os.X_OK):
            _allow(path, stat.S_IRWXU)


def _clear(path: str) -> None:
    if not os.access(parent := os.path.dirname(path), os.W_OK):
        _allow(parent, stat.S_IWUSR)
    with contextlib.suppress(FileNotFoundError):
        os.rename(path, displaced(path))


def _allow(path: str, permission: int) -> None:
    if (mode := os.stat(path).st_mode) & permission != permission:
        os.chmod(path, stat.S_IMODE(mode) | permission)

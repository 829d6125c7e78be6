"""Making and removing directories, at any depth."""

import contextlib
import errno
import os
import stat

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def split(path: str) -> tuple[str, str]:
    """Parent and name, as Rust has them: trailing `/` and `.` do not count, and `..` is no name."""
    parent, _, name = _trimmed(path).rpartition("/")
    return _trimmed(parent) or ("/" if path.startswith("/") else "."), "" if name in (".", "..") else name


def make(path: str, parents: bool = True) -> None:
    """A directory that is there already is fine."""
    missing = []
    while True:
        try:
            _make_one(path)
            break
        except FileNotFoundError:
            if not parents or (parent := split(path)[0]) == path:
                raise
            missing.append(path)
            path = parent
    for path in reversed(missing):
        _make_one(path)


def remove(path: str) -> None:
    """Remove a file, a link or a tree, read-only directories included. No link is followed."""
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
        return
    try:
        os.rmdir(path)
    except OSError as error:
        # What could not go even if it were empty keeps its content.
        if error.errno != errno.ENOTEMPTY or not split(path)[1]:
            raise
        _empty(path)
        os.rmdir(path)


def _trimmed(path: str) -> str:
    end = len(path)
    while path.endswith(("/", "/."), 0, end):
        end -= 1
    return path[:end]


def _make_one(path: str) -> None:
    try:
        os.mkdir(path)
    except OSError:
        if not os.path.isdir(path):
            raise


def _empty(path: str) -> None:
    """Holds one descriptor and climbs back by `..`, so neither the stack nor a path's length limits it."""
    above: list[tuple[str, os.stat_result, list[str]]] = []
    here = _enter(path, None)
    try:
        below = _unlink_files(here)
        while below or above:
            left = here
            if below:
                above.append((name := below.pop(), os.fstat(here), below))
                here = _enter(name, here)
                os.close(left)
                below = _unlink_files(here)
            else:
                name, parent, below = above.pop()
                here = os.open("..", _DIRECTORY, dir_fd=here)
                os.close(left)
                if not os.path.samestat(parent, os.fstat(here)):
                    raise OSError("a directory was moved while it was being removed")
                os.rmdir(name, dir_fd=here)
    finally:
        os.close(here)


def _enter(name: str, parent: int | None) -> int:
    mode = os.lstat(name, dir_fd=parent).st_mode
    if stat.S_ISDIR(mode) and ~mode & stat.S_IRWXU:
        with contextlib.suppress(PermissionError):  # Another user's, which may be open to us all the same.
            os.chmod(name, mode | stat.S_IRWXU, dir_fd=parent)
    return os.open(name, _DIRECTORY, dir_fd=parent)


def _unlink_files(directory: int) -> list[str]:
    """Return the names that are left, which are directories."""
    left = []
    for name in os.listdir(directory):
        try:
            os.unlink(name, dir_fd=directory)
        except IsADirectoryError:
            left.append(name)
        except FileNotFoundError:
            pass
    return left

"""Moves an unpacked archive into its target, with the result that unpacking it there would have had.

Also the one other move that a rename cannot do: that of a directory of an image.
"""

from __future__ import annotations

import codecs
import contextlib
import errno
import os
import stat

from . import directories, scratch


def inside(root: str, path: str) -> bool:
    return os.path.commonpath((root, path)) == root


def unquoted(name: bytes) -> str:
    """A path that tar or the kernel wrote with backslash escapes."""
    return os.fsdecode(codecs.decode(name, "unicode_escape").encode("latin-1"))


class Merge:
    """Every conflict is found before the first file moves.

    A read-only directory that is a member of the archive is opened for as long as the block lasts.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self._root_writable = os.access(root, os.W_OK | os.X_OK)
        # Source, target, and the mode of what is in the way.
        self._files: list[tuple[str, str, int]] = []
        self._directories: list[tuple[str, str, int]] = []
        self._members: dict[str, os.stat_result] = {}
        self._opened: dict[str, int] = {}

    def __enter__(self) -> Merge:
        self._open(self._root)
        return self

    def __exit__(self, *_: object) -> None:
        for directory, mode in reversed(self._opened.items()):
            os.chmod(directory, mode)

    def run(self, staged: str, members: set[str]) -> None:
        """`members` names the directories that the archive itself holds, from its top."""
        pending = [(staged, self._root, ".")]
        while pending:
            pending += self._plan(*pending.pop(), members)
        for move in self._files:
            _move(*move)
        for source, target, old in self._directories:
            mode = os.lstat(source).st_mode
            os.chmod(source, mode | stat.S_IRWXU)  # Moving a directory writes its `..`.
            _move(source, target, old)
            os.chmod(target, mode)

    def set_attributes(self) -> None:
        """Give directories that were there the archive's mode and time, children first."""
        for directory, status in reversed(self._members.items()):
            self._opened.pop(directory, None)
            with contextlib.suppress(PermissionError):  # Another user's.
                os.utime(directory, ns=(status.st_atime_ns, status.st_mtime_ns))
                os.chmod(directory, os.stat(directory).st_mode & 0o7000 | status.st_mode & 0o777)

    def _plan(self, staged: str, directory: str, name: str, members: set[str]) -> list[tuple[str, str, str]]:
        """Note the moves into one directory, and return the subdirectories that both sides have."""
        if name in members:
            self._members[directory] = os.lstat(staged)
            self._open(directory)
        writable = os.access(directory, os.W_OK | os.X_OK) and (
            name in members or name != "." or self._root_writable
        )
        os.chmod(staged, 0o700)
        shared, prefix = [], "" if name == "." else f"{name}/"
        for entry in list(os.scandir(staged)):
            target, member = f"{directory.rstrip('/')}/{entry.name}", prefix + entry.name
            try:
                old = os.lstat(target)
            except FileNotFoundError:
                old = None
            mode = old.st_mode if old else 0
            if not entry.is_dir(follow_symlinks=False):
                if stat.S_ISDIR(mode) and os.listdir(target):
                    raise OSError(f"{member} is a directory that is not empty, and a file in the archive")
                if old and old.st_nlink > 1 and os.path.samestat(old, os.lstat(entry)):
                    continue
                self._files.append((entry.path, target, mode))
            elif real := self._existing_directory(target, mode, member, member in members):
                shared.append((entry.path, real, member))
                continue
            else:
                self._directories.append((entry.path, target, mode))
            if not writable:
                raise PermissionError(errno.EACCES, "")
        return shared

    def _existing_directory(self, target: str, mode: int, name: str, is_member: bool) -> str | None:
        """As in tar, a member replaces a file or a link, and a directory that is only implied cannot."""
        if stat.S_ISDIR(mode):
            return target
        if mode and os.path.isdir(target):
            if not inside(self._root, real := os.path.realpath(target)):
                raise OSError(f"{name} leads outside the target")
            return None if is_member else real
        if mode and not is_member:
            raise OSError(f"{name} is a file, and a directory in the archive")
        return None

    def _open(self, directory: str) -> None:
        status = os.stat(directory)
        if ~status.st_mode & stat.S_IRWXU and status.st_uid == os.geteuid():
            self._opened[directory] = status.st_mode
            os.chmod(directory, status.st_mode | stat.S_IRWXU)


def move_out_of_image(source: str, target: str) -> None:
    """An overlay refuses to rename a directory of its lower layer, as if that crossed a mount."""
    import shutil

    with open("/proc/self/mountinfo", "rb") as table:
        mounts = [unquoted(line.split()[4]) for line in table]
    old, new = os.path.realpath(source), os.path.realpath(parent := directories.split(target)[0])
    crossed = any(inside(old, mount) or inside(mount, old) != inside(mount, new) for mount in mounts)
    if crossed or not stat.S_ISDIR(os.lstat(source).st_mode):
        raise OSError(errno.EXDEV, "")
    with scratch.named(parent) as copy:
        shutil.copytree(source, copy, symlinks=True)
        os.rename(copy, target)
    directories.remove(source)


def _move(source: str, target: str, old_mode: int) -> None:
    """A rename never follows a link at the target, and replaces a file in one step."""
    try:
        _replace(source, target, old_mode)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        import shutil

        with scratch.named(os.path.dirname(target)) as copy:  # The target is in a volume.
            _replace(shutil.move(source, copy), target, old_mode)


def _replace(source: str, target: str, old_mode: int) -> None:
    try:
        os.rename(source, target)
    except (IsADirectoryError, NotADirectoryError):
        (os.rmdir if stat.S_ISDIR(old_mode) else os.unlink)(target)
        os.rename(source, target)

"""Directories as tar streams, through the system's `tar` as in execd. `tarfile` is several times slower."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
import subprocess

from . import processes, wire
from .files import write_all
from .lifecycle import Changing
from .server import Call, Failure
from .transfers import reporting, scratch_beside, stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import IO

    from .server import Json

# The environment's own variables must not choose the program, its options or its language.
_PLAIN = {"PATH": os.defpath, "LC_ALL": "C"}
_EXTRACT = ["tar", "-xvvf", "-", "--no-same-owner", "--no-same-permissions"]
# A line of that command's listing starts with the member's type.
_DEVICES = (b"b", b"c")


def upload(call: Call, path: str) -> Json:
    """Unpack into an empty directory first, so that a bad archive changes nothing and meets no old link."""
    call.detach()
    with reporting("tar extract"):
        with Changing(call):
            os.makedirs(path, exist_ok=True)
        root = os.path.realpath(path)
        with _staging(call, root) as staged:
            size = _extract(call, staged)
            with Changing(call):
                for source, target, mode in list(_moves(staged, root, root)):
                    _move(source, target, mode)
    return stored(path, "dir", size)


def download(call: Call, path: str) -> bytes:
    if not os.path.isdir(path):
        raise Failure(404, "directory not found")
    call.detach()
    with reporting("tar download"), _tar(call, ["tar", "-cf", "-", "."], path, subprocess.PIPE) as tar:
        assert tar.stdout
        # The start is put off for one piece, since a failure is a clean error only until then.
        piece = tar.stdout.read(wire.PIECE_BYTES)
        if begun := len(piece) == wire.PIECE_BYTES:
            call.send(b"{}")
        while len(piece) == wire.PIECE_BYTES:
            call.send(piece)
            piece = tar.stdout.read(wire.PIECE_BYTES)
    if not begun:
        call.send(b"{}")
    return piece


@contextlib.contextmanager
def _tar(call: Call, argv: list[str], cwd: str, output: int) -> Iterator[subprocess.Popen[bytes]]:
    """Run tar for the block, and raise its first complaint if it fails."""
    with (
        _memory_file() as log,
        processes.spawn(call, argv, cwd, _PLAIN, (output, log.fileno()), subprocess.PIPE) as tar,
    ):
        try:
            yield tar
        except BaseException:
            tar.kill()
            raise
        tar.communicate()
        log.seek(0)
        complaints = log.read().decode(errors="replace").splitlines()
    if tar.returncode == 1:  # Files changed meanwhile, which matters only if tar made up their content.
        complaints = [
            line for line in complaints if not line.endswith(("as we read it", "before we read it"))
        ]
    if tar.returncode not in (0, 1) or (tar.returncode and complaints):
        raise OSError("; ".join(complaints[:2]) or f"tar ended with status {tar.returncode}")


def _memory_file() -> IO[bytes]:
    return open(os.memfd_create("tar"), "rb")


def _extract(call: Call, into: str) -> int:
    size = 0
    with _memory_file() as listing:
        with _tar(call, _EXTRACT, into, listing.fileno()) as tar:
            assert tar.stdin
            while piece := call.receive():
                size += len(piece)
                # tar stops reading at the archive's end, or at a fault that its status then tells.
                with contextlib.suppress(BrokenPipeError):
                    write_all(tar.stdin.fileno(), piece)
        listing.seek(0)
        if device := next((line for line in listing if line.startswith(_DEVICES)), None):
            raise OSError(f"the archive holds a device: {device.decode(errors='replace').strip()}")
    return size


@contextlib.contextmanager
def _staging(call: Call, root: str) -> Iterator[str]:
    """An empty directory on the target's filesystem, inside one that nobody else can enter."""
    with scratch_beside(os.path.join(root, "")) as private:
        with Changing(call):
            os.mkdir(private, 0o700)
            os.mkdir(staged := os.path.join(private, "files"))
        try:
            yield staged
        finally:
            with Changing(call):
                subprocess.run(["chmod", "-R", "u+rwX", private], env=_PLAIN)
                subprocess.run(["rm", "-rf", private], env=_PLAIN)


def _moves(staged: str, directory: str, root: str) -> Iterator[tuple[str, str, int]]:
    """The renames that merge `staged` into `directory`, with each source's mode."""
    os.chmod(staged, 0o700)
    for name in os.listdir(staged):
        source, target = os.path.join(staged, name), os.path.join(directory, name)
        mode = os.lstat(source).st_mode
        if not stat.S_ISDIR(mode):
            if os.path.isdir(target) and not os.path.islink(target):
                raise OSError(f"{os.path.relpath(target, root)} is a directory, and a file in the archive")
            yield source, target, mode
        elif not os.path.lexists(target):
            yield source, target, mode
        elif not os.path.isdir(real := os.path.realpath(target)):
            raise OSError(f"{os.path.relpath(target, root)} is a file, and a directory in the archive")
        elif os.path.commonpath((root, real)) != root:
            raise OSError(f"{os.path.relpath(target, root)} leads outside the target")
        else:
            yield from _moves(source, real, root)


def _move(source: str, target: str, mode: int) -> None:
    """A rename never follows a link at the target, and replaces a file in one step."""
    if read_only := stat.S_ISDIR(mode) and not mode & stat.S_IWUSR:
        os.chmod(source, 0o700)  # Moving a directory writes its `..`.
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with scratch_beside(target) as scratch:  # The target is in a volume.
            os.rename(shutil.move(source, scratch), target)
    if read_only:
        os.chmod(target, stat.S_IMODE(mode))

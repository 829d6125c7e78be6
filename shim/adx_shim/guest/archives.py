"""Directories as tar streams, through the system's `tar` as in execd. `tarfile` is several times slower."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import subprocess

from . import directories, lifecycle, processes, scratch, wire
from .lifecycle import Changing
from .merging import Merge, inside, unquoted
from .server import Call, Failure
from .transfers import received, reporting, stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

    from .server import Json

# The environment's own variables must not choose the program, its options or its language.
_PLAIN = {"PATH": os.defpath, "LC_ALL": "C"}
_EXTRACT = ["-xvvf", "-", "--no-same-owner", "--no-same-permissions"]
_LISTING_STYLE = ["--numeric-owner", "--utc", "--quoting-style=clocale"]
# A line of tar's listing starts with the member's type. It ends with its name, and then its link's.
_NAME = rb'"((?:[^"\\]|\\.)*+)"'
_DIRECTORY = re.compile(rb'\nd[^"\n]*+%b(?=\n)' % _NAME)
_DEVICE = re.compile(rb'\n[bc][^"\n]*+%b' % _NAME)
_HARD_LINK = re.compile(rb'\nh[^"\n]*+"(?:[^"\\]|\\.)*+" link to %b' % _NAME)
_IMPLIED = re.compile(rb'\nd[^"\n]*Creating directory: .*')


def upload(call: Call, path: str) -> Json:
    """Unpack into an empty directory first, so that a bad archive changes nothing and meets no old link."""
    call.detach()
    with reporting("tar extract"):
        with Changing(call):
            directories.make(path)
        root = os.path.realpath(path)
        with received(call, root, or_elsewhere=True) as (archive, size), Changing(call), Merge(root) as merge:
            with scratch.named(root) as private:
                os.mkdir(private, 0o700)
                merge.run(*_extract(archive, private, root))
            merge.set_attributes()
    return stored(path, "dir", size)


def download(call: Call, path: str) -> bytes:
    if not os.path.isdir(path):
        raise Failure(404, "directory not found")
    call.detach()
    with reporting("tar download"), _memory_file() as log:
        outputs = (subprocess.PIPE, log.fileno())
        with processes.spawn(call, [*lifecycle.tar, "-cf", "-", "."], path, _PLAIN, outputs) as tar:
            assert tar.stdout
            with contextlib.suppress(OSError):  # Lets tar go on while a piece is being sent.
                fcntl.fcntl(tar.stdout, fcntl.F_SETPIPE_SZ, wire.PIECE_BYTES)
            # The start is put off for one piece, since a failure is a clean error only until then.
            piece = tar.stdout.read(wire.PIECE_BYTES)
            if begun := len(piece) == wire.PIECE_BYTES:
                call.send(b"{}")
            while len(piece) == wire.PIECE_BYTES:
                call.send(piece)
                piece = tar.stdout.read(wire.PIECE_BYTES)
        _check(tar.returncode, log)
    if not begun:
        call.send(b"{}")
    return piece


def _extract(archive: int, private: str, root: str) -> tuple[str, set[str]]:
    """Return where the files are, and the directories that are members and not just implied."""
    with _memory_file() as log:
        os.mkdir(staged := f"{private}/files")
        status, listing = _run_tar(archive, staged, log)
        if status and (links := _names(_HARD_LINK, listing)):
            # A hard link may name a file that is not in the archive, but already in the target.
            directories.remove(staged)
            os.mkdir(staged)
            for name in links:
                _lend(root, staged, name)
            status, listing = _run_tar(archive, staged, log)
        _check(status, log)
    if devices := _names(_DEVICE, listing):
        raise OSError(f"the archive holds a device: {min(devices)}")
    return staged, _names(_DIRECTORY, _IMPLIED.sub(b"", listing))


def _run_tar(archive: int, into: str, log: IO[bytes]) -> tuple[int, bytes]:
    os.lseek(archive, 0, os.SEEK_SET)
    log.seek(0)
    log.truncate()
    with _memory_file() as listing:
        argv = lifecycle.tar + _EXTRACT + _LISTING_STYLE
        tar = subprocess.run(argv, stdin=archive, stdout=listing, stderr=log, cwd=into, env=_PLAIN)
        listing.seek(0)
        return tar.returncode, b"\n" + listing.read()


def _names(kind: re.Pattern[bytes], listing: bytes) -> set[str]:
    return {os.path.normpath(unquoted(name).lstrip("/")) for name in kind.findall(listing)}


def _lend(root: str, staged: str, name: str) -> None:
    old = os.path.join(root, name)
    if ".." not in name.split("/") and inside(root, os.path.realpath(os.path.dirname(old))):
        with contextlib.suppress(OSError):  # tar will then say what is missing.
            os.lstat(old)
            directories.make(os.path.dirname(new := os.path.join(staged, name)))
            os.link(old, new, follow_symlinks=False)


def _check(status: int, log: IO[bytes]) -> None:
    """Raise tar's first complaints if it failed."""
    log.seek(0)
    complaints = log.read().decode(errors="replace").splitlines()
    if status == 1:  # Files changed meanwhile, which matters only if tar made up their content.
        complaints = [
            line for line in complaints if not line.endswith(("as we read it", "before we read it"))
        ]
    if status not in (0, 1) or (status and complaints):
        raise OSError("; ".join(complaints[:2]) or f"tar ended with status {status}")


def _memory_file() -> IO[bytes]:
    return open(os.memfd_create("tar"), "r+b", 0)

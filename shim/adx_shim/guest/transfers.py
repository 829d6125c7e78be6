"""Streams of one file, to and from the host."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import stat

from . import content, directories, scratch, wire
from .directories import split
from .files import PATH_ERRORS, create, without_blocking, write_all, write_at
from .lifecycle import Changing
from .server import Call, Failure, describe, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .server import Json

# Why a file that may be written may still not be replaced: its directory is closed, or it is mounted.
_NOT_REPLACEABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.ENOENT)


@contextlib.contextmanager
def reporting(doing: str) -> Iterator[None]:
    try:
        yield
    except PATH_ERRORS as error:
        raise Failure(400, f"{doing} failed: {describe(error)}") from None


@contextlib.contextmanager
def received(call: Call, directory: str, or_elsewhere: bool) -> Iterator[tuple[int, int]]:
    """The whole body in a file with no name, and its size."""
    try:
        descriptor = scratch.unnamed(call, directory)
    except OSError as error:
        if not (or_elsewhere and error.errno in _NOT_REPLACEABLE):
            raise
        descriptor = scratch.unnamed(call, scratch.SPARE_DIRECTORY)
    with open(descriptor, "rb", 0) as file:
        for piece in iter(call.receive, b""):
            write_all(descriptor, piece)
        yield descriptor, file.tell()


def stored(path: str, kind: str, size: int) -> Json:
    name = split(path)[1]
    return {"name": name, "path": path, "type": kind, "size": size, "bytes_written": size, "error": None}


def upload(call: Call, path: str) -> Json:
    """A file is replaced only once the whole body is there. A FIFO or a device takes it as it comes."""
    with reporting("upload"):
        with Changing(call):
            directories.make(split(path)[0])
        old = _existing(path)
        if old and not stat.S_ISREG(old.st_mode):
            return stored(path, "file", write_at(call, path, iter(call.receive, b""), 0))
        target = os.path.realpath(path)
        with received(call, os.path.dirname(target), or_elsewhere=bool(old)) as (descriptor, size):
            if not _replace(call, target, descriptor, size, old):
                write_at(call, target, content.pieces(descriptor, size), size)
    return stored(path, "file", size)


def upload_part(call: Call, path: str, upload_id: str, offset: int) -> Json:
    identity = {"path": path, "uploadId": upload_id}
    part = _part(path, upload_id)
    with reporting("upload"):
        if offset and not os.path.exists(part):
            raise Failure(409, "offset mismatch", **identity, offset=0, expected_offset=0)
        with Changing(call):
            descriptor = create(part, os.O_APPEND)
        with open(descriptor, "wb", 0):
            call.detach()
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # A retry waits for the attempt that it repeats.
            if (length := os.fstat(descriptor).st_size) != offset:
                raise Failure(409, "offset mismatch", **identity, offset=length, expected_offset=length)
            size = _receive_into(call, descriptor)
    progress = {"offset": offset + size, "bytes_written": size, "committed": False}
    return {**identity, **progress, "type": "file", "error": None}


def status(call: Call, path: str, upload_id: str) -> Json:
    length = 0
    with contextlib.suppress(*PATH_ERRORS):
        length = os.path.getsize(_part(path, upload_id))
    return {"path": path, "uploadId": upload_id, "offset": length, "exists": length > 0, "error": None}


def commit(call: Call, path: str, upload_id: str, total_size: int | None) -> Json:
    part = _part(path, upload_id)
    if not os.path.isfile(part):
        raise Failure(404, "upload part not found")
    call.detach()
    with reporting("commit"), open(part, "rb", 0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = os.fstat(file.fileno()).st_size
        if total_size not in (None, size):
            raise Failure(
                409, "size mismatch", path=path, uploadId=upload_id, offset=size, expected_size=total_size
            )
        with Changing(call):
            os.rename(part, path)
    return stored(path, "file", size) | {"uploadId": upload_id, "committed": True}


def download(call: Call, path: str, first: int | None, last: int | None) -> bytes:
    """The first piece says which bytes follow. A range that cannot be met gives the whole file."""
    with reporting("download"):
        try:
            found = stat.S_ISREG(os.stat(path).st_mode)
        except FileNotFoundError:
            found = False
        if not found:
            raise Failure(404, "file not found")
        with open(path, "rb", 0, opener=without_blocking) as file:
            size = os.fstat(file.fileno()).st_size
            if size > wire.PIECE_BYTES:
                call.detach()
            last = size - 1 if last is None else min(last, size - 1)
            if first is not None and first <= last:
                call.send(encode({"first": first, "last": last, "size": size}))
                file.seek(first)
                left = last - first + 1
            else:
                call.send(b"{}")
                left = size or 2**63  # Files in /proc have content but no size.
            while left and (piece := file.read(min(left, wire.PIECE_BYTES))):
                left -= len(piece)
                if not left:
                    return piece
                call.send(piece)
            if size:
                raise OSError("the file shrank while it was being read")
    return b""


def _existing(path: str) -> os.stat_result | None:
    """Refuse what a write in place would refuse."""
    try:
        old = os.stat(path)
    except FileNotFoundError:
        if path.rpartition("/")[2] in ("", ".", ".."):
            raise IsADirectoryError(errno.EISDIR, "") from None
        return None
    if stat.S_ISREG(old.st_mode):
        os.close(without_blocking(path, os.O_WRONLY))
    return old


def _replace(call: Call, target: str, descriptor: int, size: int, old: os.stat_result | None) -> bool:
    """Put the file in place in one step, or say that `old` must be written over."""
    if old and old.st_nlink > 1:  # Its other names would keep the old content.
        return False
    try:
        with Changing(call), scratch.named(os.path.dirname(target)) as name:
            try:
                # Python follows the link only when it is given a directory, which this path then ignores.
                os.link(f"/proc/self/fd/{descriptor}", name, src_dir_fd=descriptor)
            except OSError:
                with open(name, "xb") as copy:
                    copy.writelines(content.pieces(descriptor, size))
            if old:
                os.chmod(name, old.st_mode & 0o777)
            os.rename(name, target)
    except OSError as error:
        if old and error.errno in _NOT_REPLACEABLE:
            return False
        raise
    return True


def _receive_into(call: Call, descriptor: int) -> int:
    size = 0
    while piece := call.receive():
        with Changing(call):
            write_all(descriptor, piece)
        size += len(piece)
    return size


def _part(path: str, upload_id: str) -> str:
    parent, name = split(path)
    return os.path.join(parent, f".{name}.adx-upload.{re.sub('[^A-Za-z0-9_-]', '-', upload_id)}.part")

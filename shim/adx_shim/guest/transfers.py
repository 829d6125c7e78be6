"""Streams of one file, to and from the host."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import stat

from . import wire
from .files import PATH_ERRORS, create, split, without_blocking, write_all
from .lifecycle import Changing
from .server import Call, Failure, describe, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .server import Json


@contextlib.contextmanager
def reporting(doing: str) -> Iterator[None]:
    try:
        yield
    except PATH_ERRORS as error:
        raise Failure(400, f"{doing} failed: {describe(error)}") from None


@contextlib.contextmanager
def scratch_beside(path: str) -> Iterator[str]:
    """A name to build a file under, which is cleared away unless the file was renamed."""
    scratch = os.path.join(os.path.dirname(path), f".adx-upload.{os.urandom(8).hex()}.tmp")
    try:
        yield scratch
    finally:
        with contextlib.suppress(OSError):
            os.unlink(scratch)


def stored(path: str, kind: str, size: int) -> Json:
    name = split(path)[1]
    return {"name": name, "path": path, "type": kind, "size": size, "bytes_written": size, "error": None}


def upload(call: Call, path: str) -> Json:
    """The file is replaced only once all of the new content is there."""
    with reporting("upload"):
        with Changing(call):
            os.makedirs(split(path)[0], exist_ok=True)
        old = _replaceable(path)
        target = os.path.realpath(path)
        with scratch_beside(target) as scratch:
            with Changing(call):
                descriptor = create(scratch, os.O_EXCL)
            with open(descriptor, "wb", 0):
                if old:
                    os.fchmod(descriptor, old.st_mode & 0o777)
                size = _receive_into(call, descriptor)
            with Changing(call):
                if old and old.st_nlink > 1:  # A rename would leave its other names with the old content.
                    import shutil

                    shutil.copyfile(scratch, target)
                else:
                    os.rename(scratch, target)
    return stored(path, "file", size)


def upload_part(call: Call, path: str, upload_id: str, offset: int) -> Json:
    identity = {"path": path, "uploadId": upload_id}
    part = _part(path, upload_id)
    with reporting("upload"):
        if offset and not os.path.exists(part):
            raise Failure(409, "offset mismatch", **identity, offset=0)
        with Changing(call):
            descriptor = create(part, os.O_APPEND)
        with open(descriptor, "wb", 0):
            call.detach()
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # A retry waits for the attempt that it repeats.
            if (length := os.fstat(descriptor).st_size) != offset:
                raise Failure(409, "offset mismatch", **identity, offset=length)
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


def _replaceable(path: str) -> os.stat_result | None:
    """Refuse what a write in place would refuse, and anything that is not a plain file."""
    try:
        old = os.stat(path)
    except FileNotFoundError:
        if path.rpartition("/")[2] in ("", ".", ".."):
            raise IsADirectoryError(errno.EISDIR, "") from None
        return None
    os.close(without_blocking(path, os.O_WRONLY))
    if not stat.S_ISREG(old.st_mode):
        raise OSError("the target is not a regular file")
    return old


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

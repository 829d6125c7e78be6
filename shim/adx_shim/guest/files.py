"""Actions on one path. Paths are used as given, and answers repeat their spelling."""

from __future__ import annotations

import binascii
import contextlib
import errno
import itertools
import os
import select
import stat
import time

from . import content, directories, limits
from .directories import split
from .lifecycle import Changing
from .server import Call, Failure, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .server import Json

PATH_ERRORS = (OSError, ValueError)  # A path with a NUL is a ValueError.
ENTRY_TYPES = {stat.S_IFDIR: "dir", stat.S_IFLNK: "symlink"}
# What execd reports for an entry that it cannot examine.
UNKNOWN = os.stat_result((0,) * 10, {"st_mtime": 0.0})


def read(call: Call, path: str, binary: bool, failure_status: int) -> None:
    try:
        descriptor = without_blocking(path, os.O_RDONLY)
        try:
            pieces = _content(call, descriptor)
            data = map(binascii.hexlify, pieces) if binary else content.as_text(pieces)
            call.answer_in_parts(itertools.chain([b'{"data":"'], data, [b'","error":null}']))
        finally:
            os.close(descriptor)
    except PATH_ERRORS as error:
        status = 500 if call.streaming else failure_status  # The host then cuts the answer short.
        raise Failure(status, describe(error), data=None) from None


def write(call: Call, path: str, data: bytes, append: bool, failure_status: int, more: int = 0) -> Json:
    try:
        write_at(call, path, call.data(data, more), len(data) + more, append=append)
        entry = _entry(path)
    except PATH_ERRORS as error:
        # A failure that passes for a result describes the file that was meant.
        name, kind = (os.path.basename(path), "file") if failure_status == 200 else ("", "")
        raise Failure(failure_status, describe(error), name=name, path=path, type=kind, size=0) from None
    return {key: entry[key] for key in ("name", "path", "type", "size", "error")}


def read_chunk(call: Call, path: str, offset: int, limit: int) -> Json:
    place = {"path": path, "offset": offset}
    if limit > limits.QUICK_BYTES:
        call.detach()
    try:
        with open(path, "rb", 0, opener=without_blocking) as file:
            data = os.pread(file.fileno(), limit, offset)
            eof = not data or offset + len(data) >= os.fstat(file.fileno()).st_size
    except PATH_ERRORS as error:
        raise Failure(400, describe(error), **place, data="", bytes_read=0, eof=True) from None
    return {**place, "data": data.hex(), "bytes_read": len(data), "eof": eof, "error": None}


def write_chunk(call: Call, path: str, data: bytes, offset: int, more: int = 0) -> Json:
    try:
        written = write_at(call, path, call.data(data, more), len(data) + more, offset)
    except PATH_ERRORS as error:
        raise Failure(400, describe(error), path=path, offset=offset, bytes_written=0) from None
    return {"path": path, "offset": offset, "bytes_written": written, "error": None}


def exists(call: Call, path: str) -> Json:
    return {"exists": os.path.exists(path)}


def info(call: Call, path: str) -> Json:
    with contextlib.suppress(*PATH_ERRORS):
        os.stat(path)  # As in execd, a dangling link is not found.
        return _entry(path)
    raise Failure(400, f"path not found: {path}")


def make_dir(call: Call, path: str, parents: bool) -> Json:
    existed = os.path.isdir(path)
    try:
        with Changing(call):
            directories.make(path, parents)
    except PATH_ERRORS as error:
        raise Failure(400, describe(error), created=False) from None
    return {"created": not existed, "error": None}


def remove(call: Call, path: str) -> Json:
    call.detach()
    try:
        with Changing(call):
            directories.remove(path)
    except PATH_ERRORS as error:
        raise Failure(400, describe(error)) from None
    return {"error": None}


def rename(call: Call, old_path: str, new_path: str) -> Json:
    try:
        with Changing(call):
            try:
                os.rename(old_path, new_path)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                from . import merging

                call.detach()
                merging.move_out_of_image(old_path, new_path)
        return _entry(new_path)
    except PATH_ERRORS as error:
        raise Failure(400, describe(error)) from None


def without_blocking(path: str, flags: int) -> int:
    """Open even a FIFO or a device at once."""
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)


def create(path: str, flags: int) -> int:
    """Open for writing, making the file and its parents as needed. A FIFO with no reader fails at once."""
    flags |= os.O_WRONLY | os.O_CREAT
    try:
        return without_blocking(path, flags)
    except FileNotFoundError:
        directories.make(split(path)[0])
        return without_blocking(path, flags)


def write_all(descriptor: int, data: bytes, stall: float | None = limits.STALL_SECONDS) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            if _await(descriptor, select.POLLOUT, stall) & select.POLLHUP:
                raise BrokenPipeError(errno.EPIPE, "") from None


def write_at(
    call: Call, path: str, pieces: Iterable[bytes], length: int, offset: int = 0, append: bool = False
) -> int:
    """Write in place. At offset 0, and not appending, the pieces replace the content."""
    descriptor, written = _create_patiently(call, path, os.O_APPEND if append else 0), 0
    with open(descriptor, "wb", 0) as file:
        status = os.fstat(descriptor)
        regular = stat.S_ISREG(status.st_mode)
        if not regular or max(length, status.st_size) > limits.QUICK_BYTES:
            call.detach()
        # A snapshot holds nothing of what goes to a FIFO or a device, so it need not wait for that.
        with Changing(call) if regular else contextlib.nullcontext():
            if regular and length and not append:
                _reserve(descriptor, offset, length, status.st_size)
            if offset:
                file.seek(offset)
            for piece in pieces:
                write_all(descriptor, piece)
                written += len(piece)
            if regular and not (offset or append) and (status.st_size > written or not written):
                file.truncate(written)  # With no data, this is also what moves the modification time.
    return written


def _entry(path: str) -> Json:
    """A change that was made has succeeded, even if its path now leads nowhere."""
    status = UNKNOWN
    with contextlib.suppress(OSError):
        status = os.lstat(path)
    return {
        "name": split(path)[1],
        "path": path,
        "type": ENTRY_TYPES.get(stat.S_IFMT(status.st_mode), "file"),
        "size": status.st_size,
        "permissions": f"{status.st_mode & 0o777:o}",
        "modified_time": max(status.st_mtime, 0.0),
        "error": None,
    }


def _await(descriptor: int, event: int, seconds: float | None) -> int:
    poller = select.poll()
    poller.register(descriptor, event)
    if ready := poller.poll(seconds and seconds * 1000):
        return ready[0][1]
    raise TimeoutError(f"no progress for {seconds:g} seconds")


def _content(call: Call, descriptor: int) -> Iterable[bytes]:
    """A large file is read as it is sent. What has no true size, such as a FIFO, is read to its end first."""
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode) and 0 < status.st_size <= limits.QUICK_BYTES:
        data = os.read(descriptor, status.st_size + 1)
        if len(data) == status.st_size:
            return [data]
        os.lseek(descriptor, 0, os.SEEK_SET)
    call.detach()
    if stat.S_ISREG(status.st_mode) and limits.QUICK_BYTES < status.st_size <= limits.MAX_READ_BYTES:
        return content.pieces(descriptor, status.st_size)
    pieces: list[bytes] = []
    size = 0
    while max(size, status.st_size) <= limits.MAX_READ_BYTES:
        call.check()
        _await(descriptor, select.POLLIN, limits.STALL_SECONDS)
        with contextlib.suppress(BlockingIOError):
            if not (piece := os.read(descriptor, limits.QUICK_BYTES)):
                return pieces
            pieces.append(piece)
            size += len(piece)
    raise OSError(f"the file is larger than {limits.MAX_READ_BYTES} bytes; download it instead")


def _create_patiently(call: Call, path: str, flags: int) -> int:
    """Give a FIFO's reader time to come. There is no way to wait for one with a deadline but to retry."""
    deadline = time.monotonic() + limits.STALL_SECONDS
    while True:
        try:
            with Changing(call):
                return create(path, flags)
        except OSError as error:
            if error.errno != errno.ENXIO or not stat.S_ISFIFO(os.stat(path).st_mode):
                raise
        if time.monotonic() > deadline:
            raise TimeoutError(f"no progress for {limits.STALL_SECONDS:g} seconds: the FIFO has no reader")
        call.detach()
        time.sleep(0.01)


def _reserve(descriptor: int, offset: int, length: int, old_size: int) -> None:
    """Meet a full disk before the old content is touched."""
    try:
        os.posix_fallocate(descriptor, offset, length)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            os.ftruncate(descriptor, old_size)
            raise

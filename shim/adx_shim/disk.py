"""File work that is atomic, or too slow for the event loop."""

import asyncio
import contextlib
import errno
import io
import os
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# No room for a block or an inode, on the disk or in the user's quota.
FULL = (errno.ENOSPC, errno.EDQUOT)

# Its own pool, so that long copies never hold up the start of a guest.
_threads = ThreadPoolExecutor(64, thread_name_prefix="disk")
_PLAIN = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}


async def in_thread(work: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, work, *arguments)


def close_behind(file: io.IOBase) -> None:
    """Closing a file with no name frees its blocks, which takes a while if it is large."""
    with contextlib.suppress(RuntimeError):  # The process is ending.
        _threads.submit(file.close)


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def run(command: Sequence[str | Path], seconds: float | None = None) -> str:
    """Run a file tool and return its output. Raise `OSError` with its first complaint."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=_PLAIN,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(errno.ETIMEDOUT, f"the files were not copied within {seconds} s") from None
    if done.returncode:
        complaint = done.stderr.partition("\n")[0]
        codes = (code for code in errno.errorcode if complaint.endswith(f": {os.strerror(code)}"))
        raise OSError(next(codes, errno.EIO), complaint)
    return done.stdout


def remove(path: Path) -> None:
    """Remove a tree that a guest shaped. `shutil.rmtree` fails on a deep one."""
    try:
        run(["rm", "-rf", path])
    except OSError:
        run(["chmod", "-R", "u+rwX", path])
        run(["rm", "-rf", path])

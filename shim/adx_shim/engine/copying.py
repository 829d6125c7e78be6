"""Copies and measures an embedded environment's files."""

import asyncio
import errno
import os
import subprocess
import sys
from pathlib import Path

from adx_shim import disk, limits
from adx_shim.engine import copier
from adx_shim.engine.backends import FILES
from adx_shim.engine.channel import Guest
from adx_shim.errors import ApiError

# Enough of a path to find it by.
_SHOWN_CHARACTERS = 200


class Copier:
    """`confined` says that environments run under bubblewrap."""

    def __init__(self, confined: bool) -> None:
        self._confined = confined

    async def restore(self, saved: Path, home: Path) -> None:
        await disk.in_thread(self._copy, saved / FILES, home, limits.MAX_COPY_SECONDS)

    async def save(self, guest: Guest | None, home: Path, into: Path, seconds: int, pause: bool) -> int:
        stays_frozen = False
        try:
            if guest:
                async with asyncio.timeout(seconds):
                    await guest.freeze()
            size = await disk.in_thread(self._copy, home / FILES, into, seconds)
            stays_frozen = pause
            return size
        finally:
            if guest and guest.alive and not stays_frozen:
                await guest.thaw()

    def _copy(self, root: Path, into: Path, seconds: float) -> int:
        """Copy `root` into the directory `into`, under the same name. Return the bytes it takes.

        The copy is a process, so that it neither competes for this interpreter nor outlasts `seconds`.
        """
        lifeline, held = os.pipe()
        try:
            command = self._command(str(root), str(into))
            done = subprocess.run(command, stdin=lifeline, capture_output=True, timeout=seconds)
        except subprocess.TimeoutExpired:
            raise TimeoutError(errno.ETIMEDOUT, f"the files were not copied within {seconds} s") from None
        finally:
            os.close(lifeline)
            os.close(held)
        number, _, path = done.stdout.decode(errors="replace").partition(" ")
        if not number:
            raise RuntimeError(f"the copy ended with status {done.returncode}: {done.stderr!r}")
        if done.returncode:
            raise _failure(int(number), path)
        return int(number)

    def _command(self, root: str, into: str) -> list[str]:
        command = [sys.executable, "-I", "-S", copier.__file__, root, into]
        if not os.geteuid():
            return command
        if not self._confined:
            return [*command, "borrow"]
        # In a user namespace, an ordinary user can read its own files whatever their mode.
        namespace = ["bwrap", "--unshare-user", "--cap-add", "CAP_DAC_OVERRIDE", "--die-with-parent"]
        return [*namespace, "--ro-bind", "/", "/", "--bind", into, into, *command]


def _failure(number: int, path: str) -> Exception:
    if number in disk.FULL:
        return OSError(number, os.strerror(number))
    shown = path if len(path) <= _SHOWN_CHARACTERS else f"...{path[-_SHOWN_CHARACTERS:]}"
    return ApiError(409, f"the file {shown!r} cannot be copied: {os.strerror(number)}; nothing was changed")

"""Copies and measures an embedded environment's files."""

import asyncio
import errno
from collections.abc import Sequence
from pathlib import Path

from adx_shim import disk, limits
from adx_shim.engine.backends import FILES
from adx_shim.engine.channel import Guest
from adx_shim.errors import ApiError


class Copier:
    """`toolbox` starts a bubblewrap that sees only the host's programs. It is empty without isolation."""

    def __init__(self, toolbox: Sequence[str]) -> None:
        self._toolbox = toolbox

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
        """Copy `root` into the directory `into`, under the same name. Return the bytes it takes."""
        # With exec, a timeout kills the copy itself and not just its shell.
        script = 'du -sk -- "$1" && exec cp -a -- "$1" "$2"'
        try:
            usage = disk.run([*self._wrapper(root, into), "sh", "-c", script, "sh", root, into], seconds)
        except OSError as error:
            # The second can only be met without bubblewrap.
            if error.errno in (errno.ENAMETOOLONG, errno.EACCES):
                raise ApiError(409, f"the files cannot be copied as they are: {error.strerror}") from None
            raise
        return int(usage.split()[0]) * 1024

    def _wrapper(self, root: Path, into: Path) -> list[str]:
        if not self._toolbox:
            return []
        # The copy sees nothing else of the host, so no link can lead it there.
        return [*self._toolbox, "--ro-bind", str(root), str(root), "--bind", str(into), str(into)]

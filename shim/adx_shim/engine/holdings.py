"""What a shim has made on its cluster, written down so that no crash or outage leaves it there for ever."""

import asyncio
import contextlib
import logging
import math
from collections.abc import AsyncIterator, Callable, Collection
from pathlib import Path
from urllib.parse import quote, unquote

from adx_shim import limits
from adx_shim.engine import driver

log = logging.getLogger(__name__)


class Holdings:
    """One empty file for each thing of one kind. `free` is the SDK's call that removes one."""

    def __init__(self, directory: Path, free: Callable[[str], object]) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory
        self._free = free
        self._releases: set[asyncio.Task[None]] = set()

    def add(self, identifier: str) -> None:
        self._entry(identifier).touch()

    @contextlib.asynccontextmanager
    async def adding(self, identifier: str) -> AsyncIterator[None]:
        """Add something that exists already, and release it unless the block can store where it is."""
        try:
            self.add(identifier)
            yield
        except OSError:
            await self.release(identifier)
            raise

    async def release(self, identifier: str) -> None:
        """Wait a while. If the cluster is out of reach, the attempts go on, and after a restart too."""
        with contextlib.suppress(OSError):  # A full disk must not stop a delete.
            self.add(identifier)
        await asyncio.wait([self._begin_release(identifier)], timeout=limits.ERASE_SECONDS)

    def release_all_but(self, wanted: Collection[str | None]) -> None:
        for entry in self._directory.iterdir():
            if (identifier := unquote(entry.name)) not in wanted:
                self._begin_release(identifier)

    def _begin_release(self, identifier: str) -> asyncio.Task[None]:
        task = asyncio.create_task(self._release(identifier))
        self._releases.add(task)
        task.add_done_callback(self._releases.discard)
        return task

    async def _release(self, identifier: str) -> None:
        try:
            await driver.persist(lambda: driver.ask(self._free, identifier), math.inf)
        except driver.ClusterError as error:
            if not error.gone:
                log.error("%s stays on the cluster until the next start: %s", identifier, error)
                return
        self._entry(identifier).unlink(missing_ok=True)

    def _entry(self, identifier: str) -> Path:
        return self._directory / quote(identifier, safe="")

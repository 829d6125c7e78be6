"""Environments in this process's yr, each a directory on this machine."""

import os
import platform
import shutil
from collections.abc import Mapping
from pathlib import Path

from adx_shim import disk, limits
from adx_shim.engine.backends import FILES, Node, Reach
from adx_shim.engine.channel import Guest
from adx_shim.engine.copying import Copier
from adx_shim.engine.isolation import Unconfined
from adx_shim.engine.local_link import LocalLink
from adx_shim.spec import Spec


class Embedded:
    """An environment is its files. Its guest can be started again at any time."""

    limit_mechanism = "none"

    def __init__(self, isolation: Unconfined) -> None:
        self._isolation = isolation
        self.network: Reach = isolation.network
        self._copier = Copier(confined=bool(isolation.toolbox()))

    def why_not(self, topic: str, spec: Spec, restoring: bool) -> str | None:
        match topic:
            case "env" | "cpu" | "memory":
                return None
        return "one machine does not serve it; leave it out"

    async def prepare(self, spec: Spec) -> Spec:
        return spec

    async def furnish(self, home: Path, saved: Path | None) -> None:
        if saved is None:
            await disk.in_thread(self._isolation.furnish, home / FILES)
        else:
            await self._copier.restore(saved, home)

    async def launch(
        self, identifier: str, spec: Spec, home: Path, volumes: Mapping[str, Path], trace_id: str | None
    ) -> Guest:
        launch = await disk.in_thread(self._isolation.launch, spec, home / FILES, volumes)
        return await Guest.start(launch, await LocalLink.create(trace_id))

    async def save(self, guest: Guest | None, home: Path, into: Path, seconds: int, pause: bool) -> int:
        return await self._copier.save(guest, home, into, seconds, pause)

    async def discard(self, directory: Path) -> None:
        pass

    async def leave(self, guest: Guest) -> None:
        await guest.stop()

    async def nodes(self, state: Path) -> list[Node]:
        page, space = os.sysconf("SC_PAGE_SIZE"), shutil.disk_usage(state)
        capacity: dict[str, float] = {
            "CPU": len(os.sched_getaffinity(0)) * 1000,
            "Memory": os.sysconf("SC_PHYS_PAGES") * page // limits.MIB,
            "Disk": space.total // limits.MIB,
        }
        # Nothing is reserved for an environment, so only the disk runs down.
        return [Node(platform.node() or "local", 0, capacity, capacity | {"Disk": space.free // limits.MIB})]

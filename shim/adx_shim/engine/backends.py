"""Where environments run: in this process's yr, or on a cluster.

Both keep what they know of an environment in the entry `FILES` of a directory. That directory is
the environment's home, or a saved copy: a snapshot or a restore point.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import msgspec

from adx_shim.engine.channel import Guest
from adx_shim.spec import Spec

FILES = "root"


class Node(msgspec.Struct):
    """A machine, with its resources in millicores and MiB."""

    id: str
    status: int
    capacity: dict[str, float]
    allocatable: dict[str, float]
    labels: dict[str, str] = {}


class Backend(Protocol):
    # The create fields that take effect beyond those that the shim itself applies.
    applies: frozenset[str]

    async def furnish(self, home: Path, saved: Path | None) -> None:
        """Fill a new home, from a saved copy if there is one."""

    async def launch(
        self, identifier: str, spec: Spec, home: Path, volumes: Mapping[str, Path], trace_id: str | None
    ) -> Guest: ...

    async def save(self, guest: Guest | None, home: Path, into: Path, seconds: int, pause: bool) -> int:
        """Copy the environment and return the copy's size. With `pause`, leave it stopped."""

    async def discard(self, directory: Path) -> None:
        """Free what a home or a saved copy holds outside its directory."""

    async def leave(self, guest: Guest) -> None:
        """Part from a guest because the service is stopping."""

    async def nodes(self, state: Path) -> list[Node]: ...
